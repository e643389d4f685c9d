package netproxy

import (
	"slices"

	"github.com/sbx-run/sbx/profile"
)

// Profile returns the profile in force.
func (p *Proxy) Profile() *profile.Profile { return p.current.Load() }

// SetProfile puts another profile in force, and ends the connections to the hosts
// that it refuses. Its secrets and request rules must be those of the first.
func (p *Proxy) SetProfile(next *profile.Profile) {
	p.current.Store(next)
	for _, c := range p.openClients() {
		p.mu.Lock()
		reached := c.reached
		p.mu.Unlock()
		if !p.allowsAll(reached[:]) {
			c.reset()
		}
	}
}

// The places in client.reached.
const (
	askedHost = iota
	serverName
)

// reaches records where a client's connection leads, for SetProfile. It reports
// false if that has been refused since it was judged.
func (c *client) reaches(place int, to target) bool {
	c.proxy.mu.Lock()
	c.reached[place] = to
	c.proxy.mu.Unlock()
	return c.proxy.allowsAll([]target{to})
}

func (p *Proxy) allowsAll(targets []target) bool {
	return !slices.ContainsFunc(targets, func(to target) bool {
		return to != target{} && !to.own && !p.Profile().DecideConnect(to.host, to.port).Allowed
	})
}

// errWithdrawn ends a connection whose host was refused while it was being made.
const errWithdrawn = badRequest("the policy has just changed, and no longer allows this host")
