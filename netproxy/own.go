package netproxy

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// OwnServers leads to the servers that the command itself runs. It is given only
// loopback addresses, and must connect to nothing else, whatever Serves has said.
type OwnServers interface {
	Serves(netip.AddrPort) bool
	Dialer
}

// ownAddressesOf returns where the command's own server would be if a host names this
// machine, and nil otherwise. Clients cannot be told to pass the proxy by for all such
// names: some crash on [::1] in no_proxy, and a machine called "dev" would match go.dev.
func ownAddressesOf(host profile.Host) []netip.Addr {
	four, six := netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()
	switch {
	case host.Addr.IsLoopback():
		return []netip.Addr{host.Addr}
	case host.Addr.IsUnspecified(), host.Name == "localhost":
		return []netip.Addr{four, six}
	}
	if machine, err := os.Hostname(); err == nil && host.Name != "" && strings.EqualFold(host.Name, machine) {
		return []netip.Addr{four, netip.AddrFrom4([4]byte{127, 0, 1, 1}), six} // Debian gives the name the second
	}
	return nil
}

// ownOrDecide is decide for what a client asks for.
func (p *Proxy) ownOrDecide(name string, port uint16) (target, error) {
	if to, own := p.ownServer(name, port); own {
		return to, nil
	}
	return p.decide(name, port)
}

// ownServer returns the target if it is one of the command's own servers, which it could
// also reach directly. What the policy says about that host and port comes first.
func (p *Proxy) ownServer(name string, port uint16) (target, bool) {
	to, err := parseTarget(name, port)
	if err != nil || p.config.Own == nil {
		return to, false
	}
	policy := p.Profile()
	serves := func(address netip.Addr) bool { return p.config.Own.Serves(netip.AddrPortFrom(address, port)) }
	// Asking for the command's servers can take milliseconds, so it comes last.
	if slices.ContainsFunc(policy.Network.AllowPorts, func(s profile.Service) bool { return s.Port == port }) ||
		p.inspects(to) || !slices.ContainsFunc(ownAddressesOf(to.host), serves) {
		return to, false
	}
	verdict := policy.DecideConnect(to.host, port)
	to.own = verdict.Allowed || verdict.Fix != "" // no written deny
	return to, to.own
}
