package profile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/profile/access"
)

func TestListsAddUpAndTheLastScalarWins(t *testing.T) {
	f := newFixture(t)
	layer := func(n int) string {
		return fmt.Sprintf("network: {allowedDomains: [h%d.example]}\nlimits: {timeout: %d}", n, n)
	}
	for n, add := range []func(string){
		func(s string) { f.write(systemPolicy, s) },
		func(s string) { f.write(userPolicy, s) },
		func(s string) { f.write("~/.config/sbx/policy.d/a.yaml", s) },
		f.trusted,
		func(s string) { f.write("one.yaml", s); f.Flags.Policies = []string{"one.yaml"} },
		func(s string) { f.write("two.yaml", s); f.Flags.Policies = append(f.Flags.Policies, "two.yaml") },
		func(string) { f.Flags.AllowDomains, f.Flags.Timeout = []string{"h7.example"}, "7" },
	} {
		add(layer(n + 1))
		if p := f.load(); len(p.Network.Domains) != n+1 || p.Limits.Timeout != time.Duration(n+1)*time.Second {
			t.Errorf("with %d layers: domains %v, timeout %s", n+1, p.Network.Domains, p.Limits.Timeout)
		}
	}
	f.wantAccess("r", "one.yaml", FileName)
}

func TestEveryKeyReachesTheProfile(t *testing.T) {
	f := newFixture(t)
	f.write(userPolicy, everyKey)
	p := f.load()
	got := fmt.Sprintln(p.Presets, p.Network.AllowAddresses, p.Network.AllowPorts, p.Network.Publish, p.Env, p.Limits,
		p.Commands.Default, p.Commands.Mode, p.Commands.Rules[1].Pattern, p.Commands.Rules[1].Action, p.MacOS, p.Checkpoint)
	if want := "[strict] [10.20.0.0/16] [5432 db:5432] [3000] {filtered [NPM_TOKEN] [AWS_*] [CI=1 EMPTY=]} {10m0s 4294967296 512} 1 standard git push 2 {false true true false} true\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if probe := p.Probes[0]; probe.Target != f.path(".env") || probe.ExpectAllow || !p.Probes[1].ExpectAllow || !probe.Trusted {
		t.Errorf("probes: %+v", p.Probes)
	}
}

// widenings each allow more than strictBase does.
var widenings = []string{
	"use: gpu", "use: browser",
	"filesystem: {allowRead: '~'}", "filesystem: {allowWrite: '~'}", "filesystem: {protect: existing}",
	"network: {allowedDomains: a.example}", "network: {allowAddresses: 10.0.0.1}", "network: {allowPorts: 80}",
	"network: {publish: 80}", "network: {allowSockets: /none}", "network: {unrestricted: true}",
	"env: {inherit: all}", "env: {allow: TOKEN}", "env: {set: {LD_PRELOAD: x}}",
	"limits: {timeout: 2m}", "limits: {timeout: 0}", "limits: {memory: 2GiB}", "limits: {processes: 11}",
	"commands: {default: ask}", "commands: {mode: allow-all}", "commands: {allow: ls}", "commands: {ask: sudo}",
	"elevation: {network: true}", "elevation: {unsandboxed: true}", "macos: {localServers: true}", "macos: {trustd: true}", "checkpoint: false",
	"macos: {listParents: true}", "macos: {systemVIPC: true}",
}

const strictBase = "limits: {timeout: 1m, memory: 1GiB, processes: 10}\ncommands: {default: block}\ncheckpoint: true\n"

func TestUntrustedFilesCannotWiden(t *testing.T) {
	for _, file := range []string{FileName, "sub/" + FileName} {
		f := newFixture(t)
		f.write(userPolicy, strictBase)
		f.mkdir("sub")
		f.Dir = f.path("sub")
		base := f.load().Digest()
		for _, policy := range widenings {
			f.write(file, policy)
			if p := f.load(); p.Digest() != base || len(p.Ignored) != 1 || len(p.Notices) != 1 || !strings.Contains(p.Notices[0], p.Ignored[0].String()) {
				t.Errorf("%s in %s: settings %v, notices %q", policy, file, p.Settings, p.Notices)
			}
			f.must(Trust(f.dirs(), f.app, []byte(policy)))
			if widened := f.load().Digest() != base; widened != (file == FileName) {
				t.Errorf("%s in %s, approved: widened is %t", policy, file, widened)
			}
		}
	}
}

