package profile

import (
	"slices"
	"strings"
	"testing"
)

const userSecret = "secrets: {TOKEN: {hosts: a.example.com, command: [pass, show, a]}}\n"

func TestSecretsAddUpAcrossLayers(t *testing.T) {
	f := newFixture(t)
	f.touch("token")
	f.write(userPolicy, userSecret)
	f.trusted("secrets: {TOKEN: {hosts: ['*.b.example.com', c.example.com], file: token}}\nnetwork: {deniedDomains: c.example.com}")
	f.Flags.Secrets = []string{"TOKEN@https://D.example.com:8443/"}
	p := f.load()
	if len(p.Secrets) != 1 || p.Secrets[0].File != f.path("token") || p.Secrets[0].Command != nil {
		t.Fatalf("secrets: %+v", p.Secrets)
	}
	for address, want := range map[string]bool{
		"a.example.com": true, "x.b.example.com": true, "d.example.com:8443": true,
		"b.example.com": false, "xb.example.com": false, "a.example.com:22": false, "d.example.com": false, "c.example.com": false,
	} {
		host, port, _ := ParseTarget(address)
		if allowed := p.DecideConnect(host, port).Allowed; allowed != want || allowed && !p.Inspects(host, port) || p.Secrets[0].MaySend(host, port, false) {
			t.Errorf("%s: allowed is %v", address, allowed)
		}
	}
	f.wantAccess("", "token")
	f.Flags.Env = []string{"TOKEN"}
	if kept, _ := f.load().FilterEnv([]string{"TOKEN=real"}); len(kept) > 0 {
		t.Errorf("the filter let through %q", kept)
	}
}

func TestUntrustedFileOnlyTightensASecret(t *testing.T) {
	f := newFixture(t)
	f.write(systemPolicy, "secrets: {TOKEN: {hosts: a.example.com, file: /old}}")
	f.write(userPolicy, userSecret+"network: {allowedDomains: b.example.com}")
	f.write(FileName, "secrets: {TOKEN: {hosts: [b.example.com, c.example.com], file: /old, headers: Referer, query: q, exclusive: true}, OTHER: {hosts: a.example.com}}")
	p := f.load()
	if s := p.Secrets[0]; len(p.Secrets) != 1 || len(s.Hosts) != 1 || s.File != "" || len(s.Headers)+len(s.Query) > 0 || !s.Exclusive ||
		p.DecideConnect(Host{Name: "c.example.com"}, 443).Allowed {
		t.Errorf("secrets: %+v", p.Secrets)
	}
}

func TestOnlyTheUserNamesASecretsCommand(t *testing.T) {
	f := newFixture(t)
	f.trusted(userSecret)
	f.refused(".sbx.yaml:1", "only the system's and the user's")
	f.Flags.Policies = []string{FileName}
	f.refused("only the system's and the user's")
}

func TestLocksBindSecrets(t *testing.T) {
	for lock, policy := range map[string]string{
		"secrets":                "secrets: {OTHER: {hosts: a.example.com}}",
		"env.allow":              "secrets: {OTHER: {hosts: a.example.com}}",
		"network.allowedDomains": "secrets: {TOKEN: {hosts: b.example.com}}",
		"filesystem.allowRead":   "secrets: {TOKEN: {hosts: a.example.com, file: ~/.ssh/id_rsa}}",
	} {
		f := newFixture(t)
		f.write(userPolicy, userSecret+"locked: "+lock)
		f.Flags.Secrets = []string{"TOKEN@a.example.com"}
		f.load()
		f.trusted(policy)
		f.refused("would widen " + lock)
	}
	f := newFixture(t)
	f.write(userPolicy, "locked: network")
	f.Flags.ReadOnlyDomains = []string{"a.example.com"}
	f.refused("--read-only-domain", "would widen")
}

