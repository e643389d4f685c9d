package sockets

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Programs that ignore the proxy variables. Their queries go to sbx's resolver, and their
// connections to the addresses that it gives go to listeners of the proxy's.

// steer asks sbx where a connection is to go instead, if anywhere. In a network
// namespace that includes a datagram socket's, to a name server.
func (s *Server) steer(from socket, to netip.AddrPort) *wire.Answer {
	switch {
	case from.kind == unix.SOCK_DGRAM && to.Port() == dnsPort:
		return s.Consult(&wire.Question{Topic: wire.FindResolver, Address: to})
	case from.kind == unix.SOCK_STREAM && wire.StandIns.Contains(to.Addr()):
		return s.Consult(&wire.Question{Topic: wire.FindListener, Address: to})
	}
	return &wire.Answer{}
}

// follow is checkIP for a connection that sbx steers.
func (s *Server) follow(from socket, way *wire.Answer) (_ address, retract func(), err error) {
	retract = func() {}
	if way.Errno != 0 {
		return nil, retract, way.Errno
	}
	if err = s.tieToLoopback(from.fd); err == nil && s.Plan.EnforceIP {
		retract, err = s.announce(from, way.Address)
	}
	return ipAddress(from.family, way.Address), retract, err
}

// On the host's loopback the resolver has no socket, which others could use too. A muted
// socket is connected to the resolver's address with its own port, from which its twin can reply.

func (r Request) isForResolver(s socket, a address) bool {
	to, err := a.ip(a.family())
	return err == nil && r.steer(s, to).Yes
}

func (r Request) connectToResolver(s socket) error {
	from, err := r.sourceOf(s)
	if err != nil {
		return err
	}
	return ipAddress(s.family, netip.AddrPortFrom(wire.FirstResolver, from.Port())).connect(s.fd)
}

func (r Request) answerQuery(s socket, resolver netip.AddrPort, query []byte) error {
	reply := r.Consult(&wire.Question{Topic: wire.Resolve, Content: string(query)}).Content
	own := localAddress(s.fd)
	if mine, others := r.receivers(own); len(reply) == 0 || !mine || others || resolver.Port() != own.Port() {
		return unix.ECONNREFUSED
	}
	return r.sendFromTwin(s, resolver, own, datagram{data: reply})
}