func TestUntrustedFileTightens(t *testing.T) {
	f := newFixture(t)
	f.write(FileName, `
use: [strict, read-only]
filesystem: {denyRead: secret}
network: {deniedDomains: a.example}
limits: {timeout: 1m}
commands: {default: block, mode: always-ask, ask: make, block: sudo}
checkpoint: true
probes: [run: make]`)
	p := f.load()
	if len(p.Notices) > 0 || p.Limits.Timeout != time.Minute || p.Commands.Default != Block || len(p.Commands.Rules) != 2 || p.Probes[0].Trusted {
		t.Errorf("%+v", p)
	}
	f.wantAccess("", "secret")
	f.wantAccess("r", "main.go")

	f.write("ci.yaml", "commands: {default: block}")
	f.Flags.Policies = []string{"ci.yaml"}
	if rules := f.load().Commands.Rules; len(rules) != 1 || rules[0].Action != Block {
		t.Errorf("an untrusted ask rule softens a later default of block: %v", rules)
	}
}

func TestLocks(t *testing.T) {
	for _, policy := range widenings {
		key := meaning(t, []byte(policy))[0].Key
		section, _ := key.Split()
		for _, lock := range slices.DeleteFunc([]string{string(key), section}, func(s string) bool { return s == "" }) {
			f := newFixture(t)
			f.write(systemPolicy, strictBase+"locked: "+lock)
			f.write(FileName, policy)
			f.load() // ignored, since it is not trusted
			f.trusted(policy)
			f.refused(".sbx.yaml:1", "would widen "+lock, "system.yaml:4")
		}
	}
}

func TestLocksCannotBeSidestepped(t *testing.T) {
	for _, c := range [][2]string{
		{"network.allowedDomains", "network: {unrestricted: true}"},
		{"network.allowedDomains", "network: {allowPorts: 'a.example:443'}"},
		{"filesystem.allowRead", "filesystem: {allowWrite: '~'}"},
		{"filesystem", "use: gpu"},
		{"env.allow", "env: {inherit: all}"},
		{"env.inherit", "env: {allow: '*'}"},
		{"commands.ask", "commands: {mode: allow-all}"},
	} {
		f := newFixture(t)
		f.write(userPolicy, "locked: "+c[0])
		f.trusted(c[1])
		f.refused("would widen " + c[0])
	}
}

func TestLockedDefaultClosesTheAllowList(t *testing.T) {
	f := newFixture(t)
	f.trusted("commands: {allow: [ls, make]}")
	for _, action := range []string{"ask", "block"} {
		f.write(userPolicy, "locked: commands.default\ncommands: {allow: ls, default: "+action+"}")
		f.refused("make", "would widen commands.default")
	}
	f.write(userPolicy, "locked: commands.default")
	f.load() // everything is allowed already
}

func TestRulesCopiedFromAnAgentOnlyTighten(t *testing.T) {
	f := newFixture(t)
	f.write(systemPolicy, "locked: commands\ncommands: {default: block}")
	f.write(f.dirs().AgentRulesFile("claude"), "commands: {ask: git push}")
	if rules := f.load().Commands.Rules; len(rules) != 1 || !rules[0].OnlyTightens {
		t.Errorf("got %+v", rules)
	}
	f.trusted("commands: {ask: git push}")
	f.refused("would widen commands")
}

func TestLocksLetLaterLayersTighten(t *testing.T) {
	f := newFixture(t)
	f.write(userPolicy, "locked: [network, limits, env]\nnetwork: {allowedDomains: a.example}\nlimits: {timeout: 1m}")
	f.trusted("use: strict\nnetwork: {allowedDomains: A.example., deniedDomains: b.example}\nlimits: {timeout: 5s}\nenv: {inherit: filtered}")
	f.load()
	f.Flags.AllowDomains = []string{"c.example"}
	f.refused("--allow-domain", "locked")
	f.trusted("locked: network")
	f.refused(".sbx.yaml:1", "only the system's and the user's")
}

func TestPolicyFilesThatCannotBeUsed(t *testing.T) {
	for want, prepare := range map[string]func(*fixture){
		"no such file": func(f *fixture) { f.Flags.Policies = []string{"gone.yaml"} },
		"is empty":     func(f *fixture) { f.touch("p.yaml"); f.Flags.Policies = []string{"p.yaml"} },
		"mark.yaml is empty": func(f *fixture) {
			f.write("mark.yaml", "\xff\xfe\r\x00\n\x00")
			f.Flags.Policies = []string{"mark.yaml"}
		},
		"not a regular file":    func(f *fixture) { f.must(syscall.Mkfifo(f.path(FileName), 0o600)) },
		"which does not exist":  func(f *fixture) { f.link(userPolicy, "gone.yaml") },
		"is not a regular file": func(f *fixture) { f.mkdir(userPolicy) },
		"not a policy file":     func(f *fixture) { f.write("~/hosts.yml", "token: x"); f.link(FileName, "../hosts.yml") },
	} {
		f := newFixture(t)
		prepare(f)
		f.refused(want)
	}
}

func TestNamingTheWorkspaceFileTrustsIt(t *testing.T) {
	f := newFixture(t)
	f.write(FileName, "network: {allowedDomains: a.example}")
	f.Flags.Policies = []string{"./" + FileName}
	if p := f.load(); len(p.Notices) > 0 || !connect(t, p, "a.example:443").Allowed {
		t.Errorf("notices %q, domains %v", p.Notices, p.Network.Domains)
	}
}

