package netproxy

import (
	"bytes"
	"errors"
	"io"
)

// TLS framing, from RFC 8446 sections 4 and 5.1 and RFC 6066 section 3.
const (
	recordChangeCipherSpec = 20
	recordHandshake        = 22
	recordApplicationData  = 23
	recordVersionMajor     = 3
	recordHeaderSize       = 5

	handshakeClientHello = 1
	handshakeHeaderSize  = 4
	versionAndRandomSize = 34

	extensionServerName = 0
	serverNameHost      = 0
)

var (
	errMalformedHello = errors.New("malformed TLS hello")
	errOversizedHello = errors.New("oversized TLS hello")
)

// readOpening reads as much of a client's first bytes as it takes to learn the
// TLS server name, which is empty if there is none or this is not TLS. It
// returns all that it read, for the caller to pass on.
//
// What starts as a TLS record must be a well-formed hello: servers skip alerts
// and differ in what else they forgive, so anything less could hide a name.
// Where TLS is expected, a record with an unknown version counts as TLS too,
// since servers ignore that field.
func readOpening(client io.Reader, expectTLS bool) (opening []byte, serverName string, err error) {
	var seen bytes.Buffer
	in := io.TeeReader(client, &seen)

	var start [2]byte
	if _, err := io.ReadFull(in, start[:1]); err != nil {
		return nil, "", err
	}
	if start[0] < recordChangeCipherSpec || start[0] > recordApplicationData {
		return seen.Bytes(), "", nil
	}
	if _, err := io.ReadFull(in, start[1:]); err != nil {
		return seen.Bytes(), "", ignoreEOF(err)
	}
	if start[1] != recordVersionMajor && !expectTLS {
		return seen.Bytes(), "", nil
	}

	hello, err := readHello(&io.LimitedReader{R: io.MultiReader(bytes.NewReader(start[:]), in), N: maxHelloBytes})
	if err != nil {
		return nil, "", err
	}
	serverName, err = helloServerName(hello)
	return seen.Bytes(), serverName, err
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readHello joins handshake records until they hold a whole ClientHello, and
// returns its body.
func readHello(in *io.LimitedReader) ([]byte, error) {
	var message bytes.Buffer
	for {
		err := readHandshakeRecord(&message, in)
		switch {
		case err != nil && in.N == 0:
			return nil, errOversizedHello
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		case message.Bytes()[0] != handshakeClientHello:
			return nil, errMalformedHello
		case message.Len() < handshakeHeaderSize:
			continue
		}
		size, body := bigEndian(message.Bytes()[1:handshakeHeaderSize]), message.Bytes()[handshakeHeaderSize:]
		if size > maxHelloBytes {
			return nil, errOversizedHello
		}
		if len(body) >= size {
			return body[:size], nil
		}
	}
}

// readHandshakeRecord appends one record's content, never empty, to message.
func readHandshakeRecord(message *bytes.Buffer, in io.Reader) error {
	var header [recordHeaderSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return err
	}
	size := bigEndian(header[3:])
	if header[0] != recordHandshake || size == 0 {
		return errMalformedHello
	}
	_, err := io.CopyN(message, in, int64(size))
	return err
}

// helloServerName finds the name in a ClientHello's body. It refuses a hello
// with two, since the server might act on the one that was not checked.
func helloServerName(body []byte) (string, error) {
	var malformed bool
	hello := fields{rest: body, malformed: &malformed}
	hello.take(versionAndRandomSize)
	hello.vector(1) // session
	hello.vector(2) // cipher suites
	hello.vector(1) // compression methods

	var name []byte
	if hello.more() {
		for extensions := hello.vector(2); extensions.more(); {
			kind, content := bigEndian(extensions.take(2)), extensions.vector(2)
			if kind != extensionServerName {
				continue
			}
			names := content.vector(2)
			repeated, nameKind := name != nil, bigEndian(names.take(1))
			name = names.vector(2).rest
			if repeated || nameKind != serverNameHost || len(name) == 0 || names.more() || content.more() {
				malformed = true
			}
		}
	}
	if malformed || hello.more() {
		return "", errMalformedHello
	}
	return string(name), nil
}

// fields reads a TLS structure. Reading past the end yields nothing and sets
// the flag that it shares with the structures around and within it.
type fields struct {
	rest      []byte
	malformed *bool
}

func (f *fields) more() bool { return len(f.rest) > 0 && !*f.malformed }

func (f *fields) take(size int) []byte {
	if size > len(f.rest) {
		*f.malformed = true
		return nil
	}
	taken := f.rest[:size]
	f.rest = f.rest[size:]
	return taken
}

// vector reads a field that is preceded by its length.
func (f *fields) vector(lengthSize int) fields {
	return fields{rest: f.take(bigEndian(f.take(lengthSize))), malformed: f.malformed}
}

func bigEndian(b []byte) int {
	n := 0
	for _, digit := range b {
		n = n<<8 | int(digit)
	}
	return n
}
