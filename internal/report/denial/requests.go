package denial

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// The kinds of denial that only the proxy reports.
const (
	KindRequest     = sandbox.Kind(netproxy.KindRequest)     // target METHOD URL, without the query
	KindCertificate = sandbox.Kind(netproxy.KindCertificate) // target host:port
)

// RequestFix is what would let a request through: Entries, in each of the allow lists.
type RequestFix struct {
	Entries []string
	Lists   []profile.RequestRules
}

// requestFix returns nil unless only allow lists stand in the request's way.
func requestFix(r record) *RequestFix {
	method, url, _ := strings.Cut(r.Target, " ")
	parts := strings.SplitN(url, "/", 4)
	if len(r.lacking) == 0 || len(parts) < 4 {
		return nil
	}
	path := "/" + parts[3]
	fix := &RequestFix{[]string{method + " " + path}, r.lacking}
	// The command chose the request, and a * in it would allow more than it asked for.
	if strings.Contains(method+path, "*") || method != strings.ToUpper(method) ||
		new(profile.Document).Add(profile.KeyRequests, "example.com allow "+fix.Entries[0], "") != nil {
		return nil
	}
	// What read-only refuses here is the first of a push's two requests.
	if repository, found := strings.CutSuffix(path, "/info/refs"); found && method == "GET" && slices.Contains(r.lacking[0].Allow, profile.ReadOnly) {
		fix.Entries = append(fix.Entries, "POST "+repository+"/git-receive-pack")
	}
	return fix
}

// remedy has no flag. A request must pass every layer, so it takes an edit where the rule is.
func (f *RequestFix) remedy() remedy {
	if f == nil {
		return remedy{}
	}
	entries := `"` + strings.Join(f.Entries, `", "`) + `"`
	var steps []string
	for _, rules := range f.Lists {
		switch {
		case rules.Source.Path == "":
			steps = append(steps, "use "+AllowDomain+" in place of "+rules.Origin)
		case len(rules.Allow) == 1 && rules.Allow[0] == profile.ReadOnly && len(rules.Deny) == 0:
			steps = append(steps, "make the rule at "+rules.Origin+" {allow: [read-only, "+entries+"]}")
		default:
			steps = append(steps, "add "+entries+" to allow at "+rules.Origin)
		}
	}
	return remedy{note: "to allow it, " + strings.Join(steps, ", and ")}
}

var certificateRemedy = remedy{note: "sbx reads the requests to a host with a secret or request rules, and the client must trust the bundle in $SSL_CERT_FILE for that; " +
	"one that pins certificates cannot, and needs the host without either"}
