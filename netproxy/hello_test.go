package netproxy

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// scriptedConn reads and writes where it is told to.
type scriptedConn struct {
	net.Conn
	in  io.Reader
	out io.Writer
}

func (c scriptedConn) Read(b []byte) (int, error)  { return c.in.Read(b) }
func (c scriptedConn) Write(b []byte) (int, error) { return c.out.Write(b) }

// clientHello returns the record with which crypto/tls opens a connection.
func clientHello(serverName string) []byte {
	var sent bytes.Buffer
	config := &tls.Config{ServerName: serverName, InsecureSkipVerify: true}
	_ = tls.Client(scriptedConn{in: strings.NewReader(""), out: &sent}, config).Handshake()
	return sent.Bytes()
}

// inRecordsOf spreads a handshake message over records of that size.
func inRecordsOf(size int, message []byte) []byte {
	var records []byte
	for part := range slices.Chunk(message, size) {
		records = slices.Concat(records, []byte{recordHandshake, 3, 1}, counted(2, part))
	}
	return records
}

func counted(lengthSize int, parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	length := []byte{byte(len(content) >> 16), byte(len(content) >> 8), byte(len(content))}
	return slices.Concat(length[3-lengthSize:], content)
}

func helloWith(extensions ...[]byte) []byte {
	body := counted(3, make([]byte, versionAndRandomSize), counted(1), counted(2, []byte{0x13, 1}), counted(1, []byte{0}), counted(2, extensions...))
	return inRecordsOf(16<<10, slices.Concat([]byte{handshakeClientHello}, body))
}

func nameExtension(names ...string) []byte {
	var list []byte
	for _, name := range names {
		list = slices.Concat(list, []byte{serverNameHost}, counted(2, []byte(name)))
	}
	return slices.Concat([]byte{0, extensionServerName}, counted(2, counted(2, list)))
}

func TestServerNameIsFoundHoweverTheHelloIsSplit(t *testing.T) {
	message := clientHello("a.example.com")[recordHeaderSize:]
	for _, size := range []int{1, 2, 3, 5, 100, len(message)} {
		records := inRecordsOf(size, message)
		rest := bytes.NewReader(slices.Concat(records, []byte("later")))
		opening, name, err := readOpening(iotest.OneByteReader(rest), false)
		if name != "a.example.com" || err != nil || !bytes.Equal(opening, records) || rest.Len() != len("later") {
			t.Errorf("records of %d: name %q, %v, %d of %d bytes", size, name, err, len(opening), len(records))
		}
	}
}

func TestOpenings(t *testing.T) {
	hello := helloWith(nameExtension("a.example.com"))
	oddVersion := slices.Concat([]byte{recordHandshake, 2, 0}, hello[3:])
	for what, c := range map[string]struct {
		input     []byte
		expectTLS bool
		name      string
		err       error
	}{
		"SSH":                        {input: []byte("SSH-2.0-x\r\n"), expectTLS: true},
		"a lone byte":                {input: []byte{recordHandshake}},
		"binary that is not TLS":     {input: []byte{recordHandshake, 0, 0, 0}},
		"no name":                    {input: clientHello("")},
		"trailing dot":               {input: helloWith(nameExtension("a.example.com.")), name: "a.example.com."},
		"odd version on a TLS port":  {input: oddVersion, expectTLS: true, name: "a.example.com"},
		"two names":                  {input: helloWith(nameExtension("a", "b")), err: errMalformedHello},
		"two name extensions":        {input: helloWith(nameExtension("a"), nameExtension("b")), err: errMalformedHello},
		"empty name":                 {input: helloWith(nameExtension("")), err: errMalformedHello},
		"extension past the end":     {input: helloWith([]byte{0, 9, 0, 9}), err: errMalformedHello},
		"alert before the hello":     {input: slices.Concat([]byte{21, 3, 1, 0, 2, 1, 90}, hello), err: errMalformedHello},
		"empty record":               {input: slices.Concat([]byte{recordHandshake, 3, 1, 0, 0}, hello), err: errMalformedHello},
		"another handshake message":  {input: inRecordsOf(9, []byte{2, 0, 0, 0}), err: errMalformedHello},
		"announces 16 MiB":           {input: inRecordsOf(9, []byte{1, 255, 255, 255}), err: errOversizedHello},
		"over the limit in trickles": {input: inRecordsOf(1, append([]byte{1, 0, 255, 0}, make([]byte, 12_000)...)), err: errOversizedHello},
		"cut short":                  {input: hello[:len(hello)-1], err: io.ErrUnexpectedEOF},
	} {
		opening, name, err := readOpening(bytes.NewReader(c.input), c.expectTLS)
		if name != c.name || !errors.Is(err, c.err) || !bytes.HasPrefix(c.input, opening) {
			t.Errorf("%s: got %q, %v; want %q, %v", what, name, err, c.name, c.err)
		}
	}
}

// FuzzHello wants no input to show a server another name than the proxy saw.
func FuzzHello(f *testing.F) {
	f.Add(clientHello("a.example.com"))
	f.Add(inRecordsOf(7, helloWith(nameExtension("a.example.com"))[recordHeaderSize:]))
	f.Add(helloWith(nameExtension("a"), nameExtension("b")))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		in := bytes.NewReader(input)
		opening, name, err := readOpening(in, true)
		if err != nil {
			return
		}
		if !bytes.Equal(opening, input[:len(input)-in.Len()]) {
			t.Fatalf("returned %d bytes of %d read", len(opening), len(input)-in.Len())
		}
		server := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName != name {
				t.Errorf("the proxy saw %q and the server %q", name, hello.ServerName)
			}
			return nil, errors.New("seen enough")
		}}
		_ = tls.Server(scriptedConn{in: bytes.NewReader(input), out: io.Discard}, server).Handshake()
	})
}
