package policyimport

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/formats/jsonc"
	"github.com/sbx-run/sbx/internal/tools/policyview"
	"github.com/sbx-run/sbx/profile"
)

// scratch makes a home with the project ~/app, and returns options for a file there.
func scratch(t testing.TB, name string) Options {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"app/src/main.go", "app/a.pem", "app/.env.local", "app/.git/hooks/x", "data/x", "data/sub/x", "out/x", ".claude/own/x", "notes"} {
		put(t, filepath.Join(home, file), "")
	}
	return Options{Path: filepath.Join(home, name), GOOS: "linux", Home: home, Workspace: home + "/app"}
}

func put(t testing.TB, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, result Result, options Options) *profile.Profile {
	t.Helper()
	content, err := result.Document.YAML()
	if err != nil {
		t.Fatal(err)
	}
	file := options.Home + "/imported.yaml"
	if err := os.WriteFile(file, content, 0o644); err != nil {
		t.Fatal(err)
	}
	p, err := profile.Load(profile.Options{
		Flags: profile.Flags{Policies: []string{file}}, Dir: options.Workspace,
		Environ: []string{"HOME=" + options.Home}, SystemPolicy: options.Home + "/none",
	})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, content)
	}
	return p
}

// Each case is judged by what the loaded result decides. A line of verdicts
// reads "VERDICT KIND TARGET", or "has KEY: VALUE" for what no question shows.
type importCase struct {
	name, file, goos, content, verdicts string
	format                              Format
	notes                               []string
	// others are further files, by their path from home.
	others map[string]string
}

