package denial

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// newProfile loads the defaults for ~/project in a scratch home with these files.
func newProfile(t *testing.T, flags profile.Flags, files ...string) *profile.Profile {
	t.Helper()
	home := resolve(t.TempDir(), true)
	for _, name := range append(files, "project/README") {
		write(t, filepath.Join(home, name), "")
	}
	p, err := profile.Load(profile.Options{
		Flags: flags, Dir: filepath.Join(home, "project"), Environ: []string{"HOME=" + home}, SystemPolicy: filepath.Join(home, "none"),
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func explainOne(p *profile.Profile, d sandbox.Denial, failed bool) []Entry {
	d.Target = strings.Replace(d.Target, "~", p.Dirs.Home, 1)
	var c Collector
	c.Add(d)
	entries, _ := c.Explain(p, failed)
	return entries
}

func reading(path string) sandbox.Denial { return sandbox.Denial{Kind: sandbox.KindRead, Target: path} }
func writing(path string) sandbox.Denial {
	return sandbox.Denial{Kind: sandbox.KindWrite, Target: path}
}

func TestFixes(t *testing.T) {
	p := newProfile(t, profile.Flags{DenyRead: []string{"private"}, AllowWrite: []string{"~/later"}},
		"notes.txt", "my notes", "data/old", ".ssh/config", "data/server.pem", "data/api-token.txt", ".bashrc",
		".claude/settings.json", ".codex/history", ".local/bin/old", "dotfiles/vimrc",
		"project/private", "project/.vscode/tasks.json", "run/app.sock", "run/docker.sock", "ssh-abc/agent.1")
	if err := os.Symlink(p.Dirs.Home+"/.ssh/config", p.Workspace+"/innocent"); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("dotfiles/vimrc", p.Dirs.Home+"/.vimrc"); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		denial    sandbox.Denial
		fix, note string
	}{
		{reading("~/notes.txt"), "--allow-read ~/notes.txt", ""},
		{reading("~/my notes"), "--allow-read ~/'my notes'", ""},
		{writing("~/data/old"), "--allow-write ~/data/old", ""},
		{writing("~/data/new"), "--allow-write ~/data", ""},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/data/old", Entry: true}, "--allow-write ~/data", ""},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/.tool", Directory: true}, "--allow-write ~/.tool/", ""},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/notes.txt", Entry: true}, "", "all of ~"},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/later", Directory: true}, "--allow-write ~/later/", "was skipped"},
		{writing("~/new"), "--allow-write ~/new", "create it first"},
		{reading("~"), "", "whole directory"},
		{writing("~/.bashrc"), "--allow-write ~/.bashrc", "outside the sandbox"},
		{writing("~/.claude/settings.json"), "--allow-write ~/.claude/settings.json", "runs outside the sandbox"},
		{reading("~/.claude/settings.json"), "--allow-read ~/.claude/settings.json", ""},
		{writing("~/.codex/config.toml"), "--allow-write ~/.codex/config.toml", "runs outside the sandbox; create it first"},
		{writing("~/.codex/log"), "--allow-write ~/.codex", ""},
		{writing("~/.local/bin/new"), "--allow-write ~/.local/bin", "runs outside the sandbox"},
		{writing("~/.vimrc"), "--allow-write ~/dotfiles/vimrc", "runs outside the sandbox"},
		{writing("~/project/.vscode/tasks.json"), "--allow-write ~/project/.vscode/tasks.json", "outside the sandbox"},
		{reading("~/project/private"), "", "written deny"},
		{reading("~/.ssh/config"), "", "credentials"},
		{writing("~/.ssh/authorized_keys"), "", "credentials"},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/.aws", Directory: true}, "", "credentials"},
		{reading("~/project/innocent"), "", "credentials"},
		{reading("~/data/server.pem"), "", "credentials"},
		{reading("~/data/api-token.txt"), "", "credentials"},
		{writing("~/.config/sbx/policy.yaml"), "", "sbx suggests no grant"},
		{sandbox.Denial{Kind: sandbox.KindSocket, Target: "~/run/app.sock"}, "--allow-socket ~/run/app.sock", ""},
		{sandbox.Denial{Kind: sandbox.KindSocket, Target: "~/run/docker.sock"}, "", "full access"},
		{sandbox.Denial{Kind: sandbox.KindSocket, Target: "~/ssh-abc/agent.1"}, "", "your keys"},
		{sandbox.Denial{Kind: sandbox.KindSocket, Target: "@abstract"}, "", "with a path"},
		{sandbox.Denial{Kind: sandbox.KindConnect, Target: "[::1]:5432", Direct: true}, "--allow-port 5432", ""},
		{sandbox.Denial{Kind: sandbox.KindConnect, Target: "192.0.2.1:443", Direct: true}, "--allow-port 192.0.2.1:443", "around the proxy"},
		{sandbox.Denial{Kind: sandbox.KindConnect, Target: "127.0.0.53:53", Direct: true}, "", "no DNS"},
	} {
		entries := explainOne(p, test.denial, true)
		if len(entries) != 1 {
			t.Errorf("%+v gave %+v", test.denial, entries)
			continue
		}
		got := entries[0]
		if got.Fix != test.fix || !strings.Contains(got.Note, test.note) || (got.Note == "") != (test.note == "") {
			t.Errorf("%+v: fix %q, note %q; want %q, %q", test.denial, got.Fix, got.Note, test.fix, test.note)
		}
		if automatic := got.Grant != (Grant{}); automatic != (test.note == "") {
			t.Errorf("%+v: grant %+v with note %q", test.denial, got.Grant, got.Note)
		}
	}
}

