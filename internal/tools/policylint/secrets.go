package policylint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// signingKeys never travel in a request, so there is nothing for the proxy to swap.
var signingKeys = []string{"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_STORAGE_KEY"}

func (l *linter) uselessSecrets() {
	for _, secret := range l.Secrets {
		if slices.Contains(signingKeys, secret.Name) {
			l.warn("secret", secret.Origin, "%s is part of a request's signature, which a placeholder makes wrong; pass short-lived credentials with env.allow instead", secret.Name)
		}
		for _, host := range secret.Hosts {
			if host.Wildcard && isShared(host.Host.Name) {
				l.warn("secret", secret.Origin, "%s can be sent to %s, where anyone can get a host; name the hosts that need it", secret.Name, host)
			}
		}
	}
	for _, agent := range l.Agents {
		if len(agent.Keys) > 0 && len(agent.Hosts) == 0 {
			l.warn("secret", l.Origin(profile.KeyAgents), "the agent %s has keys but no hosts, so sbx run refuses it; name the hosts that need them", agent.Name)
		}
	}
	for _, s := range l.Settings {
		if s.Key == profile.KeyEnvAllow && slices.ContainsFunc(l.Secrets, func(secret profile.Secret) bool { return secret.Name == s.Value }) {
			l.warn("shadowed", s.Origin, "%s has no effect, since the variable is a secret and the command gets a placeholder; remove one of them", s)
		}
	}
}

func (l *linter) idleRequestRules() {
	for _, rules := range l.Network.Requests {
		if !rules.Wildcard && !l.reaches(rules) {
			l.warn("requests", rules.Origin, "%s has no effect: rules only narrow, and the host is not allowed; add it to allowedDomains", rules)
		}
	}
	for _, service := range l.Network.AllowPorts {
		host, _ := profile.ParseHost(cmp.Or(service.Host, "localhost"))
		named := slices.ContainsFunc(l.Network.Requests, func(r profile.RequestRules) bool { return r.Port == service.Port })
		if !named && l.HasRequestRules(host, service.Port) {
			l.warn("requests", service.Origin, "allowPorts %s carries only HTTP, since request rules cover it; for a database, give those rules a port, as in \"*:443\"", service)
		}
	}
}

// reaches reports whether the policy allows the rules' host on any port that they cover.
func (l *linter) reaches(rules profile.RequestRules) bool {
	ports := []uint16{rules.Port}
	if rules.Port == 0 {
		ports = []uint16{443}
		for _, rule := range l.Network.Domains {
			if rule.Port != 0 && strings.HasSuffix(rules.Host.String(), rule.Host.String()) {
				ports = append(ports, rule.Port)
			}
		}
		for _, service := range l.Network.AllowPorts {
			ports = append(ports, service.Port)
		}
	}
	return slices.ContainsFunc(ports, func(port uint16) bool { return l.DecideConnect(rules.Host, port).Allowed })
}
