package profile

import "slices"

// usualPorts stand for all ports where a rule, or network.observe, allows any: the web,
// SSH, mail, git, and the common databases and queues.
var usualPorts = []uint16{80, 443, 22, 465, 587, 993, 1433, 3306, 5432, 5672, 6379, 9092, 9418, 27017}

// OpenPorts returns the ports on which [Profile.DecideConnect] allows a host, out of the
// usual ones and those that rules name. It is empty for a host that is not allowed.
func (p *Profile) OpenPorts(host Host) []uint16 {
	ports := slices.Clone(usualPorts)
	for _, rule := range p.Network.Domains {
		if rule.Allow && rule.Port != 0 {
			ports = append(ports, rule.Port)
		}
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port uint16) bool { return !p.DecideConnect(host, port).Allowed })
}

// AllowsDomains reports whether any host is allowed, apart from the services of allowPorts.
func (n Network) AllowsDomains() bool {
	return n.Observe || slices.ContainsFunc(n.Domains, func(rule DomainRule) bool { return rule.Allow })
}
