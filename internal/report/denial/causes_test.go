package denial

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/profile"
)

// The host has no supervisor here, so the output is all that a cause can go by.
// No output stands for a terminal.
func TestCauses(t *testing.T) {
	p := newProfile(t, profile.Flags{AllowDomains: []string{"npm.example.com"}, DenyDomains: []string{"bad.example.com"}}, ".npmrc")
	files := []toolchain.Credentials{{Program: "npm", Path: p.Dirs.Home + "/.npmrc", Closed: true}}
	for _, test := range []struct{ line, output, want string }{
		{"npm ci", "npm error code E401", "--allow-read ~/.npmrc"},
		{"npm ci", "", "if a registry answered 401"},
		{"npm test", "", ""},
		{"npm ci", "npm error ERESOLVE could not resolve\nnpm error host: x.example.com", ""},
		{"npm test", "error at line 401: author is undefined", ""},
		{"python3 x.py", "FileNotFoundError: [Errno 2]", ""},
		{"psql -p 6543", `could not translate host name "db" to address`, "--allow-port db:6543"},
		{"redis-cli", "Could not connect to Redis at cache:6380: Temporary failure in name resolution", "--allow-port cache:6380"},
		{"node x.js", "Error: getaddrinfo EAI_AGAIN db.example.com", "db.example.com:PORT"},
		{"curl https://bad.example.com", "curl: (6) Could not resolve host: bad.example.com", "written deny"},
		{"curl http://metadata.example.com", "curl: (6) Could not resolve host: metadata.example.com", ""},
		{"node x.js", "Error: connect ECONNREFUSED 127.0.0.1:6379", "--allow-port 6379"},
		{"node x.js", "Error: connect ECONNREFUSED 127.128.9.9:7000", "--allow-domain HOST:7000"},
		{"ssh -p 2222 x", "ssh: connect to host npm.example.com port 2222: Connection refused", "--allow-domain npm.example.com:2222"},
		{"curl x", "curl: (7) Failed to connect to npm.example.com port 443", ""},
		{"sudo true", `sudo: The "no new privileges" flag is set`, "outside the sandbox"},
	} {
		seen := test.output != ""
		evidence := Evidence{
			Calls: []Call{{Words: strings.Fields(test.line)}}, Dir: p.Workspace, Failed: true,
			Printed: transcript.Text{Content: test.output, HasErrors: seen, HasOutput: seen},
		}
		if got := strings.Join(Causes(p, evidence, files, nil), "\n"); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s printing %q: %q, want %q", test.line, test.output, got, test.want)
		}
	}
}

func TestVariableHintsOfferASecretFirst(t *testing.T) {
	for _, variable := range []Variable{{Name: "TOKEN"}, {Name: "TOKEN", Hosts: []string{"api.example.com"}}} {
		hints := strings.Join(VariableHints([]Variable{variable}), "\n")
		if before, _, found := strings.Cut(hints, "allow with --env TOKEN"); !found || !strings.Contains(before, "--secret ") {
			t.Errorf("%+v: %q", variable, hints)
		}
	}
	if hints := VariableHints([]Variable{{Name: "TOKEN", Denied: true}}); len(hints) != 1 || strings.Contains(hints[0], "--") {
		t.Errorf("under env.deny: %q", hints)
	}
}
