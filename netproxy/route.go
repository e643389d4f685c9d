package netproxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

const (
	httpPort  = 80
	httpsPort = 443
	// maxQuotedName keeps a denial small whatever the client sent as a name.
	maxQuotedName = 300
)

// target is a destination that has been parsed. The policy judges this value and
// the proxy then uses the same one, so a client gains nothing from spelling a
// name in a way that two parsers would read differently.
type target struct {
	host profile.Host
	port uint16
	// own marks a server of the command's, which the policy need not allow.
	own bool
}

// String is host:port as it is sent to an upstream proxy and shown in a denial.
func (t target) String() string { return t.host.WithPort(t.port) }

// splitAuthority splits host:port, leaving the host to parseTarget. Without a
// default port, the port must be there.
func splitAuthority(authority string, defaultPort uint16) (name string, port uint16, err error) {
	name, digits := authority, ""
	if i := strings.LastIndexByte(authority, ':'); i > strings.LastIndexByte(authority, ']') {
		name, digits = authority[:i], authority[i+1:]
	}
	if digits == "" && defaultPort != 0 {
		return name, defaultPort, nil
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, badRequest(fmt.Sprintf("%.*q is not host:port with a port from 1 to 65535", maxQuotedName, authority))
	}
	return name, uint16(number), nil
}

func parseTarget(name string, port uint16) (target, error) {
	host, err := profile.ParseHost(name)
	if err == nil && port == 0 {
		err = badRequest("0 is not a port")
	}
	return target{host: host, port: port}, err
}

// judge is the policy's verdict on a name as a client spelled it. It is nil if
// the name is allowed. judged, which may be zero, is not recorded as observed again.
func (p *Proxy) judge(name string, port uint16, judged target) (target, *Denial) {
	to, err := parseTarget(name, port)
	if err != nil {
		return target{}, &Denial{Target: fmt.Sprintf("%.*s:%d", maxQuotedName, name, port), Rule: "built-in: not a valid host and port"}
	}
	verdict := p.Profile().DecideConnect(to.host, port)
	if verdict.Allowed && !verdict.Observed {
		return to, nil
	}
	unnamed := Denial{Target: to.String(), Rule: verdict.Rule, Fix: verdict.Fix, Grant: verdict.Grant}
	if !verdict.Allowed {
		return target{}, &unnamed
	}
	if to != judged {
		p.tell(p.config.OnObserved, unnamed)
	}
	return to, nil
}

// decide is the first check of every request, in every protocol. It does not use
// DNS: a query for secret.attacker.example would itself carry data out.
func (p *Proxy) decide(name string, port uint16) (target, error) {
	to, denial := p.judge(name, port, target{})
	if denial != nil {
		return target{}, p.deny(*denial)
	}
	return to, nil
}

// decideServerName checks the name in a TLS hello. Many sites share one address,
// so a client could open a tunnel to an allowed one and then ask for another.
func (p *Proxy) decideServerName(c *client, name string, asked target) error {
	named, denial := p.judge(name, asked.port, asked)
	if denial == nil && p.Profile().LimitsRequests(named.host, named.port) {
		denial = &Denial{Target: named.String(), Rule: "built-in: the host has request rules or an exclusive secret"}
	}
	if denial == nil && !c.reaches(serverName, named) {
		return errWithdrawn
	} else if denial == nil {
		return nil
	}
	denial.Rule += ", as the TLS server name in a tunnel to " + asked.String()
	return p.deny(*denial)
}

// connect opens the far end of a tunnel, if the policy allows it. A host that
// must be inspected gets no connection, so that no caller can tunnel to it.
func (p *Proxy) connect(name string, port uint16) (target, net.Conn, error) {
	to, err := p.ownOrDecide(name, port)
	if err != nil || p.inspects(to) {
		return to, nil, err
	}
	conn, err := p.open(to)
	return to, conn, err
}

