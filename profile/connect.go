package profile

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// ConnectVerdict is a decision about a connection. The zero value denies.
type ConnectVerdict struct {
	Allowed bool
	// Rule names the deciding rule and its origin.
	Rule string
	// Fix is the flag, quoted for a shell, that would allow a refused
	// connection. It is empty under a written deny, which no flag lifts.
	Fix string
	// Grant is Fix as data.
	Grant Grant
	// Observed says that only network.observe allows it. Fix would do without.
	Observed bool
}

// Grant is an entry that would be added to one of a policy's lists.
type Grant struct {
	Key   Key
	Value string
}

// DecideConnect says whether the proxy may connect to host. It looks nothing
// up: an allowed name's addresses must each pass [Profile.DecideAddress] too.
func (p *Profile) DecideConnect(host Host, port uint16) ConnectVerdict {
	if rule := p.domains.match(false, host, port); rule != nil {
		return ConnectVerdict{Rule: rule.String()}
	}
	if p.Network.Unrestricted {
		return ConnectVerdict{Allowed: true, Rule: "unrestricted (" + p.Origin(KeyUnrestricted) + ")"}
	}
	if rule := p.domains.match(true, host, port); rule != nil {
		return ConnectVerdict{Allowed: true, Rule: rule.String()}
	}
	if service, ok := p.service(host, port); ok {
		return ConnectVerdict{Allowed: true, Rule: "allowPorts " + service.String() + " (" + service.Origin + ")"}
	}
	refusal := ConnectVerdict{Rule: "built-in: not in allowedDomains"}
	entry := Domain{Host: host}
	if !isWebPort(port) {
		entry.Port = port
	}
	refusal.Grant = Grant{KeyAllowedDomains, entry.String()}
	switch {
	case host.isLoopback():
		refusal.Grant = Grant{KeyAllowPorts, strconv.Itoa(int(port))}
		refusal.Fix = "--allow-port " + refusal.Grant.Value
	case host.Addr.Is6():
		refusal.Fix = "--allow-domain '" + entry.String() + "'"
	default:
		refusal.Fix = "--allow-domain " + entry.String()
	}
	if p.Network.Observe && host.mayBePublic() {
		refusal.Allowed, refusal.Observed, refusal.Rule = true, true, "observe ("+p.Origin(KeyObserve)+"): no rule names it"
	}
	return refusal
}

func (h Host) mayBePublic() bool {
	if h.Addr.IsValid() {
		return classify(h.Addr, nil) == addressPublic
	}
	return !strings.HasSuffix("."+h.Name, ".localhost")
}

// DecideTarget is all that can be said of a connection without a look-up:
// [Profile.DecideConnect], and [Profile.DecideAddress] if the address is known.
func (p *Profile) DecideTarget(host Host, port uint16) ConnectVerdict {
	switch {
	case host.Addr.IsValid():
		return p.DecideAddress(host, port, host.Addr, nil)
	case strings.HasSuffix("."+host.Name, ".localhost"):
		return p.DecideAddress(host, port, netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil)
	}
	return p.DecideConnect(host, port)
}

func (h Host) isLoopback() bool {
	return h.Name == "localhost" || h.Addr == netip.IPv6Loopback() || h.Addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// service finds the allowPorts entry for a destination. A client that sends
// everything to the proxy reaches such a service too.
func (p *Profile) service(host Host, port uint16) (Service, bool) {
	for _, service := range p.Network.AllowPorts {
		if service.Port == port && (service.Host == host.String() || service.Host == "" && host.isLoopback()) {
			return service, true
		}
	}
	return Service{}, false
}

// DecideAddress says whether the proxy may dial addr, to which host resolved.
// For an address literal, addr is that address. own lists the addresses of this
// machine's interfaces.
func (p *Profile) DecideAddress(host Host, port uint16, addr netip.Addr, own []netip.Addr) ConnectVerdict {
	verdict := p.DecideConnect(host, port)
	if !verdict.Allowed {
		return verdict
	}
	addr = addr.Unmap().WithZone("")
	for _, spelling := range []netip.Addr{addr, embeddedIPv4(addr)} {
		if rule := p.domains.exact(false, Host{Addr: spelling}, port); rule != nil {
			return ConnectVerdict{Rule: rule.String()}
		}
	}
	class := classify(addr, own)
	_, isService := p.service(host, port)
	named := isService || p.domains.exact(true, host, port) != nil
	switch {
	case class == addressInvalid:
		return ConnectVerdict{Rule: fmt.Sprintf("built-in: %s is %s", addr, class)}
	case class == addressPublic, p.Network.Unrestricted, addr == host.Addr && !verdict.Observed,
		class == addressPrivate && named,
		isService && (class == addressOwn || class == addressLoopback),
		slices.ContainsFunc(p.Network.AllowAddresses, func(r netip.Prefix) bool { return r.Contains(addr) }):
		return verdict
	}
	refusal := ConnectVerdict{
		Rule:  fmt.Sprintf("built-in: %s resolves to %s, %s", host, addr, class),
		Fix:   "--allow-address " + addr.String(),
		Grant: Grant{KeyAllowAddresses, addr.String()},
	}
	if verdict.Observed && (class == addressPrivate || addr == host.Addr) {
		refusal.Rule += ", which observing does not open"
		refusal.Fix, refusal.Grant = verdict.Fix, verdict.Grant
	} else if class == addressPrivate {
		refusal.Rule += ", and only a wildcard allows it"
	}
	return refusal
}
