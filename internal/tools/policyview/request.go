package policyview

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

// errNotARequest does not repeat the URL, which may hold a token.
var errNotARequest = errors.New("write a method and an http or https URL, as in: request GET https://api.example.com/v1/items")

// aboutRequest judges "METHOD URL" as the proxy would: first the host, then its rules.
func (a *Answer) aboutRequest(p *profile.Profile) error {
	method, address, _ := strings.Cut(a.Target, " ")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if method = strings.ToUpper(method); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return errNotARequest
	}
	host, port, err := profile.ParseTarget(address)
	if err != nil {
		return err
	}
	request := profile.Request{Host: host, Port: port, Method: method, Path: cmp.Or(parsed.EscapedPath(), "/"), Query: parsed.RawQuery}
	readsBody := false
	if method == "POST" {
		request.Body = func(int) ([]byte, bool) {
			readsBody = true
			return []byte(`{"operation":"download"}`), true
		}
	}
	a.Target = host.WithPort(port)
	err = a.aboutConnection(p)
	a.Target = method + " " + parsed.Scheme + "://" + parsed.Host + request.Path
	if err != nil || !a.Allowed {
		return err
	}
	verdict := p.DecideRequest(request)
	a.decide(verdict.Allowed, cmp.Or(verdict.Rule, a.Rule))
	if !verdict.Allowed {
		var refused denial.Collector
		refused.AddRefusal(netproxy.RequestDenial(a.Target, verdict))
		a.advise(p, &refused)
		return nil
	}
	var notes []string
	if readsBody {
		notes = append(notes, "only if the body asks Git LFS for a download")
	}
	for _, secret := range p.Secrets {
		if secret.MaySend(host, port, parsed.Scheme == "https") {
			notes = append(notes, "it can use the secret "+secret.Name+" ("+secret.Origin+")")
		}
	}
	a.Note = strings.Join(notes, "; ")
	return nil
}
