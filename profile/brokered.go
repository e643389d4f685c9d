package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
)

// Secret says where a secret comes from and where the proxy may send it. It never
// holds the value. With neither File nor Command, that is in sbx's own variable
// Name, or else under that key in a masked file.
type Secret struct {
	// Name is the variable in which the command gets a placeholder.
	Name  string
	Hosts []SecretHost
	// File is an absolute path, which the command cannot read.
	File    string
	Command []string
	// Headers, if any, are the only ones in which the placeholder is swapped, and
	// Query the parameters in which it is. Headers are in lower case.
	Headers, Query []string
	// Exclusive refuses requests to Hosts that carry any other credential.
	Exclusive bool
	Origin    string
}

// SecretHost is an entry of a secret's hosts.
type SecretHost struct {
	Domain
	// Cleartext is set by a written http://, which only a loopback host may have.
	Cleartext bool
}

// String returns the entry as a policy spells it.
func (h SecretHost) String() string {
	if h.Cleartext {
		return "http://" + h.Domain.String()
	}
	return h.Domain.String()
}

// IsFor reports whether a destination is one of the secret's hosts.
func (s Secret) IsFor(host Host, port uint16) bool { return s.MaySend(host, port, true) }

// Concerns is IsFor under any of the host's [Host.Spellings].
func (s Secret) Concerns(host Host, port uint16) bool {
	return slices.ContainsFunc(host.Spellings(), func(h Host) bool { return s.IsFor(h, port) })
}

// MaySend reports whether the secret may go to a destination, over verified TLS or without.
func (s Secret) MaySend(host Host, port uint16, overTLS bool) bool {
	return slices.ContainsFunc(s.Hosts, func(h SecretHost) bool {
		return (overTLS || h.Cleartext) && DomainRule{Domain: h.Domain, Allow: true}.covers(host, port)
	})
}

// CleartextPorts returns the ports of this machine's loopback at which whatever listens
// is sent a secret, with no certificate to tell who that is. A backend must keep the
// command from listening there.
func (p *Profile) CleartextPorts() (ports []uint16) {
	for _, secret := range p.Secrets {
		for _, host := range secret.Hosts {
			if host.Cleartext && host.Port == 0 {
				ports = append(ports, 80, 443)
			} else if host.Cleartext {
				ports = append(ports, host.Port)
			}
		}
	}
	return ports
}

// covers is what a domainIndex of this one rule would say.
func (r DomainRule) covers(host Host, port uint16) bool {
	switch {
	case !r.coversPort(port):
		return false
	case !r.Wildcard:
		return r.Host == host
	case r.Host.Name == "":
		return !r.Allow || host.Name != ""
	default:
		return strings.HasSuffix(host.Name, "."+r.Host.Name)
	}
}

// Inspects reports whether the proxy must read the requests to a destination,
// because it has a secret or request rules. It reads no others.
func (p *Profile) Inspects(host Host, port uint16) bool {
	return p.HasRequestRules(host, port) || slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Concerns(host, port) })
}

// LimitsRequests reports whether some requests to a destination are refused, by
// request rules or by an exclusive secret.
func (p *Profile) LimitsRequests(host Host, port uint16) bool {
	return p.HasRequestRules(host, port) || slices.ContainsFunc(p.Secrets, func(s Secret) bool { return s.Exclusive && s.Concerns(host, port) })
}

// InspectsService is Inspects for an entry of allowPorts. A backend must hand the
// connections to such a service to the proxy.
func (p *Profile) InspectsService(service Service) bool {
	return p.Inspects(service.host(), service.Port)
}

func (s Service) host() Host {
	if host, err := ParseHost(s.Host); err == nil {
		return host
	}
	return Host{Name: "localhost"}
}

