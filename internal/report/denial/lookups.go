package denial

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// KindLookup is a name that a program looked up in place of using the proxy.
const KindLookup = sandbox.Kind(netproxy.KindLookup)

// inferPorts completes the fixes of look-ups, which do not say what port the program wants.
func (c *Collector) inferPorts(p *profile.Profile, evidence Evidence) {
	const most = 20 // each takes a search of the output
	c.mu.Lock()
	defer c.mu.Unlock()
	f := failure{explainer: newExplainer(p), Evidence: evidence}
	for i, done := 0, 0; i < len(c.records) && done < most; i++ {
		r := &c.records[i]
		if r.Kind != KindLookup || r.proxyGrant.Key == "" {
			continue
		}
		if done++; done == 1 {
			f.output = strings.ToLower(evidence.Printed.Content)
		}
		if port, err := strconv.ParseUint(f.portOf(r.Target), 10, 16); err == nil && port != 0 {
			r.proxyGrant = f.grantFor(profile.Host{Name: r.Target}, uint16(port))
		}
		// The error's own words show that even a name such as "db" was needed.
		r.blamed = strings.Contains(f.unreachableLines(), r.Target)
	}
}

// grantFor takes what is on none of the ports of the web and SSH for a service, which may be on this machine.
func (f failure) grantFor(host profile.Host, port uint16) profile.Grant {
	grant := f.DecideConnect(host, port).Grant
	if grant.Key != "" && (f.Seatbelt || port != 22 && port != 80 && port != 443) {
		return profile.Grant{Key: profile.KeyAllowPorts, Value: host.WithPort(port)}
	}
	return grant
}

// unopenedPort is for a host without a supervisor, where sbx sees no connection to a port
// that it has not opened in advance. The addresses are those that its resolver gives out.
func (f failure) unopenedPort() string {
	if f.SawWrites || f.Seatbelt || f.Network.Unrestricted || !containsAny(f.output, "connection refused", "econnrefused", "failed to connect") {
		return ""
	}
	const line = "without a supervisor, a program that ignores the proxy needs a rule that names its port; "
	if match := regexp.MustCompile(`(?:connect to (?:host )?|server at ")([a-z0-9.-]+)(?:" \([\d.]+\),)? port (\d+)`).FindStringSubmatch(f.output); match != nil {
		host, port, err := profile.ParseHostPort(match[1] + ":" + match[2])
		if err != nil || host.Name == "" || host.Name == "localhost" {
			return ""
		}
		open, verdict := f.OpenPorts(host), f.DecideConnect(host, port)
		seen := f.denied(func(entry Entry) bool { return entry.Target == host.WithPort(port) })
		if len(open) == 0 || slices.Contains(open, port) || seen || !verdict.Allowed && verdict.Grant.Key == "" {
			return ""
		}
		return line + "allow with " + Grant{AllowDomain, host.WithPort(port)}.Shell("")
	}
	if port := firstGroup(`\b127\.(?:12[89]|1[3-9]\d|2\d\d)\.\d+\.\d+:(\d+)`, f.output); port != "" {
		return line + "name the host in " + AllowDomain + " HOST:" + port
	}
	return ""
}
