package execute

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

// Observation is what a run under network.observe reached without a rule.
type Observation struct {
	// Hosts are what would have been denied, each with the flag that allows it.
	Hosts []denial.Entry `json:"hosts"`
	// Omitted counts the connections to hosts that there was no room to keep.
	Omitted int `json:"omitted"`
	// Policy is the text of a policy file that allows just those hosts.
	Policy string `json:"policy"`
}

func (e *execution) warnOfObserving() {
	if e.profile.Network.Observe {
		e.warn("only observing (" + e.profile.Origin(profile.KeyObserve) + "): hosts that no rule names are let through, not refused")
	}
}

func (e *execution) addObserved(host netproxy.Denial) {
	e.observing.Lock()
	defer e.observing.Unlock()
	if e.observed == nil {
		e.observed = new(denial.Collector)
	}
	e.observed.AddRefusal(host)
}

// takeObservation returns what has been observed since it was last called, or nil
// if the run does not observe. A host that another rule then refused is left out.
func (e *execution) takeObservation(denials []denial.Entry) *Observation {
	e.observing.Lock()
	collected := e.observed
	e.observed = nil
	e.observing.Unlock()
	if collected == nil && (!e.profile.Network.Observe || e.run.Nested) {
		return nil
	}
	seen := &Observation{Hosts: []denial.Entry{}}
	if collected != nil {
		seen.Hosts, seen.Omitted = collected.Explain(e.profile, false)
	}
	seen.Hosts = slices.DeleteFunc(seen.Hosts, func(host denial.Entry) bool {
		return e.profile.Network.Observe && slices.ContainsFunc(denials, func(d denial.Entry) bool { return d.Kind == host.Kind && d.Target == host.Target })
	})
	for i := range seen.Hosts {
		seen.Hosts[i].Observed = true
	}
	var policy profile.Builder
	for _, domain := range seen.Domains() {
		_ = policy.Add(profile.KeyAllowedDomains, domain, "") // the profile spelled it
	}
	content, _ := new(policy.Document("")).YAML()
	seen.Policy = string(content)
	return seen
}

// Domains returns the sorted entries of allowedDomains that would allow the hosts.
func (o *Observation) Domains() (domains []string) {
	for _, host := range o.Hosts {
		if host.Grant.Flag == denial.AllowDomain {
			domains = append(domains, host.Grant.Value)
		}
	}
	slices.Sort(domains)
	return slices.Compact(domains)
}

// Lines returns what to say at the end of the run. o may be nil.
func (o *Observation) Lines() []string {
	if o == nil {
		return nil
	}
	domains := o.Domains()
	if len(domains) == 0 {
		return []string{"only observed: the command reached no host that the policy does not name"}
	}
	const shown = 100
	left := max(0, len(domains)-shown)
	domains = domains[:len(domains)-left]
	for i, domain := range domains {
		domains[i] = strconv.Quote(domain)
	}
	lines := []string{
		"only observed: no rule names these hosts; to allow just them, add this to the policy and stop observing",
		"network: {allowedDomains: [" + strings.Join(domains, ", ") + "]}",
	}
	if left > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; --report FILE lists up to 1000", left))
	}
	return lines
}

func (e *execution) observedRecords(seen *Observation) (records []audit.Record) {
	if seen == nil {
		return nil
	}
	record := e.record(audit.Observed)
	for _, host := range seen.Hosts {
		record.Kind, record.Target, record.Rule, record.Count, record.Fix = string(host.Kind), host.Target, host.Rule, host.Count, host.Fix
		records = append(records, record)
	}
	return records
}

// Unnamed returns all that the policy lacks a rule for: the denials, and the observed hosts.
func (r Result) Unnamed() []denial.Entry {
	if r.Observed == nil {
		return r.Denials
	}
	return slices.Concat(r.Denials, r.Observed.Hosts)
}
