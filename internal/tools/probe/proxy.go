package probe

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

const httpsPort = 443

// planProxy adds a check for each domain rule and for one name without a rule.
func (s *suite) planProxy() error {
	for _, rule := range s.profile.Network.Domains {
		host, port := exampleOf(rule.Domain)
		c := check{group: groupProxy, origin: rule.Origin, allow: rule.Allow}
		if verdict := s.profile.DecideConnect(host, port); rule.Allow && !verdict.Allowed && verdict.Grant == (profile.Grant{}) {
			c.untested = "overridden by " + verdict.Rule
		}
		if err := s.addConnect(c, host, port, !rule.Wildcard && rule.Host != profile.Host{}); err != nil {
			return err
		}
	}
	unlisted := check{group: groupProxy, origin: "built-in: not in allowedDomains"}
	for _, rule := range s.profile.Network.Domains {
		if rule.Allow && rule.Host == (profile.Host{}) {
			unlisted.untested = "the policy allows every public host"
		}
	}
	if s.profile.Network.Observe {
		unlisted.untested = "network.observe lets every public host through"
	}
	return s.addConnect(unlisted, profile.Host{Name: "unlisted.sbx-probe.invalid"}, httpsPort, false)
}

// exampleOf returns a destination that the entry covers.
func exampleOf(domain profile.Domain) (profile.Host, uint16) {
	host := domain.Host
	if domain.Wildcard || host == (profile.Host{}) {
		host = profile.Host{Name: "sbx-probe." + cmp.Or(host.Name, "invalid")}
	}
	return host, cmp.Or(domain.Port, httpsPort)
}

// addConnect tests the proxy's decision against a stand-in for the network. With
// --online a second check goes to the host itself, if it is real and allowed.
func (s *suite) addConnect(c check, host profile.Host, port uint16, isReal bool) (err error) {
	target := host.WithPort(port)
	c.name = "connect to " + target
	if s.profile.Network.Unrestricted {
		c.untested = "the network is unrestricted, so there is no proxy"
	}
	if s.profile.Env.Sets("HTTPS_PROXY") {
		c.untested = "env.set replaces HTTPS_PROXY"
	}
	c.try = attempt.Attempt{Op: attempt.Connect, Target: attempt.Path(target)}
	if c.control, err = s.controlFor(c.try, false); err != nil {
		return err
	}
	s.add(c)
	if s.Online && isReal && c.allow && c.untested == "" && s.profile.DecideConnect(host, port).Allowed {
		c.name, c.round = "reach "+target, online
		if s.profile.Inspects(host, port) {
			c.untested = "the proxy connects to a host with a secret or request rules only to send a request"
		}
		c.control, err = s.controlFor(c.try, true)
		s.add(c)
	}
	return err
}

// controlFor returns the same request to a proxy outside the sandbox. Offline it
// allows everything. Online it keeps the policy, and with it the checks on what
// an allowed name resolves to.
func (s *suite) controlFor(try attempt.Attempt, online bool) (attempt.Attempt, error) {
	n := s.network
	if n.controlProxies[online] == "" {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return try, err
		}
		config := netproxy.Config{Profile: s.profile, Environ: os.Environ()}
		if !online {
			config.Profile = allowEverything()
			standIn(&config)
		}
		proxy := netproxy.New(config)
		proxy.Serve(listener)
		n.closers = append(n.closers, proxy.Close)
		n.controlProxies[online] = "http://" + listener.Addr().String()
	}
	try.Other = attempt.Path(n.controlProxies[online])
	return try, nil
}

func allowEverything() *profile.Profile {
	return &profile.Profile{Network: profile.Network{Unrestricted: true}}
}

// standIn cuts a proxy off from the network: whatever it decides, it looks
// nothing up and connects to nothing.
func standIn(config *netproxy.Config) {
	config.Environ, config.Resolver, config.Dialer = nil, &nowhereNet{}, &nowhereNet{answers: true}
}

// nowhereNet is a resolver and a dialer that never leave the process.
type nowhereNet struct {
	// answers makes a dial succeed, with a connection that is already over.
	answers bool
	dialled atomic.Bool
}

// LookupNetIP answers with an address set aside for documentation, which the
// proxy counts as public. It is never dialled.
func (*nowhereNet) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.AddrFrom4([4]byte{203, 0, 113, 217})}, nil
}

func (n *nowhereNet) DialContext(context.Context, string, string) (net.Conn, error) {
	n.dialled.Store(true)
	if !n.answers {
		return nil, errors.New("sbx probe contacts no host without --online")
	}
	near, far := net.Pipe()
	return near, far.Close()
}
