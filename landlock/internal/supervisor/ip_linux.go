package supervisor

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

const (
	directRule   = "built-in: no connections around the proxy"
	loopbackRule = "built-in: the host's loopback"
)

// ip parses an address for a socket of the given family.
func (a address) ip(family int) (plan.Endpoint, error) {
	const minSize4, minSize6 = 16, 24
	var addr plan.IP
	switch {
	case len(a) < minSize4 || family == unix.AF_INET6 && len(a) < minSize6:
		return plan.Endpoint{}, unix.EINVAL
	case a.family() != family:
		return plan.Endpoint{}, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		addr = plan.IPv4([4]byte(a[4:8]))
	default:
		addr = plan.IP(a[8:24])
	}
	return plan.Endpoint{IP: addr, Port: binary.BigEndian.Uint16(a[2:])}, nil
}

func ipAddress(family int, at plan.Endpoint) address {
	a := make(address, unix.SizeofSockaddrInet6)
	binary.NativeEndian.PutUint16(a, uint16(family))
	binary.BigEndian.PutUint16(a[2:], at.Port)
	if family == unix.AF_INET {
		copy(a[4:], at.IP[12:])
		return a[:unix.SizeofSockaddrInet4]
	}
	copy(a[8:], at.IP[:])
	return a
}

func localAddress(fd int) plan.Endpoint {
	switch name, _ := unix.Getsockname(fd); name := name.(type) {
	case *unix.SockaddrInet4:
		return plan.Endpoint{IP: plan.IPv4(name.Addr), Port: uint16(name.Port)}
	case *unix.SockaddrInet6:
		return plan.Endpoint{IP: name.Addr, Port: uint16(name.Port)}
	}
	return plan.Endpoint{}
}

// tieToLoopback keeps a socket off every other interface, whatever address it
// binds. Only a privileged process could undo it.
func (c *call) tieToLoopback(s socket) error {
	if !c.GuardIP {
		return nil
	}
	if device, err := unix.GetsockoptString(s.fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE); err == nil && device == "lo" {
		return nil
	}
	return unix.BindToDevice(s.fd, "lo")
}

func (c *call) bindIP(s socket, a address) error {
	wanted, err := a.ip(s.family)
	if err != nil {
		return err
	}
	samePort := func(o *ownSocket) bool { return o.address.Port != 0 && o.address.Port == wanted.Port }
	sameAddress := func(o *ownSocket) bool { return o.address == wanted && o.v6only == (v6only(s) != 0) }
	if c.KeepSockets {
		c.sockets.releaseClosed(samePort)
	}
	if c.GuardIP && !wanted.IP.IsLoopback() && !wanted.IP.IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	if c.GuardIP && wanted.Port != 0 && !c.sockets.own.some(sameAddress) && hasListener(s, a) {
		return unix.EADDRINUSE
	}
	if err := c.tieToLoopback(s); err != nil {
		return err
	}
	if err := a.use(unix.SYS_BIND, s.fd); err != nil {
		return err
	}
	return c.rememberIP(s, false)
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
	return errors.Is(a.use(unix.SYS_BIND, fd), unix.EADDRINUSE)
}

func v6only(s socket) int {
	value, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	return value
}

func (c *call) rememberIP(s socket, listening bool) error {
	return c.sockets.own.add(s, &ownSocket{address: localAddress(s.fd), v6only: v6only(s) != 0, listening: listening})
}

func (c *call) listenIP(s socket) error {
	// An unbound socket would listen on every interface.
	if err := c.tieToLoopback(s); err != nil {
		return err
	}
	if err := unix.Listen(s.fd, c.intArg(1)); err != nil {
		return err
	}
	err := c.rememberIP(s, true)
	if port := localAddress(s.fd).Port; c.GuardIP && slices.Contains(c.Publish, port) {
		c.advertise(plan.Endpoint{IP: plan.Loopback(true), Port: port})
		c.advertise(plan.Endpoint{IP: plan.Loopback(false), Port: port})
	}
	return err
}

