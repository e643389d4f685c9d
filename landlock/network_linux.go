package landlock

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/sandbox"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
)

// network is a session's end of the ways out: the proxy and the allowed services.
type network struct {
	proxy    net.Listener
	services []sandbox.ServiceListener
	// ownNetwork: the command has a network namespace.
	ownNetwork bool
	expected   expected
	// opening lets one request for a socket be open at a time.
	opening sync.Mutex
	publishing
	// hostServices remembers which loopback addresses of the host had a listener.
	hostServices map[netip.AddrPort]bool
}

var loopback4, loopback6 = netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()

// openNetwork makes the listeners and tells the planner of them. proxyListener
// is the stage's, or -1 if it has no network of its own.
func (s *session) openNetwork(proxyListener int, request *planner.Request) (err error) {
	if s.profile.Network.Unrestricted {
		return nil
	}
	if s.ownNetwork = proxyListener >= 0; s.ownNetwork {
		s.proxy, err = asListener(adoptListener(proxyListener))
	} else {
		s.proxy, err = s.listenOnHost(loopback4)
	}
	if err != nil {
		return fmt.Errorf("opening the proxy's port: %w", err)
	}
	request.Routes = proxyRoute(addressOf(s.proxy))

	var hosts strings.Builder
	standIns := map[string]netip.Addr{}
	opened := map[netip.AddrPort]bool{}
	for _, service := range s.profile.Network.AllowPorts {
		addresses := []netip.Addr{loopback4, loopback6}
		if literal, err := netip.ParseAddr(strings.Trim(service.Host, "[]")); err == nil {
			addresses = []netip.Addr{literal.Unmap()}
		} else if service.Host != "" && service.Host != "localhost" {
			// The command has no resolver, so the name gets a loopback address of its own.
			if _, ok := standIns[service.Host]; !ok {
				n := len(standIns) + 1
				standIns[service.Host] = netip.AddrFrom4([4]byte{127, 77, byte(n >> 8), byte(n)})
				fmt.Fprintf(&hosts, "%s %s\n", standIns[service.Host], service.Host)
			}
			addresses = []netip.Addr{standIns[service.Host]}
		}
		for i, address := range addresses {
			inside := netip.AddrPortFrom(address, service.Port)
			if opened[inside] {
				continue
			}
			opened[inside] = true
			// The second address is IPv6 loopback, which a host may lack.
			if err := s.openService(service, inside, request); err != nil && i == 0 {
				return fmt.Errorf("opening the way to %s (%s): %w", inside, service.Origin, err)
			}
		}
	}
	s.openBridges()
	return extendHosts(request, hosts.String())
}

func (s *session) openService(service profile.Service, inside netip.AddrPort, request *planner.Request) (err error) {
	route := plan.Route{Inside: toEndpoint(inside)}
	var listener net.Listener
	switch {
	case s.ownNetwork:
		listener, err = s.listenInside(inside)
	case service.Host == "": // the supervisor connects straight to it
	case inside.Addr().Is4():
		listener, err = s.listenOnHost(loopback4)
	default:
		listener, err = s.listenOnHost(loopback6)
	}
	if err != nil {
		return err
	}
	if listener != nil {
		route.Relay = toEndpoint(addressOf(listener))
		s.services = append(s.services, sandbox.ServiceListener{Service: service, Listener: listener})
	}
	request.Routes = append(request.Routes, route)
	return nil
}

func extendHosts(request *planner.Request, lines string) (err error) {
	if lines == "" {
		return nil
	}
	var original []byte
	if request.HostsPath, err = filepath.EvalSymlinks("/etc/hosts"); err == nil {
		original, err = os.ReadFile(request.HostsPath)
	}
	if err != nil {
		return fmt.Errorf("a named service in allowPorts needs /etc/hosts: %w; name the service by address instead", err)
	}
	// The host's own lines for these names go: programs try every address they find.
	names := map[string]bool{}
	for line := range strings.Lines(lines) {
		names[strings.Fields(line)[1]] = true
	}
	for line := range strings.Lines(string(original)) {
		var kept []string
		for _, field := range strings.Fields(line) {
			if !names[strings.ToLower(field)] {
				kept = append(kept, field)
			}
		}
		lines += strings.Join(kept, " ") + "\n"
	}
	request.Hosts = lines
	return nil
}

