package sockets

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

const (
	directRule   = "built-in: no connections around the proxy"
	loopbackRule = "built-in: the host's loopback"
	dnsPort      = 53
)

// tieToLoopback keeps a socket off every other interface, whatever address it
// binds. Only a privileged process could undo it.
func (s *Server) tieToLoopback(fd int) error {
	if !s.Plan.EnforceIP {
		return nil
	}
	if device, err := unix.GetsockoptString(fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE); err == nil && device == "lo" {
		return nil
	}
	return unix.BindToDevice(fd, "lo")
}

func (r Request) bindIP(s socket, a address) error {
	wanted, err := a.ip(s.family)
	if err != nil {
		return err
	}
	if own := r.onLoopback(wanted); own != wanted {
		wanted, a = own, ipAddress(s.family, own)
	}
	port := name{port: wanted.Port()}
	r.releaseClosed(port)
	if r.Plan.EnforceIP && !wanted.Addr().IsLoopback() && !wanted.Addr().IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	if slices.Contains(r.Plan.Reserved, wanted.Port()) {
		return unix.EADDRINUSE
	}
	isOwn := func(b *binding) bool { return b.ip == wanted.Addr() && b.v6only == (v6only(s) != 0) }
	if r.Plan.EnforceIP && wanted.Port() != 0 && !r.bound.has(port, isOwn) && hasListener(s, a) {
		return unix.EADDRINUSE
	}
	return r.takeAddress(s, func() error { return a.bind(s.fd) })
}

func (r Request) listenIP(s socket, backlog int) error {
	return r.takeAddress(s, func() error {
		err := unix.Listen(s.fd, backlog)
		// The caller can steer which port the kernel picks for it.
		if err == nil && len(r.Plan.Reserved) > 0 && slices.Contains(r.Plan.Reserved, localAddress(s.fd).Port()) {
			_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // this cannot fail on a listener
			return unix.EADDRINUSE
		}
		return err
	})
}

// takeAddress performs a bind or a listen, which binds an unbound socket to every interface.
func (r Request) takeAddress(s socket, perform func() error) error {
	return r.bound.add(s, func(b *binding) error {
		if err := r.tieToLoopback(s.fd); err != nil {
			return err
		}
		err := perform()
		at := localAddress(s.fd)
		b.name, b.ip, b.v6only = name{port: at.Port()}, at.Addr(), v6only(s) != 0
		return err
	})
}

// hasListener tries an address with a plain socket. With SO_REUSEPORT the
// caller's could join a host service's port, take its clients and reach it.
func hasListener(s socket, a address) bool {
	fd, err := unix.Socket(s.family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer sys.Close(fd)
	if s.family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, v6only(s)) // else the test is only stricter
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	return errors.Is(a.bind(fd), unix.EADDRINUSE)
}

func v6only(s socket) int {
	value, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	return value
}

// serves reports whether one of the command's own sockets accepts connections to an address.
func (s *Server) serves(at netip.AddrPort) bool {
	return s.bound.has(name{port: at.Port()}, func(b *binding) bool {
		wildcard := b.ip.IsUnspecified() && (b.ip.Is4() == at.Addr().Is4() || b.ip.Is6() && !b.v6only)
		return (b.ip == at.Addr() || wildcard) && b.accepts() && (!s.Plan.EnforceIP || !hostHasJoined(b, at))
	})
}

// hostHasJoined reports whether one of the host's listeners could get a connection to
// at in place of own. With SO_REUSEPORT one can take the same port later on.
//
// It tries the address with a socket that is tied to an interface which does not exist.
// The host's listeners are in its way, and the command's, tied to loopback, are not.
func hostHasJoined(own *binding, at netip.AddrPort) bool {
	if at.Addr().Is6() {
		if !own.ip.IsUnspecified() {
			return false // the kernel prefers the exact address on the exact interface
		}
		at = netip.AddrPortFrom(own.ip, at.Port()) // for any other, IPv6 wants a real interface
	}
	family := familyOf(at.Addr())
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer sys.Close(fd)
	if family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1) // else the test is only stricter
	}
	return cmp.Or(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32),
		ipAddress(family, at).bind(fd)) != nil
}

// onLoopback replaces an address of this machine's with loopback. In a container the
// machine's name resolves to one, and programs both listen and connect there.
func (s *Server) onLoopback(at netip.AddrPort) netip.AddrPort {
	if !s.Plan.EnforceIP || !at.Addr().IsGlobalUnicast() {
		return at
	}
	family := familyOf(at.Addr())
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return at
	}
	defer sys.Close(fd)
	if ipAddress(family, netip.AddrPortFrom(at.Addr(), 0)).bind(fd) != nil {
		return at
	}
	return netip.AddrPortFrom(loopbackLike(at.Addr()), at.Port())
}

