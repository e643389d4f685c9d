package profile

import (
	"fmt"
	"strconv"
	"strings"
)

// Domain is an entry of allowedDomains or deniedDomains.
type Domain struct {
	// Host is zero in the entry "*".
	Host Host
	// Wildcard entries cover the names below Host, and not Host itself.
	Wildcard bool
	// Port is 0 where the entry names none, or says ":*", which sets AnyPort.
	Port    uint16
	AnyPort bool
}

// ParseDomain parses a domain rule. A pasted https://host/ counts as its host.
func ParseDomain(text string) (Domain, error) {
	text, err := trimURL(text)
	if err != nil {
		return Domain{}, err
	}
	var domain Domain
	host, port, hasPort := cutPort(text)
	if domain.AnyPort = port == "*"; hasPort && !domain.AnyPort {
		if domain.Port, err = parsePort(port); err != nil {
			return Domain{}, err
		}
	}
	if host == "*" {
		domain.Wildcard = true
		return domain, nil
	}
	host, domain.Wildcard = strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") || strings.HasPrefix(host, ".") {
		return Domain{}, fmt.Errorf("%q is not a domain rule; a wildcard is a whole first label, as in \"*.example.com\"", text)
	}
	if domain.Host, err = ParseHost(host); err != nil {
		return Domain{}, err
	}
	if domain.Wildcard && domain.Host.Addr.IsValid() {
		return Domain{}, fmt.Errorf("%q puts a wildcard before an address; name each address", text)
	}
	return domain, nil
}

func trimURL(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errUserName
	}
	rest := text
	if scheme, after, ok := strings.Cut(text, "://"); ok {
		if scheme = strings.ToLower(scheme); scheme != "http" && scheme != "https" {
			return "", fmt.Errorf("%q is not an http or https URL; write host:port", text)
		}
		rest = after
	}
	i := strings.IndexAny(rest, "/?#")
	switch {
	case i < 0:
		return rest, nil
	case rest[i:] == "/":
		return rest[:i], nil
	}
	if _, err := parsePrefix(text); err == nil {
		return "", fmt.Errorf("%q is an address range; name hosts here, and ranges that they may resolve to under allowAddresses", text)
	}
	return "", fmt.Errorf("%q is a URL with a path, but a rule covers a whole host; write %q if you mean that", text, rest[:i])
}

// String returns the entry as a policy spells it.
func (d Domain) String() string {
	host := d.Host.String()
	switch {
	case d.Wildcard && host == "":
		host = "*"
	case d.Wildcard:
		host = "*." + host
	case d.Host.Addr.Is6():
		host = "[" + host + "]"
	}
	switch {
	case d.AnyPort:
		return host + ":*"
	case d.Port != 0:
		return host + ":" + strconv.Itoa(int(d.Port))
	default:
		return host
	}
}

// DomainRule is an entry of allowedDomains or deniedDomains, and its origin.
type DomainRule struct {
	Domain
	Allow  bool
	Origin string
}

// String names the rule as reports do.
func (r DomainRule) String() string {
	list := "deniedDomains "
	if r.Allow {
		list = "allowedDomains "
	}
	return list + r.Domain.String() + " (" + r.Origin + ")"
}

func (r DomainRule) coversPort(port uint16) bool {
	switch {
	case r.Port != 0:
		return port == r.Port
	case r.Allow && !r.AnyPort:
		return isWebPort(port)
	default:
		return true
	}
}

func isWebPort(port uint16) bool { return port == 80 || port == 443 }

// domainIndex finds the rules about a host in time that depends on the number
// of its labels, not on the number of rules.
type domainIndex map[domainKey][]*DomainRule

type domainKey struct {
	host            string
	wildcard, allow bool
}

func newDomainIndex(rules []DomainRule) domainIndex {
	index := make(domainIndex, len(rules))
	for i := range rules {
		key := domainKey{rules[i].Host.String(), rules[i].Wildcard, rules[i].Allow}
		index[key] = append(index[key], &rules[i])
	}
	return index
}

// exact returns a rule that names host itself, or nil.
func (x domainIndex) exact(allow bool, host Host, port uint16) *DomainRule {
	return x.at(domainKey{host.String(), false, allow}, port)
}

// match returns the most specific rule that covers host and port, or nil.
func (x domainIndex) match(allow bool, host Host, port uint16) *DomainRule {
	rule := x.exact(allow, host, port)
	if rule != nil || allow && host.Name == "" {
		return rule
	}
	for suffix, more := host.Name, true; more && rule == nil; {
		_, suffix, more = strings.Cut(suffix, ".")
		rule = x.at(domainKey{suffix, true, allow}, port)
	}
	return rule
}

func (x domainIndex) at(key domainKey, port uint16) *DomainRule {
	for _, rule := range x[key] {
		if rule.coversPort(port) {
			return rule
		}
	}
	return nil
}