func TestProxyFixes(t *testing.T) {
	for fix, want := range map[profile.Grant]string{
		{Key: profile.KeyAllowedDomains, Value: "example.com:22"}:  "example.com:22",
		{Key: profile.KeyAllowedDomains, Value: "[2001:db8::1]"}:   "[2001:db8::1]",
		{Key: profile.KeyAllowAddresses, Value: "10.0.0.1"}:        "10.0.0.1",
		{Key: profile.KeyAllowedDomains, Value: "169.254.169.254"}: "",
		{Key: profile.KeyAllowAddresses, Value: "169.254.0.1"}:     "",
		{}: "",
	} {
		if got := proxyRemedy(fix).grant.Value; got != want {
			t.Errorf("%q gave %q, want %q", fix, got, want)
		}
	}
}

func TestNoise(t *testing.T) {
	p := newProfile(t, profile.Flags{}, ".bashrc", "notes.txt", "lib/__pycache__/old")
	probe := reading("~/notes.txt")
	probe.Incidental = true
	for _, test := range []struct {
		denial               sandbox.Denial
		onSuccess, onFailure int
	}{
		{reading("~/absent"), 0, 0},
		{writing("~/lib/__pycache__/x.pyc"), 0, 0},
		{sandbox.Denial{Kind: sandbox.KindWrite, Target: "~/lib", Directory: true}, 0, 0},
		{sandbox.Denial{Kind: sandbox.KindSocket, Target: "/var/run/nscd/socket"}, 0, 0},
		{reading("~/.bashrc"), 0, 1},
		{writing("~/.bash_history"), 0, 1},
		{writing("/usr/share/dotnet/metadata/probe.tmp"), 0, 1},
		{reading("~"), 0, 1},
		{probe, 0, 1},
		{reading("~/notes.txt"), 1, 1},
		{writing("~/.bashrc"), 1, 1},
	} {
		if ok, failed := explainOne(p, test.denial, false), explainOne(p, test.denial, true); len(ok) != test.onSuccess || len(failed) != test.onFailure {
			t.Errorf("%+v: %d entries on success and %d on failure", test.denial, len(ok), len(failed))
		}
	}
}

