package launch

import (
	"errors"
	"net"
	"syscall"
)

// portAttempts bounds the search for a port that is free on both addresses.
const portAttempts = 20

// listenForProxy listens on one port of 127.0.0.1 and of ::1, both of which
// Seatbelt's "localhost" opens. A dual-stack socket needs the second: it dials the
// first as ::ffff:127.0.0.1, which Seatbelt does not take for loopback. six is nil
// on a host without IPv6.
func listenForProxy() (four, six net.Listener, err error) {
	for range portAttempts {
		if four, err = net.Listen("tcp4", "127.0.0.1:0"); err != nil {
			return nil, nil, err
		}
		_, port, _ := net.SplitHostPort(four.Addr().String())
		if six, err = net.Listen("tcp6", "[::1]:"+port); !errors.Is(err, syscall.EADDRINUSE) {
			return four, six, nil
		}
		_ = four.Close()
	}
	return nil, nil, err
}
