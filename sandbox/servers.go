package sandbox

import (
	"context"
	"net"
	"net/netip"
)

// Servers is implemented by a Sandbox that can tell the command's TCP servers from the host's.
type Servers interface {
	// Serves reports whether one of them seems to listen on a loopback address.
	Serves(netip.AddrPort) bool
	// DialContext connects to one of them, and to nothing of the host's.
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}
