package landlock

import (
	"fmt"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/resolver"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/sandbox"
)

// direct serves the programs that ignore the proxy variables. The resolver gives each
// allowed name a stand-in address, and each port of that gets a listener of the proxy's.
// A supervisor leads the connection to that listener, whatever the port. Without one
// the listener must be at the very address and port before the program connects.
type direct struct {
	// steering orders Steer and the supervisor's questions.
	steering sync.Mutex
	gateway  sandbox.Gateway
	resolver *resolver.Resolver
	// queries is the resolver's socket, which exists only in a network namespace.
	queries    net.PacketConn
	resolverAt netip.Addr
	// ownSettings: the command has a resolv.conf of its own.
	ownSettings bool
	resolving   sync.WaitGroup
	// forwarded gives the listener's address for a stand-in and port. Either the supervisor's
	// questions or the resolver's answers use it, and both come one at a time.
	forwarded map[netip.AddrPort]netip.AddrPort
}

const maxForwarded = 4096

// Steer implements sandbox.Steerable.
func (s *session) Steer(gateway sandbox.Gateway) {
	s.steering.Lock()
	defer s.steering.Unlock()
	if s.gateway = gateway; s.queries != nil {
		s.startResolver()
	}
}

// answerOnDirect answers the supervisor's questions about name servers and stand-ins.
func (s *session) answerOnDirect(q *wire.Question) *wire.Answer {
	s.steering.Lock()
	defer s.steering.Unlock()
	switch {
	case s.gateway == nil:
	case q.Topic == wire.FindResolver:
		at, found := s.findResolver(q.Address.Addr())
		return &wire.Answer{Yes: found, Address: netip.AddrPortFrom(at, dnsPort)}
	case s.resolver == nil:
	case q.Topic == wire.Resolve:
		return &wire.Answer{Content: s.resolver.Answer([]byte(q.Content))}
	default:
		return s.findListener(q.Address)
	}
	return &wire.Answer{}
}

func (s *session) findListener(to netip.AddrPort) *wire.Answer {
	name := s.resolver.NameOf(to.Addr())
	if name == "" {
		return &wire.Answer{}
	}
	if !s.gateway.Admits(name, to.Port()) {
		return &wire.Answer{Yes: true, Errno: unix.ECONNREFUSED}
	}
	// On a port of its own the listener is never in the way of the command's servers.
	at, err := s.forward(name, to, netip.AddrPortFrom(to.Addr(), 0))
	if err != nil {
		s.notify(fmt.Sprintf("could not lead a connection to %s: %v", name, err))
		return &wire.Answer{Yes: true, Errno: unix.ECONNREFUSED}
	}
	return &wire.Answer{Yes: true, Address: at}
}

// listenAhead is for a host without a supervisor. It takes the ports of SSH and the web
// even if they are not allowed, for the denial's sake: no command could listen on those.
func (s *session) listenAhead(name string, standIn netip.Addr) {
	if s.features.Listener() {
		return
	}
	for _, port := range append(s.gateway.OpenPorts(name), 22, 80, 443) {
		to := netip.AddrPortFrom(standIn, port)
		if _, err := s.forward(name, to, to); err != nil {
			s.notify(fmt.Sprintf("a program that ignores the proxy cannot reach port %d of any further host: %v", port, err))
		}
	}
}

// forward returns where the proxy takes the connections to a stand-in and port. In a
// network namespace it listens at inside.
func (s *session) forward(name string, to, inside netip.AddrPort) (_ netip.AddrPort, err error) {
	if at, ok := s.forwarded[to]; ok {
		return at, nil
	}
	var listener net.Listener
	switch {
	case len(s.forwarded) >= maxForwarded:
		err = fmt.Errorf("the command has already used %d pairs of name and port; have it use the proxy in HTTP_PROXY", maxForwarded)
	case s.ownNetwork:
		listener, err = s.listenInside(inside)
	default:
		listener, err = s.listenOnHost(loopback4)
	}
	if err != nil {
		return netip.AddrPort{}, err
	}
	if s.forwarded == nil {
		s.forwarded = map[netip.AddrPort]netip.AddrPort{}
	}
	s.forwarded[to] = addressOf(listener)
	s.gateway.Forward(listener, name, to.Port())
	return s.forwarded[to], nil
}

func (s *session) closeDirect() {
	if s.queries != nil {
		_ = s.queries.Close() // it holds nothing unsent
		s.resolving.Wait()
	}
}
