package landlock

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/pump"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// bridge carries one published port between the two networks, one way at a time.
type bridge struct {
	*session
	port      uint16
	listeners map[netip.AddrPort]*pump.Acceptor
	inward    bool // the listeners are inside, and lead to another run's server
}

// openBridges lets the command reach, from its first instruction, the servers
// that other runs publish already. It returns the bridges that are new.
func (s *session) openBridges(ports []uint16) (opened []*bridge) {
	for _, port := range ports {
		// A port that is also allowed has sbx's own listener on it inside.
		if !s.hasServiceAt(netip.AddrPortFrom(loopback4, port)) && !slices.ContainsFunc(s.bridges, func(b *bridge) bool { return b.port == port }) {
			b := &bridge{session: s, port: port}
			b.update(nil)
			s.bridges, opened = append(s.bridges, b), append(opened, b)
		}
	}
	return opened
}

// startPublishing follows the command's listeners. Nothing announces them in a
// network namespace, so it looks: often at first, when servers start, then less.
func (s *session) startPublishing(bridges []*bridge) {
	if len(bridges) == 0 {
		return
	}
	s.chores.Go(func() {
		for wait := 5 * time.Millisecond; ; wait = min(wait+time.Millisecond, 100*time.Millisecond) {
			select {
			case <-s.over:
				return
			case <-time.After(wait):
			}
			inside := listenersOf(s.helper.PID)
			for _, b := range bridges {
				b.update(inside)
			}
		}
	})
}

func (b *bridge) update(inside map[uint16]netip.Addr) {
	server, listening := inside[b.port]
	switch {
	case b.inward && !b.publishedAt().IsValid(), !b.inward && !listening && b.listeners != nil:
		b.close(time.Now())
	case b.listeners != nil:
	case listening:
		b.open(false, func(at netip.AddrPort) (net.Listener, error) { return net.Listen("tcp", at.String()) },
			func() (net.Conn, error) { return b.dialInside(netip.AddrPortFrom(server, b.port)) })
	case b.publishedAt().IsValid():
		b.open(true, b.listenInside, b.dialHost)
	}
}

func (b *bridge) open(inward bool, listen func(netip.AddrPort) (net.Listener, error), dial func() (net.Conn, error)) {
	listener, err := listen(netip.AddrPortFrom(loopback4, b.port))
	if err != nil {
		if !inward {
			b.notify(fmt.Sprintf("could not publish port %d: %v", b.port, err))
		}
		return
	}
	listeners := []net.Listener{listener}
	if listener, err := listen(netip.AddrPortFrom(loopback6, b.port)); err == nil { // a host may lack IPv6
		listeners = append(listeners, listener)
	}
	b.inward, b.listeners = inward, map[netip.AddrPort]*pump.Acceptor{}
	for _, listener := range listeners {
		if !inward {
			b.advertise(addressOf(listener))
		}
		b.listeners[addressOf(listener)] = pump.Accept(listener,
			func(client net.Conn) { b.relay(client, inward, dial) },
			func(err error) {
				b.notify(fmt.Sprintf("the published port %d cannot accept a connection: %v", b.port, err))
			})
	}
}

// close leaves open the connections that were made, or that wait until the deadline.
func (b *bridge) close(deadline time.Time) {
	for at, acceptor := range b.listeners {
		b.withdraw(at)
		acceptor.Stop(deadline)
	}
	b.inward, b.listeners = false, nil
}

// publishedAt returns where another run serves the port, if one does.
func (b *bridge) publishedAt() netip.AddrPort {
	for _, address := range []netip.Addr{loopback4, loopback6} {
		if at := netip.AddrPortFrom(address, b.port); b.isPublished(at) {
			return at
		}
	}
	return netip.AddrPort{}
}

func (b *bridge) dialHost() (net.Conn, error) {
	at := b.publishedAt()
	if !at.IsValid() {
		return nil, unix.ECONNREFUSED
	}
	return net.Dial("tcp", at.String())
}

func (s *session) dialInside(to netip.AddrPort) (net.Conn, error) {
	fd, address, err := s.socketInside(to)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "connection")
	defer func() { _ = file.Close() }() // the connection has its own copy
	if err := unix.Connect(fd, address); err != nil {
		return nil, err
	}
	return net.FileConn(file)
}

// relay joins a client to a new connection from dial, and returns at once.
func (b *bridge) relay(client net.Conn, clientIsInside bool, dial func() (net.Conn, error)) {
	release := func() { b.bridged.Add(-1) }
	refuse := func() {
		pump.ResetOnClose(client)
		_ = client.Close() // nothing was written
		release()
	}
	if b.bridged.Add(1) > pump.MaxConnections {
		b.notify(fmt.Sprintf("the published port %d refused a connection: %d are open already", b.port, pump.MaxConnections))
		refuse()
		return
	}
	joined := b.pump.Expect()
	go func() {
		defer joined()
		server, err := dial()
		if err != nil {
			refuse()
			return
		}
		ends := pump.Ends{Inside: server, Outside: client, Closed: release}
		if clientIsInside {
			ends.Inside, ends.Outside = client, server
		}
		b.pump.Join(ends).Start()
	}()
}

// listenersOf returns, by port, a loopback address that reaches each TCP
// listener in a process's network.
func listenersOf(pid int) map[uint16]netip.Addr {
	found := map[uint16]netip.Addr{}
	for _, table := range []string{"net/tcp6", "net/tcp"} {
		content, _ := os.ReadFile(sys.ProcPath(pid, table)) // a host may lack IPv6
		for line := range strings.Lines(string(content)) {
			if at, ok := parseListener(line); ok {
				found[at.Port()] = at.Addr()
			}
		}
	}
	return found
}

func parseListener(line string) (netip.AddrPort, bool) {
	const listening = "0A"
	var words []byte
	var port uint16
	fields := strings.Fields(line)
	if len(fields) < 4 || fields[3] != listening {
		return netip.AddrPort{}, false
	}
	if _, err := fmt.Sscanf(fields[1], "%X:%X", &words, &port); err != nil {
		return netip.AddrPort{}, false
	}
	for word := range slices.Chunk(words, 4) {
		slices.Reverse(word) // printed as little-endian numbers
	}
	address, ok := netip.AddrFromSlice(words)
	switch address = address.Unmap(); {
	case address.IsUnspecified() && address.Is4():
		address = loopback4
	case address.IsUnspecified():
		address = loopback6
	}
	return netip.AddrPortFrom(address, port), ok && address.IsLoopback()
}