func TestSpellingsOfAPathAreOneEntry(t *testing.T) {
	p := newProfile(t, profile.Flags{}, "notes.txt")
	if err := os.Symlink("../notes.txt", p.Workspace+"/link"); err != nil {
		t.Fatal(err)
	}
	var c Collector
	for _, path := range []string{p.Workspace + "/link", p.Dirs.Home + "/notes.txt", p.Dirs.Home + "/notes.txt"} {
		c.Add(reading(path))
	}
	entries, _ := c.Explain(p, false)
	if lines := Summary(entries, 0, p.Dirs.Home); len(lines) != 1 || !strings.HasPrefix(lines[0], "denied read ~/notes.txt (3 times) [") {
		t.Errorf("summary: %q", lines)
	}
}

func TestAMillionDenials(t *testing.T) {
	p := newProfile(t, profile.Flags{}, "out/old")
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	var c Collector
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 250_000 {
				c.Add(writing(fmt.Sprint(p.Dirs.Home, "/out/", writer, "-", i)))
			}
		})
	}
	writers.Wait()
	c.AddRefusal(netproxy.Denial{Target: "example.com:443", Rule: "no rule", Grant: profile.Grant{Key: profile.KeyAllowedDomains, Value: "example.com"}})
	if grown := heap() - before; grown > 4<<20 {
		t.Errorf("the collector holds %d bytes", grown)
	}
	entries, omitted := c.Explain(p, false)
	if len(entries)+omitted != 1_000_001 {
		t.Errorf("%d entries and %d omitted", len(entries), omitted)
	}
	if lines := Summary(entries, omitted, p.Dirs.Home); len(lines) != 3 || !strings.HasSuffix(lines[1], "--allow-domain example.com") {
		t.Errorf("summary: %q", lines)
	}
}

func TestSummaryIsShort(t *testing.T) {
	var entries []Entry
	for i := range 50 {
		entries = append(entries, Entry{Kind: sandbox.KindConnect, Target: fmt.Sprint(i), Fix: fmt.Sprint(i)})
	}
	if lines := Summary(entries, 5, ""); len(lines) != maxLines+1 || !strings.HasPrefix(lines[maxLines], "and 45 more") {
		t.Errorf("summary: %q", lines)
	}
}

func TestLikelyNeeded(t *testing.T) {
	p := newProfile(t, profile.Flags{})
	write(t, p.Workspace+"/deploy.sh", `curl -H "$DEPLOY_KEY"`)
	write(t, p.Workspace+"/.npmrc", "_authToken=${REGISTRY_TOKEN}")
	write(t, p.Dirs.Home+"/hidden.sh", "$DEPLOY_KEY")
	withheld := []string{"DEPLOY_KEY", "GITHUB_TOKEN", "NPM_TOKEN", "REGISTRY_TOKEN"}
	for line, want := range map[string][]string{
		"false":                 nil,
		"echo $DEPLOY_KEY_NAME": nil,
		"sh ../hidden.sh":       nil,
		"echo ${DEPLOY_KEY:?}":  {"DEPLOY_KEY"},
		"./deploy.sh":           {"DEPLOY_KEY"},
		"/usr/bin/gh pr list":   {"GITHUB_TOKEN"},
		"true && npm ci":        {"NPM_TOKEN", "REGISTRY_TOKEN"},
	} {
		var got []string
		for _, variable := range LikelyNeeded(p, withheld, []string{line}, Evidence{Dir: p.Workspace}, nil) {
			got = append(got, variable.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: %q, want %q", line, got, want)
		}
	}
}

func TestHiddenInterpreter(t *testing.T) {
	p := newProfile(t, profile.Flags{}, "lang/bin/lang")
	write(t, p.Workspace+"/bin/tool", "#! "+p.Dirs.Home+"/lang/bin/lang -x\n")
	var c Collector
	c.AddHiddenProgram(p, "tool", "/nowhere:bin", p.Workspace)
	if entries, _ := c.Explain(p, true); len(entries) != 1 || entries[0].Fix != "--allow-read ~/lang/bin/lang" {
		t.Errorf("entries: %+v", entries)
	}
}
