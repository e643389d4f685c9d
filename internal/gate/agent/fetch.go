package agent

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// fetch judges the first request for a URL. The hook never learns where the name
// or a redirect leads.
func (j *judge) fetch(typed string) finding {
	scheme, rest, _ := strings.Cut(strings.TrimFunc(typed, isScriptSpace), "://")
	scheme, known := map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}[strings.ToLower(scheme)]
	if !known {
		return finding{denied, "only a URL that starts with https:// or http:// can be fetched"}
	}
	found := j.get(scheme + "://" + rest)
	// Some agents turn http into https.
	if secure := j.get("https://" + rest); secure.standing == denied {
		return stricter(found, secure)
	}
	return found
}

func (j *judge) get(address string) finding {
	host, port, err := profile.ParseTarget(address)
	if err != nil {
		return finding{denied, "cannot tell which host the URL names: " + err.Error()}
	}
	var found finding
	switch verdict := j.policy.DecideTarget(host, port); {
	case verdict.Allowed && verdict.Observed:
		j.observed = append(j.observed, audit.Record{Event: audit.Observed, Kind: "connect", Target: host.WithPort(port), Rule: verdict.Rule, Count: 1, Fix: verdict.Fix})
	case verdict.Allowed:
	case verdict.Fix == "":
		found = j.explain(denied, "connect", host.WithPort(port), verdict.Rule)
	default:
		found = j.explain(notGranted, "connect", host.WithPort(port), verdict.Rule)
	}
	if !j.policy.HasRequestRules(host, port) {
		return found
	}
	// A browser's parser, which the agents use, takes a backslash for a slash.
	parsed, err := url.Parse(strings.ReplaceAll(address, `\`, "/"))
	if err != nil {
		return finding{denied, "cannot tell which path the URL names, and its host has rules for requests"}
	}
	request := profile.Request{Host: host, Port: port, Method: http.MethodGet, Path: "/" + strings.TrimPrefix(parsed.EscapedPath(), "/"), Query: parsed.RawQuery}
	if verdict := j.policy.DecideRequest(request); !verdict.Allowed {
		return finding{denied, fmt.Sprintf("the request to %s is denied: %s", host.WithPort(port), verdict.Rule)}
	}
	return found
}
