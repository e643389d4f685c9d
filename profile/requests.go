package profile

import (
	"fmt"
	"slices"
	"strings"
)

// ReadOnly is the entry of a host's allow list that stands for every request that only reads.
const ReadOnly = "read-only"

// RequestRules are what one layer says about the requests to one entry of
// network.requests. An entry without a port covers every port.
type RequestRules struct {
	Domain
	// Allow and Deny hold "METHOD /path", and Allow may hold [ReadOnly]. They are
	// for display: [Profile.DecideRequest] applies them.
	Allow, Deny []string
	Origin      string
	// Source is the file that holds the rules. Its Path is empty for flags.
	Source Source

	allow, deny []requestPattern
}

// String names the rules as reports do.
func (r RequestRules) String() string { return r.describe("") }

func (r RequestRules) describe(detail string) string {
	return "requests " + r.Domain.String() + detail + " (" + r.Origin + ")"
}

func (r RequestRules) cover(host Host, port uint16) bool {
	return slices.ContainsFunc(host.Spellings(), func(h Host) bool { return DomainRule{Domain: r.Domain}.covers(h, port) })
}

// Request is an HTTP request as the rules see it.
type Request struct {
	Host   Host
	Port   uint16
	Method string
	// Path and Query are percent-encoded, exactly as the server will get them.
	Path, Query string
	Header      map[string][]string
	// Upgrade is the protocol that the client asks to switch to, if any.
	Upgrade string
	// Body is nil for a request without one. It returns the whole body, or false
	// if that is longer than limit. Only the rule for Git LFS calls it.
	Body func(limit int) ([]byte, bool)
}

// RequestVerdict is a decision about a request. The zero value denies.
type RequestVerdict struct {
	Allowed bool
	// Rule names the deciding rule and its origin. It is empty for a host without rules.
	Rule string
	// Lacking are the allow lists that have no entry for the request, if nothing
	// else stands in its way.
	Lacking []RequestRules
}

// HasRequestRules reports whether network.requests covers a destination.
func (p *Profile) HasRequestRules(host Host, port uint16) bool {
	return slices.ContainsFunc(p.Network.Requests, func(r RequestRules) bool { return r.cover(host, port) })
}

// DecideRequest applies every layer's rules for the request's host. The rules
// only narrow: the host must pass [Profile.DecideConnect] too.
func (p *Profile) DecideRequest(request Request) RequestVerdict {
	if !p.HasRequestRules(request.Host, request.Port) {
		return RequestVerdict{Allowed: true}
	}
	path, err := readPath(request.Path)
	if err == nil {
		err = request.checkPlain()
	}
	var verdict RequestVerdict
	var passed []string
	for _, rules := range p.Network.Requests {
		if !rules.cover(request.Host, request.Port) {
			continue
		}
		if err != nil {
			return RequestVerdict{Rule: fmt.Sprintf("%s: %v", rules, err)}
		}
		if i := slices.IndexFunc(rules.deny, func(d requestPattern) bool { return d.mayMatch(request.Method, path) }); i >= 0 {
			return RequestVerdict{Rule: rules.describe(": deny " + rules.deny[i].text)}
		}
		if reason, allowed := rules.allows(request, path); allowed {
			passed = append(passed, rules.describe(": "+reason))
		} else if verdict.Lacking = append(verdict.Lacking, rules); verdict.Rule == "" {
			verdict.Rule = rules.describe(": " + reason)
		}
	}
	if len(verdict.Lacking) == 0 {
		return RequestVerdict{Allowed: true, Rule: strings.Join(passed, "; ")}
	}
	return verdict
}

func (r RequestRules) allows(request Request, path pathReadings) (reason string, allowed bool) {
	if len(r.Allow) == 0 {
		return "no deny matches", true
	}
	if i := slices.IndexFunc(r.allow, func(a requestPattern) bool { return a.surelyMatches(request.Method, path) }); i >= 0 {
		return "allow " + r.allow[i].text, true
	}
	if slices.Contains(r.Allow, ReadOnly) {
		return ReadOnly, request.onlyReads(path)
	}
	return "not in allow", false
}

// overrideHeaders make common servers act on another method or path than the request's own.
var overrideHeaders = []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}

// checkPlain refuses a request that may mean something other than its method and path say.
func (r Request) checkPlain() error {
	for name := range r.Header {
		// CGI and its heirs read _ in a name as -.
		if name = strings.ReplaceAll(strings.ToLower(name), "_", "-"); slices.Contains(overrideHeaders, name) {
			return fmt.Errorf("the header %s would override what the rules judge", name)
		}
	}
	for name := range queryParameters(r.Query) {
		// PHP reads a dot in a name as _.
		if name, _, _ = strings.Cut(name, "["); name == "_method" || name == ".method" {
			return fmt.Errorf("the parameter %s would override what the rules judge", name)
		}
	}
	if r.Upgrade != "" && !strings.EqualFold(r.Upgrade, "websocket") {
		return fmt.Errorf("after an upgrade to %.40q the rules would see no request", r.Upgrade)
	}
	return nil
}

func normalizeRequestRule(host, field, rule string) (string, string, error) {
	domain, err := ParseDomain(strings.TrimSpace(host))
	if err != nil {
		return host, rule, err
	}
	if field == fieldAllow && strings.EqualFold(strings.TrimSpace(rule), ReadOnly) {
		return domain.String(), ReadOnly, nil
	}
	pattern, err := parseRequestPattern(rule)
	return domain.String(), pattern.text, err
}

// addRequestEntry keeps each layer's rules apart, since a request must pass them all.
func (p *Profile) addRequestEntry(e entry) {
	domain, _ := ParseDomain(e.Name)
	i := slices.IndexFunc(p.Network.Requests, func(r RequestRules) bool { return r.Domain == domain && r.Source == e.from.Source })
	if i < 0 {
		i, p.Network.Requests = len(p.Network.Requests), append(p.Network.Requests, RequestRules{Domain: domain, Origin: e.Origin, Source: e.from.Source})
	}
	rules := &p.Network.Requests[i]
	field, value := e.field()
	pattern, _ := parseRequestPattern(value)
	switch {
	case field == fieldDeny:
		rules.Deny, rules.deny = append(rules.Deny, value), append(rules.deny, pattern)
	case value == ReadOnly:
		rules.Allow = append(rules.Allow, value)
	default:
		rules.Allow, rules.allow = append(rules.Allow, value), append(rules.allow, pattern)
	}
}
