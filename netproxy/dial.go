package netproxy

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

// attemptDelay is how long one address has before the next is tried beside it.
const attemptDelay = 250 * time.Millisecond

// dialFirst connects to whichever of the addresses answers first, in the manner
// of RFC 8305, so that a host whose IPv6 leads nowhere still works. net.Dialer
// does this only for a name, which it would resolve again.
func dialFirst(ctx context.Context, dialer Dialer, addresses []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type outcome struct {
		conn net.Conn
		err  error
	}
	outcomes := make(chan outcome)
	over := make(chan struct{})
	defer close(over)
	attempt := func(address netip.Addr) {
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String())
		select {
		case outcomes <- outcome{conn, err}:
		case <-over:
			if err == nil {
				_ = conn.Close()
			}
		}
	}

	var firstErr error
	untried := alternateFamilies(addresses)
	for failed := 0; failed < len(addresses); {
		var next <-chan time.Time
		if len(untried) > 0 {
			go attempt(untried[0])
			untried, next = untried[1:], time.After(attemptDelay)
		}
		select {
		case <-next:
		case got := <-outcomes:
			if got.err == nil {
				return got.conn, nil
			}
			if failed++; firstErr == nil {
				firstErr = got.err
			}
		}
	}
	return nil, firstErr
}

// alternateFamilies keeps the resolver's order within IPv4 and within IPv6.
func alternateFamilies(addresses []netip.Addr) []netip.Addr {
	ordered := slices.Clone(addresses)
	for i := 1; i < len(ordered); i++ {
		other := slices.IndexFunc(ordered[i:], func(a netip.Addr) bool { return a.Is4() != ordered[i-1].Is4() })
		if other > 0 {
			moved := ordered[i+other]
			copy(ordered[i+1:], ordered[i:i+other])
			ordered[i] = moved
		}
	}
	return ordered
}
