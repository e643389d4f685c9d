package landlock

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// network is a session's end of the ways out: the proxy and the allowed services.
type network struct {
	proxy    net.Listener
	services []sandbox.ServiceListener
	// ownNetwork: the command has a network namespace.
	ownNetwork bool
	expected   expected
	publishing
	direct
	// standIns are the loopback addresses of the named services.
	standIns map[string]netip.Addr
	// hostServices remembers which loopback addresses of the host had a listener.
	hostServices map[netip.AddrPort]bool
}

var loopback4, loopback6 = netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()

// openNetwork makes the listeners and tells the planner of them. proxyListener
// is the helper's, or -1 if it has no network of its own.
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
	named := map[string]bool{}
	opened := map[netip.AddrPort]bool{}
	for _, service := range s.profile.Network.AllowPorts {
		addresses := []netip.Addr{loopback4, loopback6}
		if literal, err := netip.ParseAddr(strings.Trim(service.Host, "[]")); err == nil {
			addresses = []netip.Addr{literal.Unmap()}
		} else if service.Host != "" && service.Host != "localhost" {
			// The name gets a loopback address of its own, which needs no resolver.
			addresses = []netip.Addr{s.owner().standIn(service.Host)}
			if !named[service.Host] {
				named[service.Host] = true
				fmt.Fprintf(&hosts, "%s %s\n", addresses[0], service.Host)
			}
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
	if owner := s.owner(); s.ownNetwork {
		if opened := owner.openBridges(s.profile.Network.Publish); owner != s {
			owner.startPublishing(opened)
		}
	}
	if err := s.planResolver(request); err != nil {
		return err
	}
	return extendHosts(request, hosts.String()+s.machineLine(named), s.namesToResolve())
}

func (s *session) standIn(host string) netip.Addr {
	if s.standIns == nil {
		s.standIns = map[string]netip.Addr{}
	}
	if _, ok := s.standIns[host]; !ok {
		n := len(s.standIns) + 1
		s.standIns[host] = netip.AddrFrom4([4]byte{127, 77, byte(n >> 8), byte(n)})
	}
	return s.standIns[host]
}

func (s *session) openService(service profile.Service, inside netip.AddrPort, request *planner.Request) (err error) {
	route := plan.Route{Inside: inside}
	var listener net.Listener
	owner := s.owner()
	switch {
	case s.ownNetwork && owner.hasServiceAt(inside): // since an earlier sandbox of the group
		route.Relay = inside
	case s.ownNetwork:
		listener, err = owner.listenInside(inside)
	case service.Host == "" && !s.profile.InspectsService(service): // the supervisor connects straight to it
	case inside.Addr().Is4():
		listener, err = s.listenOnHost(loopback4)
	default:
		listener, err = s.listenOnHost(loopback6)
	}
	if err != nil {
		return err
	}
	if listener != nil {
		route.Relay = addressOf(listener)
		owner.services = append(owner.services, sandbox.ServiceListener{Service: service, Listener: listener})
	}
	request.Routes = append(request.Routes, route)
	return nil
}

// extendHosts adds lines to the command's /etc/hosts, and takes the names in without out of it.
func extendHosts(request *planner.Request, lines string, without []string) (err error) {
	if lines == "" && without == nil {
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
	for _, name := range without {
		names[name] = true
	}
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
	s.closeDirect()
}

func proxyRoute(at netip.AddrPort) []plan.Route {
	return []plan.Route{{Inside: at, Relay: at}}
}

// wouldHaveConnected keeps attempts on loopback ports that nothing listens on out
// of reports: they fail without a sandbox too.
func (s *session) wouldHaveConnected(to netip.AddrPort) bool {
	const maxRemembered = 256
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