// advertise lets other runs reach an address for as long as the command listens on it.
func (s *Supervisor) advertise(at plan.Endpoint) {
	served := func() bool { return s.sockets.own.some(func(o *ownSocket) bool { return o.accepts(at) }) }
	if !served() || !s.parent.Ask(&wire.Question{Topic: wire.Listening, Address: at}) {
		return
	}
	go func() {
		for {
			for served() {
				time.Sleep(50 * time.Millisecond)
			}
			s.parent.Ask(&wire.Question{Topic: wire.NotListening, Address: at})
			// A listener that came just before the withdrawal found the address advertised.
			if !served() || !s.parent.Ask(&wire.Question{Topic: wire.Listening, Address: at}) {
				return
			}
		}
	}()
}

func (o *ownSocket) accepts(at plan.Endpoint) bool {
	own := o.address.IP
	if o.address.Port == 0 || o.address.Port != at.Port {
		return false
	}
	covers := own == at.IP || own.IsUnspecified() && (own.Is4() == at.IP.Is4() || !own.Is4() && !o.v6only)
	return covers && o.isListening()
}

// checkIP decides a connection and returns the address to connect to. The caller
// runs undo if connecting fails. In a network namespace the kernel contains
// every connection, and this only reports.
func (c *call) checkIP(s socket, a address) (_ address, undo func(), _ error) {
	undo = func() {}
	if a.family() == unix.AF_UNSPEC {
		return a, undo, nil // disconnects
	}
	to, err := a.ip(s.family)
	if err != nil && c.GuardIP {
		return nil, undo, err
	}
	if to.IP.IsUnspecified() {
		to = plan.Endpoint{IP: plan.Loopback(to.IP.Is4()), Port: to.Port}
	}
	relay, allowed := c.route(to)
	if !allowed && err == nil {
		c.reportIP(s, to)
	}
	switch {
	case !c.GuardIP:
		return a, undo, nil
	case !allowed && to.IP.IsLoopback():
		return nil, undo, unix.ECONNREFUSED
	case !allowed:
		return nil, undo, unix.ENETUNREACH
	}
	if err := c.tieToLoopback(s); err != nil || relay.Port == 0 {
		return ipAddress(s.family, to), undo, err
	}
	undo, err = c.announce(s, relay)
	return ipAddress(s.family, relay), undo, err
}

// route says whether the command may connect to an address, and through which of sbx's listeners.
func (c *call) route(to plan.Endpoint) (relay plan.Endpoint, allowed bool) {
	if to.IP.IsLoopback() && c.sockets.own.some(func(o *ownSocket) bool { return o.accepts(to) }) {
		return relay, true
	}
	for _, route := range c.Routes {
		if route.Inside == to {
			return route.Relay, true
		}
	}
	return relay, to.IP == plan.Loopback(to.IP.Is4()) && slices.Contains(c.Publish, to.Port) && c.parent.Ask(&wire.Question{Topic: wire.Published, Address: to})
}

func (c *call) reportIP(s socket, to plan.Endpoint) {
	const dnsPort = 53
	denied := wire.Denied{Kind: "connect", Address: to, Rule: directRule}
	switch {
	case s.kind == unix.SOCK_DGRAM && to.Port == dnsPort:
		denied.Incidental = true
	case s.kind == unix.SOCK_DGRAM:
		return // how programs ask for a route; it sends nothing
	case to.IP.IsLoopback():
		denied.Rule = loopbackRule
	}
	c.report(denied)
}

// announce tells sbx where a connection to one of its listeners will come from.
// They are on the host's loopback, and sbx serves nobody that was not announced.
func (c *call) announce(s socket, relay plan.Endpoint) (retract func(), err error) {
	source := plan.Loopback(relay.IP.Is4())
	if localAddress(s.fd).Port == 0 {
		// This option would put the choice of a port off until connect.
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0)
		err = ipAddress(s.family, plan.Endpoint{IP: source, Port: 0}).use(unix.SYS_BIND, s.fd)
	}
	from := localAddress(s.fd)
	if from.IP.IsUnspecified() {
		from = plan.Endpoint{IP: source, Port: from.Port}
	}
	if err != nil || isEstablished(s.fd) {
		return func() {}, err
	}
	c.parent.Ask(&wire.Question{Topic: wire.Expect, Address: from})
	return func() { c.parent.Ask(&wire.Question{Topic: wire.Retract, Address: from}) }, nil
}