var cases = []importCase{
	{
		name: "VS Code, older keys", format: VSCode,
		content: `{
			"editor.tabSize": 2, // unrelated
			"chat.agent.allowedNetworkDomains": ["registry.example.com", "*.example.net", "https://me@cdn.example.com/a/b", "x.example.com/path",],
			"chat.agent.sandboxNetwork.deniedDomains": ["*.corp.example.net", "one.example.net:8443"],
			"chat.agent.sandbox.fileSystem.linux": {"allowWrite": [".", "~/out/", ".mcp.json"], "allowRead": ["~/data/sub"], "denyRead": ["~/data"], "denyWrite": ["./src/"]},
			"chat.agent.sandbox.fileSystem.mac": {"allowRead": ["~/notes"]},
			"chat.tools.edits.autoApprove": {"**/*": true},
		} // no newline`,
		verdicts: `allowed connect registry.example.com
			allowed connect example.net
			allowed connect cdn.example.com
			denied connect x.example.com
			denied connect corp.example.net
			denied connect one.example.net
			allowed write ~/out/x
			denied read ~/data/sub/x
			denied read ~/notes
			denied write src/main.go
			denied write .mcp.json
			allowed run make`,
		notes: []string{"x.example.com/path", `:5: chat.agent.sandbox.fileSystem.linux.allowRead: "~/data/sub": not imported: it lies inside`, ".mcp.json", "for mac", "chat.tools.edits.autoApprove"},
	},
	{
		name: "VS Code, newer keys in a workspace file", format: VSCode,
		content: `{"folders": [], "settings": {
			"chat.agent.sandbox.enabled": "off",
			"chat.agent.sandbox.network.allowedDomains": ["a.example.com"],
			"chat.agent.sandbox.network.allowLocalNetwork": true,
			"chat.agent.sandbox.fileSystem.userConfiguredPaths": {"readwritePaths": ["~/out", "~/data"], "readonlyPaths": ["~/data", "src", "~/notes"], "deniedPaths": ["a.pem"]}}}`,
		verdicts: `allowed connect a.example.com
			allowed write ~/out/x
			allowed read ~/data/x
			denied write ~/data/x
			denied write src/main.go
			allowed read ~/notes
			denied read a.pem`,
		notes: []string{"is off", "allowLocalNetwork", "~/data"},
	},
	{
		name: "VS Code on a Mac", format: VSCode, goos: "darwin",
		content:  `{"chat.agent.sandbox.fileSystem.mac": {"allowRead": ["~/data/**", "~/out/*.txt"], "denyRead": ["**/*.pem"]}, "chat.agent.sandbox.fileSystem.linux": {"allowRead": ["~/notes"]}}`,
		verdicts: "allowed read ~/data/sub/x\ndenied read ~/out/x\ndenied read a.pem\ndenied read ~/notes",
		notes:    []string{"~/out/*.txt", "for linux"},
	},
	{
		name: "VS Code never opens the network by a switch", format: VSCode,
		content:  `{"chat.agent.sandbox.allowNetwork": true, "chat.agent.deniedNetworkDomains": ["a.example.com"]}`,
		verdicts: "denied connect b.example.com",
		notes:    []string{"network.unrestricted", "only a deny list"},
	},
	{
		name: "VS Code offline", format: VSCode,
		content:  `{"chat.agent.sandbox.network.allowNetwork": false, "chat.agent.sandbox.network.allowedDomains": ["a.example.com"]}`,
		verdicts: "denied connect a.example.com",
		notes:    []string{"a.example.com", "nothing was carried over"},
	},
	{
		name: "auto-approval", format: VSCode,
		content: `{"chat.tools.terminal.autoApprove": {
			"make": true, "/^GO (test|vet)\\b/i": true, "git": true, "/^git push\\b/": false, "cat": null, "/^\\u0061pt\\b/": true,
			"/^npm (?!publish)/": true, "/x*/": true, "/^ls$/": {"approve": true, "matchCommandLine": true},
			"/^make\\b(?=.*deploy)/": false, "apt": false, "tar": true, "tar": false}}`,
		verdicts: `ask run make deploy
			allowed run go test ./... && git status
			ask run git status; git push
			allowed run echo hello
			ask run cat x
			ask run npm test
			ask run tar xf x
			ask run apt-get update
			ask run python3 x`,
		notes: []string{"(?!publish)", "/x*/", "/^ls$/", "asks more often", "built-in rules"},
	},
	{
		name: "approving everything keeps VS Code's own questions", format: VSCode,
		content:  `{"chat.tools.terminal.autoApprove": {"/.*/": true, "git": false, "curl": true}}`,
		verdicts: "allowed run make\nallowed run curl x\nask run rm x\nask run git-lfs pull",
		notes:    []string{"built-in rules"},
	},
	{
		name: "a question that cannot be translated", format: VSCode,
		content:  `{"chat.tools.terminal.autoApprove": {"make": true, "/^make \\cJ/": false}}`,
		verdicts: "ask run make",
		notes:    []string{`\cJ`, "no approving rule"},
	},
	{
		name: "sandbox-runtime", format: SRT,
		content: `{"network": {"allowedDomains": ["*.example.net", "git.example.com:22", "*"], "deniedDomains": ["*.corp.example.net"], "allowUnixSockets": ["/var/run/docker.sock"], "allowAllUnixSockets": false, "allowLocalBinding": true},
			"filesystem": {"denyRead": ["~", ".env.*", {"path": "[slug]", "literal": true}], "allowRead": [".", "~/data", "/"], "allowWrite": [".", "$CACHE/x"], "denyWrite": ["src/**"]},
			"somethingNew": {"deep": 1}}`,
		verdicts: `allowed connect a.example.net
			denied connect example.net
			allowed connect corp.example.net
			denied connect a.corp.example.net
			allowed connect git.example.com:22
			denied connect other.example.com
			allowed write README
			denied write src/main.go
			denied read .env.local
			denied read [slug]
			allowed read ~/data/x
			denied read ~/notes`,
		notes: []string{`"*"`, "docker.sock", `"~"`, `"/"`, "$CACHE", "somethingNew.deep"},
	},
	{
		name: "sandbox-runtime writes only what it lists", format: SRT,
		content:  `{"filesystem": {"allowWrite": ["src"]}}`,
		verdicts: "allowed write src/main.go\ndenied write README\nallowed read README",
	},
	{
		name: "Claude Code", format: Claude, file: "app/.claude/settings.json",
		content: `{"model": "x", "sandbox": {"enabled": true, "excludedCommands": ["docker"], "network": {"allowedDomains": ["*.example.net"]}, "filesystem": {"allowWrite": ["~/out"]}},
			"permissions": {"allow": ["Bash(git *)", "Read(~/notes)"], "ask": ["Bash(git push:*)"],
			"deny": ["Bash(sudo*)", "Bash(reboot)", "Bash(make && halt *)", "Bash(git * --force *)", "Read(/a.pem)", "Read(.env)", "Edit(./src/**)", "Read(//opt/keys/**)", "WebFetch(domain:bad.example.net)"]}}`,
		verdicts: `allowed run make
			ask run git push origin
			blocked run sudoedit x
			blocked run reboot
			blocked run make && halt -p
			allowed run reboot --help
			blocked run git push --force
			denied read a.pem
			denied read .env
			denied read /opt/keys/x
			denied write src/main.go
			allowed write ~/out/x
			denied read ~/notes
			denied connect bad.example.net
			denied connect example.net`,
		notes: []string{"excludedCommands", "Read(~/notes)", `LOST: settings.json:3: permissions.deny: "Edit(./src/**)"`},
	},
	{
		name: "Claude Code's user settings, with no sandbox", format: Claude, file: ".claude/settings.json",
		content:  `{"sandbox": {"filesystem": {"allowRead": ["own"]}}, "permissions": {"allow": ["Bash(npm test)"]}}`,
		verdicts: "allowed read ~/.claude/own/x\nallowed run npm test\nask run npm test -- x\nask run make",
	},
	{
		name: "fence", format: Fence,
		content: `{"network": {"allowedDomains": ["*"], "allowLocalOutboundPorts": [5432]}, "filesystem": {"allowWrite": ["."], "defaultDenyRead": true},
			"command": {"deny": ["git push", "dd if="], "allow": ["git push origin docs"]}, "ssh": {"allowedHosts": ["x"]}}`,
		verdicts: "allowed connect a.example.com\nallowed connect localhost:5432\nblocked run git push origin docs\nblocked run dd if=x\nblocked run reboot\nallowed run git pull",
		notes:    []string{"direct connections", "defaultDenyRead", "git push origin docs", "ssh.allowedHosts"},
	},
}