func (s *session) closeNetwork() {
	if s.proxy != nil {
		_ = s.proxy.Close() // the proxy may have closed it
	}
	for _, service := range s.services {
		_ = service.Listener.Close()
	}
	s.withdrawAll()
}

func proxyRoute(at netip.AddrPort) []plan.Route {
	return []plan.Route{{Inside: toEndpoint(at), Relay: toEndpoint(at)}}
}

func toEndpoint(at netip.AddrPort) plan.Endpoint {
	return plan.Endpoint{IP: at.Addr().As16(), Port: at.Port()}
}

func fromEndpoint(at plan.Endpoint) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(at.IP).Unmap(), at.Port)
}

func addressOf(listener net.Listener) netip.AddrPort {
	address, _ := listener.Addr().(*net.TCPAddr)
	return unmapped(address)
}

func unmapped(address *net.TCPAddr) netip.AddrPort {
	return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), address.AddrPort().Port())
}

// adoptListener takes over a listening descriptor.
func adoptListener(fd int) (*net.TCPListener, error) {
	file := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = file.Close() }() // the listener has its own copy
	listener, err := net.FileListener(file)
	tcp, _ := listener.(*net.TCPListener)
	return tcp, err
}

// asListener keeps a nil pointer from becoming a listener that is not nil.
func asListener(listener *net.TCPListener, err error) (net.Listener, error) {
	if err != nil {
		return nil, err
	}
	return listener, nil
}

// listenAt takes over a new TCP socket.
func listenAt(fd int, address unix.Sockaddr) (*net.TCPListener, error) {
	err := unix.Bind(fd, address)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return adoptListener(fd)
}

func socketAddress(at netip.AddrPort) (family int, _ unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// socketInside returns a TCP socket in the sandbox's network, and the address in the form it takes.
func (s *session) socketInside(at netip.AddrPort) (int, unix.Sockaddr, error) {
	family, address := socketAddress(at)
	s.opening.Lock()
	defer s.opening.Unlock()
	if err := s.send(&wire.OpenSocket{Family: family}); err != nil {
		return -1, nil, err
	}
	socket, err := s.await(s.sockets)
	if err == nil && len(socket.fds) != 1 {
		err = cmp.Or(socket.errno, unix.EMFILE)
	}
	if err != nil {
		return -1, nil, err
	}
	return socket.fds[0], address, nil
}

// listenInside listens in the sandbox's network. sbx owns that namespace, so it
// may use any port and add any address.
func (s *session) listenInside(at netip.AddrPort) (net.Listener, error) {
	fd, address, err := s.socketInside(at)
	if err != nil {
		return nil, err
	}
	if !at.Addr().IsLoopback() {
		err = addToLoopback(fd, at.Addr(), len(s.services))
	}
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1) // a new IPv6 address is tentative for a moment
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return asListener(listenAt(fd, address))
}

// addToLoopback gives the loopback interface of a socket's network one more address.
func addToLoopback(socket int, address netip.Addr, alias int) error {
	if address.Is6() {
		const loopbackIndex = 1
		request := struct {
			address       [16]byte
			prefix, index uint32
		}{address.As16(), 128, loopbackIndex}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request))); errno != 0 && errno != unix.EEXIST {
			return errno
		}
		return nil
	}
	request, err := unix.NewIfreq(fmt.Sprintf("lo:%d", alias))
	if err == nil {
		err = request.SetInet4Addr(address.AsSlice())
	}
	if err == nil {
		err = unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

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

// wouldHaveConnected keeps attempts on loopback ports that nothing listens on out
// of reports: they fail without a sandbox too.
func (s *session) wouldHaveConnected(to netip.AddrPort) bool {
	const dnsPort, maxRemembered = 53, 256
	if !to.Addr().IsLoopback() || to.Port() == dnsPort {
		return true
	}
	if known, ok := s.hostServices[to]; ok || len(s.hostServices) >= maxRemembered {
		return known
	}
	if s.hostServices == nil {
		s.hostServices = map[netip.AddrPort]bool{}
	}
	_, s.hostServices[to] = listenersOf(os.Getpid())[to.Port()]
	return s.hostServices[to]
}