func TestTrustFollowsContentAndRepository(t *testing.T) {
	f := newFixture(t)
	const first, second = "use: gpu\n", "use: browser\n"
	f.trusted(first)
	f.trusted(second)
	f.write("~/linked/.git", "gitdir: ../app/.git/worktrees/linked\n")
	f.write(".git/worktrees/linked/gitdir", f.path("~/linked/.git")+"\n")
	f.write("~/impostor/.git", "gitdir: "+f.path(".git/worktrees/linked"))
	f.write("~/forged/.git", "gitdir: own/worktrees/x")
	f.write("~/forged/own/worktrees/x/gitdir", f.path("~/forged/.git"))
	f.write("~/forged/own/worktrees/x/commondir", f.path(".git"))
	f.link("~/alias/.git", f.path(".git"))
	check := func(workspace, content string, want bool) {
		t.Helper()
		if got, err := IsTrusted(f.dirs(), f.path(workspace), []byte(content)); got != want || err != nil {
			t.Errorf("%q in %s: trusted is %t, %v", content, workspace, got, err)
		}
	}
	check(".", first, true)
	check(".", "use: browser\r\n", true)
	check(".", first+"# more\n", false)
	check("~/linked", second, true)
	for _, other := range []string{"~/impostor", "~/forged", "~/alias", "~/elsewhere"} {
		check(other, second, false)
	}
	if count, err := Distrust(f.dirs(), f.path("~/linked")); count != 2 || err != nil {
		t.Errorf("Distrust = %d, %v", count, err)
	}
	check(".", first, false)
}

func TestTrustRecordIsVersioned(t *testing.T) {
	f := newFixture(t)
	f.trusted("use: gpu")
	records, _ := filepath.Glob(f.dirs().State + "/trust/*/*")
	f.write(records[0], `{"version": 2}`)
	f.refused("version 2", "upgrade sbx")
	wantError(t, Trust(f.dirs(), f.app, []byte("use: gpu")), "upgrade sbx")
	f.must(os.Truncate(records[0], 3))
	f.refused("damaged", "sbx trust")
	f.trusted("use: gpu")
	f.load()
}

// TestPrecedenceAcrossLayers deals random rules into the layers, twice.
func TestPrecedenceAcrossLayers(t *testing.T) {
	f := newFixture(t)
	paths := []string{"~", "~/.ssh", "~/.ssh/key", "~/data", "~/data/x", ".", "./src", "./src/x", "./.mcp.json", "./link"}
	f.touch("~/.ssh/key", "~/data/x", "src/x", ".mcp.json")
	f.link("link", "src")
	domains := []string{"*", "*.example", "a.example", "a.example:22", "*.a.example:*", "b.a.example"}
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(keys ...Key) Setting {
		key := keys[random.IntN(len(keys))]
		if key.info().Type == TypeDomain {
			return Setting{Key: key, Value: domains[random.IntN(len(domains))]}
		}
		return Setting{Key: key, Value: paths[random.IntN(len(paths))]}
	}
	verdicts := func(rules []Setting) (allowed []bool, digest string) {
		var layers [3]Document
		for _, i := range random.Perm(len(rules)) {
			layer := &layers[random.IntN(len(layers))]
			layer.Settings = append(layer.Settings, rules[i])
		}
		for i, file := range []string{systemPolicy, userPolicy, "named.yaml"} {
			content, err := layers[i].YAML()
			f.must(err)
			f.write(file, string(content))
		}
		f.Flags.Policies = []string{"named.yaml"}
		p := f.load()
		for _, path := range paths {
			allowed = append(allowed, p.DecidePath(access.Read, path).Allowed, p.DecidePath(access.Write, path).Allowed)
		}
		for _, target := range []string{"a.example:443", "a.example:22", "b.a.example:443", "b.a.example:9", "other.test:80"} {
			allowed = append(allowed, connect(t, p, target).Allowed)
		}
		return allowed, p.Digest()
	}
	for range 150 {
		rules := make([]Setting, random.IntN(8))
		for i := range rules {
			rules[i] = pick(KeyAllowRead, KeyAllowWrite, KeyAllowWrite, KeyDenyRead, KeyDenyWrite, KeyAllowedDomains, KeyAllowedDomains, KeyDeniedDomains)
		}
		before, digest := verdicts(rules)
		if again, sameDigest := verdicts(rules); !slices.Equal(before, again) || digest != sameDigest {
			t.Fatalf("order matters for %v", rules)
		}
		deny := pick(KeyDenyRead, KeyDenyWrite, KeyDeniedDomains)
		after, _ := verdicts(append(rules, deny))
		for i := range after {
			if after[i] && !before[i] {
				t.Fatalf("adding %s widens %v", deny, rules)
			}
		}
	}
}
