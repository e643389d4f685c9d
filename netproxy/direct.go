package netproxy

import (
	"fmt"
	"net"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// The way in for programs that ignore the proxy variables. The sandbox knows which name
// such a program means, and nothing here looks that name up before route.go has allowed it.

// KindLookup is the refusal of a name that is allowed on no port. Its target is the name.
const KindLookup Kind = "lookup"

// OpenPorts is as [profile.Profile.OpenPorts], under the profile in force.
func (p *Proxy) OpenPorts(name string) []uint16 {
	host, err := profile.ParseHost(name)
	if err != nil {
		return nil
	}
	return p.Profile().OpenPorts(host)
}

// RefuseLookup reports the denial of a name that has no open port.
func (p *Proxy) RefuseLookup(name string) {
	if _, denial := p.judge(name, httpsPort, target{}); denial != nil {
		denial.Kind, denial.Target = KindLookup, name
		// Programs try such names to find out where they run.
		denial.Uncertain = !strings.Contains(name, ".") || strings.HasSuffix(name, ".internal") || strings.HasSuffix(name, ".local")
		p.tell(p.config.OnDenial, *denial)
	}
}

// Admits reports whether the profile allows a name and port, and if not, the denial.
// It lets the sandbox fail the connect call itself, and grants nothing.
func (p *Proxy) Admits(name string, port uint16) bool {
	to, _ := parseTarget(name, port) // so that only the connection is recorded as observed
	_, denial := p.judge(name, port, to)
	if denial != nil {
		p.tell(p.config.OnDenial, *denial)
	}
	return denial == nil
}

// Forward treats each connection on listener as a request for a tunnel to a name and
// port, until Close, which closes it. It returns at once.
func (p *Proxy) Forward(listener net.Listener, name string, port uint16) {
	p.listen(listener, func(c *client) {
		joined := p.pump.Expect()
		go func() {
			defer joined()
			asked, server, err := p.connect(name, port)
			if err == nil {
				p.join(c, server, nil, asked)
				return
			}
			if !isDenial(err) { // the client sees only a reset
				p.fail(fmt.Errorf("%s cannot be reached: %w", asked, err))
			}
			c.reset()
		}()
	})
}
