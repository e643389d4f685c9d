package sockets

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Muted UDP sockets, which are on the host's loopback.

// twinHops is the time to live by which a twin's datagrams are known. No system sends
// with it by default.
const twinHops = 251

// hearOnlyTwins keeps from a socket what the host's programs send, even to a port
// that one of them comes to share with it.
func hearOnlyTwins(fd int) error {
	const (
		word, octet     = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_LD | unix.BPF_B | unix.BPF_ABS
		equals, ret     = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		facts, ipHeader = 1<<32 - 0x1000, 1<<32 - 0x100000 // SKF_AD_OFF, SKF_NET_OFF
		protocol, link  = facts, facts + 8
		loopbackLink    = 1
	)
	program := []unix.SockFilter{
		{Code: word, K: link},
		{Code: equals, K: loopbackLink, Jf: 7},
		{Code: word, K: protocol},
		{Code: equals, K: unix.ETH_P_IP, Jf: 2},
		{Code: octet, K: ipHeader + 8},
		{Code: unix.BPF_JMP | unix.BPF_JA, K: 1},
		{Code: octet, K: ipHeader + 7},
		{Code: equals, K: twinHops, Jf: 1},
		{Code: ret, K: 1<<32 - 1},
		{Code: ret},
	}
	return cmp.Or(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_LOCK_FILTER, 1),
		unix.BindToDevice(fd, "lo"))
}

// withOption sets a socket's option for as long as perform takes.
func withOption(fd, option, value int, perform func() error) error {
	before, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	if err := cmp.Or(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, value)); err != nil {
		return err
	}
	return cmp.Or(perform(), unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, before))
}

// receivers says whose sockets a datagram for an address could reach. For the
// unspecified address it considers all that have the port.
func (s *Server) receivers(at netip.AddrPort) (own, others bool) {
	sockets, err := sys.UDPSockets(at.Port())
	for _, found := range sockets {
		if ip := found.Address.Addr(); ip == at.Addr() || ip.IsUnspecified() || at.Addr().IsUnspecified() && !ip.IsMulticast() {
			isOwn := s.bound.twinOf(found.Inode) != nil
			own, others = own || isOwn, others || !isOwn
		}
	}
	return own, others || err != nil
}

// bindUDP refuses a port that the host uses, whose datagrams the socket would swallow.
func (r Request) bindUDP(s socket, a address) error {
	wanted, err := a.ip(s.family)
	if err != nil {
		return err
	}
	if wanted = r.onLoopback(wanted); !wanted.Addr().IsLoopback() && !wanted.Addr().IsUnspecified() {
		return unix.EADDRNOTAVAIL
	}
	bind := func() error { return ipAddress(s.family, wanted).bind(s.fd) }
	if wanted.Port() != 0 {
		r.releaseClosed(name{port: wanted.Port(), kind: s.kind})
		if _, others := r.receivers(wanted); others {
			return unix.EADDRINUSE
		}
	}
	return r.bound.add(s, func(b *binding) (err error) {
		if wanted.Port() != 0 {
			err = bind()
		} else { // with these options the kernel may choose a port that the host uses
			err = withOption(s.fd, unix.SO_REUSEADDR, 0, func() error { return withOption(s.fd, unix.SO_REUSEPORT, 0, bind) })
		}
		b.name = name{port: localAddress(s.fd).Port(), kind: s.kind}
		return err
	})
}

// sourceOf returns a socket's address, after giving it a port if it has none.
func (r Request) sourceOf(s socket) (netip.AddrPort, error) {
	if at := localAddress(s.fd); at.Port() == 0 {
		if err := r.bindUDP(s, ipAddress(s.family, at)); err != nil && !errors.Is(err, unix.EINVAL) { // another thread was first
			return at, err
		}
	}
	return localAddress(s.fd), nil
}

// destination parses a receiver's address, which must be on loopback.
func (r Request) destination(s socket, a address) (netip.AddrPort, error) {
	family := s.family
	if a.family() == unix.AF_INET { // which an IPv6 socket takes too
		family = unix.AF_INET
	}
	to, err := a.ip(family)
	if err != nil {
		return to, err
	}
	if to = r.onLoopback(to); to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(loopbackLike(to.Addr()), to.Port())
	}
	if !to.Addr().IsLoopback() || to.Addr().Is4() && s.family == unix.AF_INET6 && v6only(s) != 0 {
		return to, unix.ENETUNREACH
	}
	return to, nil
}