// advertise lets other runs reach a published port for as long as the command listens on it.
func (s *Server) advertise(listener socket) {
	port := localAddress(listener.fd).Port()
	if !s.Plan.EnforceIP || !slices.Contains(s.Plan.Publish, port) {
		return
	}
	for _, at := range []netip.AddrPort{netip.AddrPortFrom(loopback4, port), netip.AddrPortFrom(loopback6, port)} {
		isNews := func() bool { return s.serves(at) && s.tell(wire.Listening, at) }
		if !isNews() {
			continue
		}
		go func() {
			// A listener that comes just before the withdrawal finds the address advertised.
			for again := true; again; again = isNews() {
				for s.serves(at) {
					time.Sleep(50 * time.Millisecond) // the kernel does not say when a socket is closed
				}
				s.tell(wire.NotListening, at)
			}
		}()
	}
}

func (s *Server) tell(topic wire.Topic, at netip.AddrPort) bool {
	return s.Ask(&wire.Question{Topic: topic, Address: at})
}

// checkIP decides a connection and returns the address to connect to. The caller
// runs retract if connecting fails. In a network namespace the kernel contains
// every connection, and this only reports, unless it sets steered.
func (s *Server) checkIP(from socket, a address, steered *bool) (_ address, retract func(), _ error) {
	retract = func() {}
	if a.family() == unix.AF_UNSPEC {
		return a, retract, nil // disconnects
	}
	to, err := a.ip(from.family)
	if err != nil && s.Plan.EnforceIP {
		return nil, retract, err
	} else if err != nil {
		return a, retract, nil
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(loopbackLike(to.Addr()), to.Port())
	}
	if way := s.steer(from, to); way.Yes {
		*steered = true
		return s.follow(from, way)
	}
	relay, allowed := s.route(to)
	if own := s.onLoopback(to); !allowed && own != to && (s.serves(own) || s.siblingOwns(wire.SocketName{Address: own})) {
		to, allowed = own, true
	}
	if !allowed {
		s.reportIP(from, to)
	}
	switch {
	case !s.Plan.EnforceIP:
		return a, retract, nil
	case !allowed && to.Addr().IsLoopback():
		return nil, retract, unix.ECONNREFUSED
	case !allowed:
		return nil, retract, unix.ENETUNREACH
	}
	if err := s.tieToLoopback(from.fd); err != nil || relay.Port() == 0 {
		return ipAddress(from.family, to), retract, err
	}
	retract, err = s.announce(from, relay)
	return ipAddress(from.family, relay), retract, err
}

// route says whether the command may connect to an address, and through which of sbx's listeners.
func (s *Server) route(to netip.AddrPort) (relay netip.AddrPort, allowed bool) {
	if to.Addr().IsLoopback() && s.serves(to) {
		return relay, true
	}
	for _, route := range s.Plan.Routes {
		if route.Inside == to {
			return route.Relay, true
		}
	}
	if to.Addr().IsLoopback() && s.siblingOwns(wire.SocketName{Address: to}) {
		return relay, true
	}
	return relay, to.Addr() == loopbackLike(to.Addr()) && slices.Contains(s.Plan.Publish, to.Port()) && s.tell(wire.Published, to)
}

func (s *Server) reportIP(from socket, to netip.AddrPort) {
	denied := wire.Denied{Kind: "connect", Address: to, Rule: directRule}
	switch {
	case from.kind == unix.SOCK_DGRAM && to.Port() == dnsPort:
		denied.Incidental = true
	case from.kind == unix.SOCK_DGRAM:
		return // how programs ask for a route; it sends nothing
	case to.Addr().IsLoopback():
		denied.Rule = loopbackRule
	}
	s.Log.Add(denied)
}

// announce tells sbx where a connection to one of its listeners will come from.
// They are on the host's loopback, and sbx serves nobody that was not announced.
func (s *Server) announce(from socket, relay netip.AddrPort) (retract func(), err error) {
	loopback := loopbackLike(relay.Addr())
	if localAddress(from.fd).Port() == 0 {
		// This option would put the choice of a port off until connect.
		_ = unix.SetsockoptInt(from.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0)
		err = ipAddress(from.family, netip.AddrPortFrom(loopback, 0)).bind(from.fd)
	}
	if err != nil || isEstablished(from.fd) {
		return func() {}, err
	}
	source := localAddress(from.fd)
	if source.Addr().IsUnspecified() {
		source = netip.AddrPortFrom(loopback, source.Port())
	}
	s.tell(wire.Expect, source)
	return func() { s.tell(wire.Retract, source) }, nil
}