func TestSecretsThatCannotWork(t *testing.T) {
	f := newFixture(t)
	f.Flags.Secrets = []string{"TOKEN@a.example.com"}
	f.trusted("network: {unrestricted: true}")
	f.refused("cannot be brokered")
	f.trusted("env: {set: {TOKEN: x}}")
	f.refused("both a secret")
	f.trusted("env: {deny: '*TOKEN'}")
	if p := f.load(); len(p.Secrets) > 0 || !slices.ContainsFunc(p.Notices, func(n string) bool { return strings.Contains(n, "env.deny") }) {
		t.Errorf("secrets %v, notices %q", p.Secrets, p.Notices)
	}
}

func TestDenyingASecretsVariableLiftsNothing(t *testing.T) {
	f := newFixture(t)
	f.write(userPolicy, "secrets: {PLAIN: {hosts: a.example.com}}\nfilesystem: {maskNames: .env}")
	f.write(".env", "PLAIN=hunter2\n")
	f.write(FileName, "env: {deny: PLAIN}")
	p := f.load()
	if got := p.MaskedTexts(nil)[f.path(".env")]; got != "PLAIN=sbx-masked-PLAIN\n" {
		t.Errorf("the masked file is %q", got)
	}
	if kept, _ := p.FilterEnv([]string{"PLAIN=plain words", "ALIAS=x:plain words", "OTHER=x"}); !slices.Equal(kept, []string{"OTHER=x"}) {
		t.Errorf("the filter let through %q", kept)
	}
	f.write(userPolicy, "secrets: {PLAIN: {hosts: a.example.com, exclusive: true}}")
	f.refused("env.deny covers the exclusive secret PLAIN")
}

func TestBadSecretsAreNotQuoted(t *testing.T) {
	const value = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
	check := func(err error, want string) {
		t.Helper()
		if wantError(t, err, want); strings.Contains(err.Error(), value) {
			t.Errorf("%q quotes the value", err)
		}
	}
	for flag, want := range map[string]string{
		"TOKEN": "NAME@HOST", value: "NAME@HOST", value + "@a.example.com": "never the value", "TOKEN=" + value + "@a.example.com": "never the value",
		"TOKEN@": "empty", "@a.example.com": "named by its variable", "TOKEN@*": "anyone can own", "TOKEN@*.com": "anyone can own", "PATH@a.example.com": "true value",
		"TOKEN@http://localhost:*": "name the service's port", "TOKEN@http://a.example.com": "only over https", "TOKEN@" + value + "@a.example.com": "user name", "TOKEN@a.example.com,b.example.com": "one name",
	} {
		_, err := Flags{Secrets: []string{flag}}.settings()
		check(err, want)
	}
	for row, want := range map[string]string{
		value: "needs its hosts", "": "needs its hosts", "{hosts: []}": "needs its hosts", "{file: f}": "needs its hosts", "{hosts: a.test, value: " + value + "}": "unknown key",
		"{hosts: a.test, command: pass show a}": "no shell", "{hosts: a.test, command: []}": "no shell", "{hosts: a.test, file: [a, b]}": "one value",
		"{hosts: a.test, file: f, command: [c]}": "keep one", "{hosts: a.test, headers: 'X: " + value + "'}": "bare name",
	} {
		_, err := Parse("p.yaml", []byte("secrets:\n  TOKEN: "+row))
		check(err, want)
	}
}

func TestTablesAreWrittenAsTheyAreRead(t *testing.T) {
	var document Document
	for key, entries := range map[Key][]string{
		KeyRequests: {"a.example.com read-only", "a.example.com allow POST /x", "*.example.com deny * /**"},
		KeySecrets:  {"A@a.example.com", "A@http://localhost:8080", "A file ~/a b", "B@b.example.com", `B command ["pass","a b"]`, "B exclusive true"},
	} {
		for _, entry := range entries {
			if err := document.Add(key, entry, "a comment"); err != nil || document.Settings[len(document.Settings)-1].Text() != entry {
				t.Fatalf("%s: %v in %v", entry, err, document.Settings)
			}
		}
	}
	content, err := document.YAML()
	if err != nil {
		t.Fatal(err)
	}
	read := meaning(t, content)
	for _, s := range document.Settings {
		if s.Comment = ""; !slices.Contains(read, s) || len(read) != len(document.Settings) {
			t.Errorf("%s was lost in:\n%s", s, content)
		}
	}
}