// connectUDP only chooses a peer. Each send to it is checked.
func (r Request) connectUDP(s socket, a address) error {
	if s.twin == nil {
		return unix.ENETUNREACH // it was inherited, and could send
	}
	if a.family() == unix.AF_UNSPEC { // disconnects, and undoes the tie
		return cmp.Or(a.connect(s.fd), r.tieToLoopback(s.fd))
	}
	if r.isForResolver(s, a) {
		return r.connectToResolver(s)
	}
	to, err := r.destination(s, a)
	if errors.Is(err, unix.ENETUNREACH) {
		r.reportIP(s, to)
	}
	if err == nil {
		_, err = r.sourceOf(s)
	}
	if err != nil {
		return err
	}
	return ipAddress(s.family, to).connect(s.fd)
}

func (r Request) sendUDP(s socket, d datagram) error {
	peer := addrPort(unix.Getpeername(s.fd))
	to, err := peer, error(nil)
	switch {
	case d.flags&(unix.MSG_MORE|unix.MSG_OOB) != 0:
		return unix.EOPNOTSUPP
	case len(d.to) > 0:
		to, err = r.destination(s, d.to)
	case !peer.IsValid():
		return unix.EDESTADDRREQ
	case peer.Addr() == wire.FirstResolver:
		return r.answerQuery(s, peer, d.data)
	}
	if errors.Is(err, unix.ENETUNREACH) {
		r.reportUDP(s, to)
	}
	if err != nil {
		return err
	}
	from, err := r.sourceOf(s)
	if err != nil || to.Port() == 0 {
		return cmp.Or[error](err, unix.EINVAL)
	}
	own, others := r.receivers(to)
	if own && !others || others && r.siblingOwns(wire.SocketName{Address: to, Kind: s.kind}) {
		return r.sendFromTwin(s, from, to, d)
	}
	if others {
		r.reportUDP(s, to)
	}
	// As in a network namespace, nobody seems to be there. Only a connected socket hears of that.
	if to == peer {
		return unix.ECONNREFUSED
	}
	return nil
}

func (s *Server) reportUDP(from socket, to netip.AddrPort) {
	if to.Port() == dnsPort {
		s.reportIP(from, to)
	} else {
		s.Log.Add(wire.Denied{Kind: "connect", Target: "udp", Rule: directRule, Incidental: true})
	}
}

// sendFromTwin sends from a new socket with the same port. That is bound to a multicast
// address which nobody sends to, so that it takes no answer away from the real one.
func (r Request) sendFromTwin(s socket, from, to netip.AddrPort, d datagram) error {
	source := from.Addr()
	if source.IsUnspecified() {
		source = loopbackLike(to.Addr())
	}
	if source.Is4() != to.Addr().Is4() {
		return unix.ENETUNREACH
	}
	family, deaf, level, hops := unix.AF_INET6, netip.MustParseAddr("ff05::114"), unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	control := unix.PktInfo6(&unix.Inet6Pktinfo{Addr: source.As16()})
	if source.Is4() {
		family, deaf, level, hops = unix.AF_INET, netip.AddrFrom4([4]byte{224, 0, 0, 254}), unix.IPPROTO_IP, unix.IP_TTL
		control = unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: source.As4()})
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	r.sendingUDP.Lock()
	defer r.sendingUDP.Unlock()
	defer sys.Close(fd)
	if err := cmp.Or(
		unix.BindToDevice(fd, "lo"), unix.SetsockoptInt(fd, level, hops, twinHops),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1),
		withOption(s.fd, unix.SO_REUSEADDR, 1, func() error { return ipAddress(family, netip.AddrPortFrom(deaf, from.Port())).bind(fd) }),
	); err != nil {
		return err
	}
	return ipAddress(family, to).sendFrom(fd, d.data, append(control, harmlessControl(d.control)...), 0)
}

// harmlessControl keeps the control messages that cannot change where a datagram
// goes: its class of service, and the size to split it into.
func harmlessControl(messages []unix.SocketControlMessage) (kept []byte) {
	harmless := [][2]int32{{unix.IPPROTO_IP, unix.IP_TOS}, {unix.IPPROTO_IPV6, unix.IPV6_TCLASS}, {unix.IPPROTO_UDP, unix.UDP_SEGMENT}}
	for _, m := range messages {
		if slices.Contains(harmless, [2]int32{m.Header.Level, m.Header.Type}) {
			padding := make([]byte, unix.CmsgSpace(len(m.Data))-unix.CmsgLen(len(m.Data)))
			kept = slices.Concat(kept, trap.BytesOf(&m.Header), m.Data, padding)
		}
	}
	return kept
}
