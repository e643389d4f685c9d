package netproxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
)

// SOCKS5, from RFC 1928 and RFC 1929.
const (
	socksVersion = 5

	methodNone         = 0
	methodPassword     = 2
	methodUnacceptable = 0xff
	passwordVersion    = 1

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	socks4Version   = 4
	socks4Rejection = "\x00\x5b\x00\x00\x00\x00\x00\x00"
)

// socksStatus is the outcome of a request.
type socksStatus byte

const (
	socksSucceeded          socksStatus = 0
	socksFailed             socksStatus = 1
	socksNotAllowed         socksStatus = 2
	socksHostUnreachable    socksStatus = 4
	socksRefused            socksStatus = 5
	socksUnsupportedCommand socksStatus = 7
	socksUnsupportedAddress socksStatus = 8
)

// reply leaves the bound address zero: it would tell of the host's network.
func (s socksStatus) reply() []byte {
	return []byte{socksVersion, byte(s), 0, addressIPv4, 0, 0, 0, 0, 0, 0}
}

// socksRefusal ends an exchange, and holds the bytes that tell the client so.
type socksRefusal []byte

func (socksRefusal) Error() string { return "SOCKS request refused" }

func (p *Proxy) serveSOCKS(c *client) {
	name, port, err := readSOCKSRequest(c)
	if err != nil {
		refusal, _ := errors.AsType[socksRefusal](err)
		c.refuse(string(refusal))
		return
	}
	asked, server, err := p.connect(name, port)
	if err != nil {
		c.refuse(string(socksStatusOf(err).reply()))
		return
	}
	p.join(c, server, socksSucceeded.reply(), asked)
}

func socksStatusOf(err error) socksStatus {
	if isDenial(err) {
		return socksNotAllowed
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return socksRefused
	}
	return socksHostUnreachable
}

// readSOCKSRequest conducts the exchange up to the final reply, and reads no
// byte beyond it. The name is as the client sent it.
func readSOCKSRequest(client io.ReadWriter) (name string, port uint16, err error) {
	if err := negotiateSOCKS(client); err != nil {
		return "", 0, err
	}
	head, err := readExactly(client, 4)
	if err != nil {
		return "", 0, err
	}
	version, command, kind := head[0], head[1], head[3]
	if version != socksVersion {
		return "", 0, socksRefusal(socksFailed.reply())
	}
	if command != commandConnect {
		return "", 0, socksRefusal(socksUnsupportedCommand.reply())
	}
	if name, err = readSOCKSAddress(client, kind); err != nil {
		return "", 0, err
	}
	portBytes, err := readExactly(client, 2)
	return name, uint16(bigEndian(portBytes)), err
}

func negotiateSOCKS(client io.ReadWriter) error {
	if _, err := readExactly(client, 1); err != nil { // the version, which led here
		return err
	}
	methods, err := readCounted(client)
	switch {
	case err != nil:
		return err
	case bytes.IndexByte(methods, methodNone) >= 0:
		_, err = client.Write([]byte{socksVersion, methodNone})
		return err
	case bytes.IndexByte(methods, methodPassword) >= 0:
		return acceptAnyPassword(client)
	}
	return socksRefusal{socksVersion, methodUnacceptable}
}

// acceptAnyPassword serves a client that insists on sending one. Only the sandbox can
// reach the listener, so there is nobody to tell apart.
func acceptAnyPassword(client io.ReadWriter) error {
	if _, err := client.Write([]byte{socksVersion, methodPassword}); err != nil {
		return err
	}
	version, err := readExactly(client, 1)
	if err != nil {
		return err
	}
	if version[0] != passwordVersion {
		return socksRefusal{passwordVersion, byte(socksFailed)}
	}
	for range 2 { // the user, then the password
		if _, err := readCounted(client); err != nil {
			return err
		}
	}
	_, err = client.Write([]byte{passwordVersion, byte(socksSucceeded)})
	return err
}

func readSOCKSAddress(client io.Reader, kind byte) (string, error) {
	size := net.IPv4len
	switch kind {
	case addressName:
		name, err := readCounted(client)
		return string(name), err
	case addressIPv6:
		size = net.IPv6len
	case addressIPv4:
	default:
		return "", socksRefusal(socksUnsupportedAddress.reply())
	}
	raw, err := readExactly(client, size)
	address, _ := netip.AddrFromSlice(raw)
	return address.String(), err
}

// readCounted reads a length byte and then that many bytes.
func readCounted(in io.Reader) ([]byte, error) {
	size, err := readExactly(in, 1)
	if err != nil {
		return nil, err
	}
	return readExactly(in, int(size[0]))
}

func readExactly(in io.Reader, size int) ([]byte, error) {
	buffer := make([]byte, size)
	_, err := io.ReadFull(in, buffer)
	return buffer, err
}