// open connects to an allowed target, through the upstream proxy if there is one.
func (p *Proxy) open(to target) (net.Conn, error) {
	via, err := p.upstreamFor("https", to)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return p.dial(to)
	}
	ctx, cancel := context.WithTimeout(p.ctx, p.dialTimeout)
	defer cancel()
	conn, err := p.upstream().tunnel(ctx, via, to.String())
	if err != nil {
		return nil, p.failUpstream(via, err)
	}
	return conn, nil
}

// failUpstream reports and returns a fault, naming the proxy without its password.
func (p *Proxy) failUpstream(via *url.URL, cause error) error {
	err := fmt.Errorf("upstream proxy %s: %w", via.Host, cause)
	p.fail(err)
	return err
}

// upstreamFor returns the upstream proxy for an allowed target, or nil if it is
// reached directly, as the services of allowPorts always are.
func (p *Proxy) upstreamFor(scheme string, to target) (*url.URL, error) {
	isService := func(s profile.Service) bool {
		service, err := parseTarget(s.Host, s.Port)
		return err == nil && service == to
	}
	if to.own || slices.ContainsFunc(p.Profile().Network.AllowPorts, isService) {
		return nil, nil
	}
	via, err := p.upstream().proxyFor(scheme, to.String())
	if err != nil {
		p.fail(err)
	}
	return via, err
}

// dial resolves an allowed target, and connects to an address that the policy
// allows too. It resolves only once, since a second answer could differ from the
// one that was checked.
func (p *Proxy) dial(to target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.ctx, p.dialTimeout)
	defer cancel()
	if to.own {
		return dialFirst(ctx, p.config.Own, ownAddressesOf(to.host), to.port)
	}
	addresses, err := p.resolve(ctx, to.host)
	if err != nil {
		return nil, err
	}
	if addresses, err = p.permitted(to, addresses); err != nil {
		return nil, err
	}
	return dialFirst(ctx, p.config.Dialer, addresses, to.port)
}

func (p *Proxy) resolve(ctx context.Context, host profile.Host) ([]netip.Addr, error) {
	switch {
	case host.Addr.IsValid():
		return []netip.Addr{host.Addr}, nil
	case host.Name == "localhost":
		// A static binary knows it only from /etc/hosts, which may lack a family.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	addresses, err := p.config.Resolver.LookupNetIP(ctx, "ip", host.Name)
	if err == nil && len(addresses) == 0 {
		err = &net.DNSError{Err: "no such host", Name: host.Name, IsNotFound: true}
	}
	return addresses, err
}

// permitted returns the addresses that may be dialled, or a denial if none may.
func (p *Proxy) permitted(to target, addresses []netip.Addr) ([]netip.Addr, error) {
	own, err := p.ownAddresses()
	if err != nil {
		err = fmt.Errorf("the proxy cannot list this machine's addresses, and so cannot keep the command from them: %w", err)
		p.fail(err)
		return nil, err
	}
	var passed []netip.Addr
	var refusal profile.ConnectVerdict
	for _, address := range addresses {
		if verdict := p.Profile().DecideAddress(to.host, to.port, address, own); verdict.Allowed {
			passed = append(passed, address.Unmap())
		} else {
			refusal = cmp.Or(refusal, verdict)
		}
	}
	if len(passed) == 0 {
		return nil, p.deny(Denial{Target: to.String(), Rule: refusal.Rule, Fix: refusal.Fix, Grant: refusal.Grant})
	}
	return passed, nil
}

// interfaceAddresses is asked anew for each connection: a VPN may have come up.
func interfaceAddresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, network := range networks {
		if network, ok := network.(*net.IPNet); ok {
			address, _ := netip.AddrFromSlice(network.IP)
			own = append(own, address.Unmap())
		}
	}
	return own, err
}

// dialService is connect for an entry of allowPorts. Written denies hold for it too.
func (p *Proxy) dialService(service profile.Service) (target, net.Conn, error) {
	to, err := p.decide(cmp.Or(service.Host, "localhost"), service.Port)
	if err != nil || p.inspects(to) {
		return to, nil, err
	}
	conn, err := p.dial(to)
	if err != nil && !isDenial(err) {
		p.fail(fmt.Errorf("the service %s (%s) cannot be reached: %w", to, service.Origin, err))
	}
	return to, conn, err
}
