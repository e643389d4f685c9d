package landlock

import (
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// listenOnHost listens on the host's loopback, for the command alone.
func (s *session) listenOnHost(address netip.Addr) (net.Listener, error) {
	// Package net's first Listen probes the IP stack and tries multipath TCP.
	family, at := socketAddress(netip.AddrPortFrom(address, 0))
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	listener, err := listenAt(fd, at)
	if err != nil {
		return nil, err
	}
	if weakened("netns") || weakened("sockets") {
		return listener, nil
	}
	return &reservedListener{listener, &s.expected}, nil
}

// reservedListener accepts only the connections that the supervisor announced,
// so that nobody else on the host can borrow the command's ways out. Passwords
// would do the same, but the JVM and ssh cannot send one.
type reservedListener struct {
	*net.TCPListener
	expected *expected
}

func (l *reservedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if from, ok := conn.RemoteAddr().(*net.TCPAddr); ok && l.expected.take(unmapped(from)) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// expected holds where announced connections will come from, and since when.
type expected struct {
	mu    sync.Mutex
	since map[netip.AddrPort]time.Time
}

// expectFor outlasts the kernel's attempts to connect to a busy listener.
const expectFor = 3 * time.Minute

func (e *expected) set(from netip.AddrPort, expect bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.since == nil {
		e.since = map[netip.AddrPort]time.Time{}
	}
	if e.since[from] = time.Now(); !expect {
		delete(e.since, from)
	}
}

func (e *expected) take(from netip.AddrPort) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	since, ok := e.since[from]
	delete(e.since, from)
	return ok && time.Since(since) < expectFor
}