func TestImportKeepsTheMeaning(t *testing.T) {
	for _, c := range slices.Concat(cases, toolCases) {
		t.Run(c.name, func(t *testing.T) {
			options := scratch(t, cmp.Or(c.file, "settings.json"))
			options.GOOS = cmp.Or(c.goos, "linux")
			for name, content := range c.others {
				put(t, options.Home+"/"+name, content)
			}
			result, err := Import([]byte(strings.ReplaceAll(c.content, "HOME/", options.Home+"/")), options)
			if err != nil || result.Format != c.format {
				t.Fatalf("format %q, error %v", result.Format, err)
			}
			p := load(t, result, options)
			for line := range strings.Lines(c.verdicts) {
				words := strings.SplitN(strings.TrimSpace(line), " ", 3)
				if words[0] == "has" {
					if !slices.ContainsFunc(p.Settings, func(s profile.Setting) bool { return s.String() == words[1]+" "+words[2] }) {
						t.Errorf("want %q in %v", words, p.Settings)
					}
				} else if answer, err := policyview.Why(p, words[1], words[2]); err != nil || answer.Verdict != words[0] {
					t.Errorf("want %q, got %+v, %v", words, answer, err)
				}
			}
			missing := slices.DeleteFunc(slices.Clone(c.notes), func(want string) bool { return strings.Contains(strings.Join(result.Notes, "\n"), want) })
			if len(missing) > 0 || len(result.Notes) != len(c.notes) {
				t.Errorf("want one note for each of %q, got:\n%s", c.notes, strings.Join(result.Notes, "\n"))
			}
		})
	}
}

func TestElevationSwitches(t *testing.T) {
	options := scratch(t, "settings.json")
	for content, want := range map[string]profile.Elevation{
		`{"chat.agent.sandbox.enabled": "on"}`:                       {},
		`{"chat.agent.sandbox.allowUnsandboxedCommands": true}`:      {Unsandboxed: true},
		`{"chat.agent.sandbox.retryWithAllowNetworkRequests": true}`: {Network: true},
		`{"sandbox": {"allowUnsandboxedCommands": true}}`:            {Unsandboxed: true},
	} {
		result, err := Import([]byte(content), options)
		if err != nil || load(t, result, options).Elevation != want {
			t.Errorf("%s: %v, %v", content, result.Document.Settings, err)
		}
	}
}

func TestUnusableFilesAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"":                             "not valid JSON",
		"{\n\"a\": 1\n\"b\": 2}":       "line 3",
		"[]":                           "braces",
		`name = "package"`:             "--from",
		`{"extends": "./absent.json"}`: "its denies would be lost",
		`{"credentials": {"files": [{"path": "a", "mode": "hide"}]}}`: "deny or mask",
		`{"type": "workspace_other"}`:                                 "one of workspace_readwrite",
		`sandbox_mode = "readonly"`:                                   "one of read-only",
		"default_permissions = 'a'\n[permissions.a]\nextends = 'a'":   "circle",
		"[[rule]]\ndecision = 'never'":                                "ask_user",
		`{"name": "package"}`:                                         "--from",
		"{\"filesystem\": {\n\"denyRead\": [true]}}":                  "s.json:2: filesystem.denyRead: expected",
		`{"chat.agent.sandbox.allowUnsandboxedCommands": "false"}`:    "true or false",
		strings.Repeat("[", jsonc.MaxDepth+1):                         "limit",
		strings.Repeat(" ", MaxFileSize+1):                            "1 MiB",
	} {
		if _, err := Import([]byte(content), Options{Path: "/s.json"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
}

// FuzzImport checks that whatever is imported parses as a policy, and holds
// nothing that the translation did not put there.
func FuzzImport(f *testing.F) {
	for _, c := range slices.Concat(cases, toolCases) {
		f.Add([]byte(c.content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		result, err := Import(content, Options{Path: "/none/s.json", GOOS: "linux", Home: "/none", Workspace: "/none/app"})
		if err != nil {
			return
		}
		written, err := result.Document.YAML()
		if err != nil {
			t.Fatal(err)
		}
		read, err := profile.Parse("imported", written)
		if err != nil || len(read.Settings) != len(result.Document.Settings)+1 {
			t.Fatalf("%v in:\n%s", err, written)
		}
	})
}

func TestOverlapTestAgreesWithComparingEveryPair(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 5))
	word := func() (text string) {
		for range 1 + random.IntN(5) {
			text += string(rune('a' + random.IntN(3)))
		}
		return text
	}
	for range 2000 {
		starts, text := []string{word(), word(), word(), word()}, word()
		want := slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(start, text) || strings.HasPrefix(text, start) })
		if overlapTest(starts)(text) != want {
			t.Fatalf("%q and %q: want %v", starts, text, want)
		}
	}
}