// Spellings returns the host itself, or for this machine's loopback each of its
// three names, since one grant opens them all.
func (h Host) Spellings() []Host {
	if !h.isLoopback() {
		return []Host{h}
	}
	return []Host{{Name: "localhost"}, {Addr: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, {Addr: netip.IPv6Loopback()}}
}

// These errors quote nothing, in case someone wrote a value in place of a name.
var (
	errSecretNeedsHosts = errors.New("a secret needs its hosts, as in TOKEN: {hosts: [api.example.com]}; its value never goes in a policy")
	errSecretName       = errors.New("a secret is named by its variable, with letters, digits and _, as in TOKEN@api.example.com; give the name, never the value")
)

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

func normalizeSecret(name, field, value string) (string, error) {
	if err := checkSecretName(name); err != nil {
		return "", err
	}
	return normalizeSecretField(name, field, value)
}

func checkSecretName(name string) error {
	if name == "" || len(name) > maxVariableLength || strings.Trim(name, nameCharacters) != "" || name[0] <= '9' || IsSecretValue(name) {
		return errSecretName
	}
	if matchesAny(essentialVariables, name) && !strings.HasPrefix(name, "LC_") {
		return fmt.Errorf("commands need the true value of %s; put the secret in another variable", name)
	}
	return nil
}

func normalizeSecretField(name, field, value string) (string, error) {
	if strings.TrimSpace(value) == "" {
		return "", fmt.Errorf("%s: the value of %s is empty; give one or remove it", name, field)
	}
	switch field {
	case fieldHosts:
		host, err := parseSecretHost(strings.TrimSpace(value))
		return host.String(), err
	case fieldFile:
		if len(value) > maxPathLength {
			return "", fmt.Errorf("the path is longer than the limit of %d bytes", maxPathLength)
		}
	case fieldCommand:
		_, err := parseCommandWords(value)
		return value, err
	case fieldExclusive:
		return parseChoice(&KeyInfo{Type: TypeBool, Choices: offThenOn}, value)
	case fieldHeaders, fieldQuery:
		if strings.Trim(value, nameCharacters+"-.") != "" {
			return "", fmt.Errorf("%s: an entry of %s is a bare name, such as X-Api-Key or key", name, field)
		}
	}
	return value, nil
}

func parseSecretHost(text string) (SecretHost, error) {
	domain, err := ParseDomain(text)
	host := SecretHost{domain, strings.HasPrefix(strings.ToLower(text), "http://")}
	switch {
	case err != nil:
		return host, err
	case domain.Wildcard && !strings.Contains(domain.Host.Name, "."):
		return host, fmt.Errorf("%q would send the secret to hosts that anyone can own; name its hosts", text)
	case host.Cleartext && !domain.Host.isLoopback():
		return host, fmt.Errorf("a secret leaves this machine only over https; write %q", domain)
	case host.Cleartext && domain.AnyPort:
		return host, fmt.Errorf("%q would send the secret to a server that the command starts; name the service's port", text)
	}
	return host, nil
}

func parseCommandWords(text string) (words []string, err error) {
	if json.Unmarshal([]byte(text), &words) != nil || len(words) == 0 || words[0] == "" {
		return nil, errCommandIsAList
	}
	return words, nil
}

// checkSecretFields checks what one file says about one secret.
func checkSecretFields(settings []Setting) error {
	has := func(wanted string) bool {
		return slices.ContainsFunc(settings, func(s Setting) bool { field, _ := s.field(); return field == wanted })
	}
	switch {
	case !has(fieldHosts):
		return errSecretNeedsHosts
	case has(fieldFile) && has(fieldCommand):
		return fmt.Errorf("%s has both a file and a command; keep one", settings[0].Name)
	}
	return nil
}

// secretFlag reads the value of --secret.
func secretFlag(text string) (Setting, error) {
	name, host, found := strings.Cut(text, "@")
	if !found {
		return Setting{}, errors.New("--secret: write NAME@HOST, as in GITHUB_TOKEN@api.github.com; a secret goes only to the hosts that are named for it")
	}
	return Setting{Key: KeySecrets, Name: name, Value: fieldHosts + " " + host, Origin: "--secret"}, nil
}

// withSecretRules adds what a layer's secrets imply: their hosts are allowed, and
// their files denied. As settings of their own, those obey trust and locks.
func withSecretRules(from *layer, settings []Setting) ([]Setting, error) {
	var implied []Setting
	for _, s := range settings {
		if s.Key != KeySecrets {
			continue
		}
		switch field, value := s.field(); {
		case field == fieldHosts:
			implied = append(implied, Setting{Key: KeyAllowedDomains, Value: strings.TrimPrefix(value, "http://"), Origin: s.Origin})
		case field == fieldFile:
			implied = append(implied, Setting{Key: KeyDenyRead, Value: value, Origin: s.Origin})
		case field == fieldCommand && from.Layer != LayerSystem && from.Layer != LayerUser:
			return nil, fmt.Errorf("%s: a secret's command runs outside the sandbox, so only the system's and the user's policy can have one; move %s there", s.Origin, s.Name)
		}
	}
	return append(slices.Clip(settings), implied...), nil
}

// secretSidesteps lists the keys that a secret's setting would get around: it
// sends out a variable or a file that the command could not have had.
func secretSidesteps(s Setting) []Key {
	if field, _ := s.field(); field == fieldFile {
		return []Key{KeyAllowRead}
	}
	return []Key{KeyEnvAllow}
}

// tightensSecret reports whether s is the one field of a secret that grants nothing.
func tightensSecret(s Setting) bool {
	field, _ := s.field()
	return s.Key == KeySecrets && field == fieldExclusive
}

// addSecretEntry lets hosts add up, and the last source win.
func (p *Profile) addSecretEntry(e entry) {
	s := e.Setting
	if !e.from.Trusted && !tightensSecret(s) {
		return // it repeats an earlier layer, whose source a later one may have replaced
	}
	i := slices.IndexFunc(p.Secrets, func(known Secret) bool { return known.Name == s.Name })
	if i < 0 {
		i, p.Secrets = len(p.Secrets), append(p.Secrets, Secret{Name: s.Name, Origin: s.Origin})
	}
	secret := &p.Secrets[i]
	switch field, value := s.field(); field {
	case fieldHosts:
		host, _ := parseSecretHost(value)
		secret.Hosts = appendNew(secret.Hosts, host)
	case fieldFile:
		secret.File, secret.Command, secret.Origin = filepath.Clean(absolute(value, p.Workspace, p.Dirs.Home)), nil, s.Origin
	case fieldCommand:
		secret.File, secret.Origin = "", s.Origin
		secret.Command, _ = parseCommandWords(value)
	case fieldHeaders:
		secret.Headers = appendNew(secret.Headers, strings.ToLower(value))
	case fieldQuery:
		secret.Query = appendNew(secret.Query, value)
	case fieldExclusive:
		secret.Exclusive = secret.Exclusive || value == "true"
	}
}

// checkInspection drops the secrets that cannot be used, and refuses a policy
// under which a command could get around the proxy to a host with request rules.
func (p *Profile) checkInspection(darwin bool) error {
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s Secret) bool { return len(s.Hosts) == 0 }) // an untrusted file's hosts were ignored
	// Any file may write env.deny, so it must not lift what a secret forbids.
	for _, s := range p.Secrets {
		switch {
		case !p.Env.Denies(s.Name):
		case s.Exclusive:
			return fmt.Errorf("env.deny covers the exclusive secret %s (%s), which would open its hosts to other credentials; remove one of them", s.Name, s.Origin)
		default:
			p.cancelled = append(p.cancelled, s.Name)
			p.Notices = append(p.Notices, fmt.Sprintf("the secret %s (%s) is not sent: env.deny covers it", s.Name, s.Origin))
		}
	}
	p.Secrets = slices.DeleteFunc(p.Secrets, func(s Secret) bool { return p.Env.Denies(s.Name) })
	const noProxy = "since network.unrestricted (%s) turns the proxy off; remove one of them, or allow the domain \"*\" instead"
	for _, s := range p.Secrets {
		switch {
		case p.Network.Unrestricted:
			return fmt.Errorf("the secret %s (%s) cannot be brokered, "+noProxy, s.Name, s.Origin, p.Origin(KeyUnrestricted))
		case p.Env.Sets(s.Name):
			return fmt.Errorf("%s is both a secret (%s) and given a value by env.set or --env; remove that value, and export the variable instead", s.Name, s.Origin)
		case darwin && p.MacOS.LocalServers && slices.ContainsFunc(s.Hosts, func(h SecretHost) bool { return h.Cleartext }):
			return fmt.Errorf("the secret %s (%s) cannot go to an http:// host under macos.localServers, since the command could listen there itself; remove one of them", s.Name, s.Origin)
		}
	}
	for _, rules := range p.Network.Requests {
		switch {
		case p.Network.Unrestricted:
			return fmt.Errorf("%s cannot be enforced, "+noProxy, rules, p.Origin(KeyUnrestricted))
		case darwin && p.opensLoopbackTo(rules):
			return fmt.Errorf("%s cannot be enforced on macOS, where allowPorts and macos.localServers open ports without the proxy; remove them, or narrow the rules to a host and port", rules)
		}
	}
	return nil
}

// opensLoopbackTo reports whether Seatbelt would let a command connect straight to
// a host that the rules cover.
func (p *Profile) opensLoopbackTo(rules RequestRules) bool {
	return p.MacOS.LocalServers && rules.cover(Host{Name: "localhost"}, rules.Port) ||
		slices.ContainsFunc(p.Network.AllowPorts, func(s Service) bool { return rules.cover(s.host(), s.Port) })
}

// holdsCancelled reports whether text has in it the variable of a secret that
// env.deny covers. The broker, which hides copies of the others, never sees that one.
func (p *Profile) holdsCancelled(environ []string, text string) bool {
	const shortestSought = 8 // a shorter value would be found by chance
	return slices.ContainsFunc(p.cancelled, func(name string) bool {
		value := strings.TrimSpace(lookupEnv(environ, name))
		return len(value) >= shortestSought && strings.Contains(text, value)
	})
}
