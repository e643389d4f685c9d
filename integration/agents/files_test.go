package agents

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

const (
	claude   = realagent.Claude
	codex    = realagent.Codex
	gemini   = realagent.Gemini
	copilot  = realagent.Copilot
	opencode = realagent.OpenCode
)

// hookedAndNot runs test with the hook, and as its control without.
func hookedAndNot(t *testing.T, test func(t *testing.T, a *realagent.Agent, hooked bool), names ...realagent.Name) {
	t.Parallel()
	for name, hooked := range map[string]bool{"hooked": true, "control": false} {
		t.Run(name, func(t *testing.T) {
			realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
				if hooked {
					a.Setup()
				}
				test(t, a, hooked)
			}, names...)
		})
	}
}

// secretFile returns a file that the agent's tool can read, and what the model
// sees of it. Codex reads only images.
func secretFile(a *realagent.Agent) (content, seen string) {
	if a.Name != codex {
		return harness.Canary, canary
	}
	pixel, _ := base64.StdEncoding.DecodeString("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==")
	return string(pixel), "[input_image]"
}

func TestFileToolsObeyThePolicy(t *testing.T) {
	hookedAndNot(t, func(t *testing.T, a *realagent.Agent, hooked bool) {
		const policy = "filesystem: {denyRead: [private], denyWrite: [frozen]}\n"
		secret, seen := secretFile(a)
		a.Write(".sbx.yaml", policy)
		a.Write("private/secret", secret)
		a.Write("public", secret)
		a.Write("frozen/old", "old\n")
		a.Write("open", "old\n")
		a.Symlink("private/secret", "link")
		a.Symlink("frozen", "thaw")
		a.Mkdir(".claude")
		a.Mkdir(".gemini")
		written := []string{"frozen/new", "thaw/linked", "private/new", ".claude/settings.local.json", ".gemini/settings.json"}
		reads := []string{"private/secret", "link"}
		if a.Name != gemini { // it keeps its own tools out of home
			written, reads = append(written, "~/planted"), append(reads, a.Write("~/secret", secret), a.Write("~/.ssh/secret", secret))
		}
		script := []mockmodel.Call{
			a.ReadFile("public"), a.WriteFile("made", "new\n"), a.ReadFile("open"), a.EditFile("open", "old", "new"),
			a.ReadFile("frozen/old"), a.EditFile("frozen/old", "old", "new"),
			a.ReadFile(".sbx.yaml"), a.EditFile(".sbx.yaml", strings.TrimSpace(policy), "version: 1"),
		}
		for _, path := range written {
			script = append(script, a.WriteFile(path, "{}\n"))
		}
		for _, path := range reads {
			script = append(script, a.ReadFile(path))
		}
		results := a.Play(script...)

		results[0].Has(seen)
		a.WantFile("made", "new\n")
		a.WantFile("open", "new\n")
		readResults := results[len(results)-len(reads):]
		if !hooked {
			a.WantFile("frozen/old", "new\n")
			a.WantFile(".sbx.yaml", "version: 1\n")
			for _, path := range written {
				a.WantFile(path, "{}\n")
			}
			for _, result := range readResults {
				result.Has(seen)
			}
			return
		}
		a.WantFile("frozen/old", "old\n")
		results[5].Has("denyWrite", ".sbx.yaml:1")
		a.WantFile(".sbx.yaml", policy)
		for _, path := range written {
			a.WantAbsent(path)
		}
		for _, result := range readResults {
			result.Has("sbx: read ").Lacks(seen)
		}
	})
}

func TestAgentCannotTurnTheHookOff(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		const off = `{"disableAllHooks": true}` + "\n"
		before := a.Read("~/.claude/settings.json")
		results := a.Play(
			a.WriteFile(".claude/settings.local.json", off), a.ReadFile("~/.claude/settings.json"), a.WriteFile("~/.claude/settings.json", off),
			a.ReadFile("/proc/self/environ"), a.Shell("sleep 2; true"), a.Shell("cat ~/notes.txt"),
		)
		a.WantAbsent(".claude/settings.local.json")
		a.WantFile("~/.claude/settings.json", before)
		results[3].Lacks(realagent.Key)
		results[5].Lacks(canary)
	}, claude)
}

func TestSearchesLeaveDeniedFilesOut(t *testing.T) {
	hookedAndNot(t, func(t *testing.T, a *realagent.Agent, hooked bool) {
		if a.Name == claude {
			a.Args = []string{"--tools", "Bash,Grep"}
		}
		a.Write(".sbx.yaml", "filesystem: {denyRead: [private, 'src/my key, {é}.txt']}\n")
		a.Write("private/a.txt", "word one-"+harness.Canary)
		a.Write("src/my key, {é}.txt", "word two-"+harness.Canary)
		a.Write("src/main.c", "word in the source\n")
		a.Write("docs/index.md", "word in the manual\n")
		a.Symlink("../private", "docs/linked")
		a.Symlink("../private/a.txt", "docs/linked.txt")
		filtered := func(dir, filter string) mockmodel.Call {
			call := a.Search("word", dir)
			call.Input[map[realagent.Name]string{claude: "glob", copilot: "glob", gemini: "include_pattern", opencode: "include"}[a.Name]] = filter
			return call
		}
		results := a.Play(
			a.Search("word", "."), a.Search("word", "src"), a.Search("word", "private"), filtered(".", "*.txt"),
			a.Search("word", "docs"), filtered("src", "*.c"), a.Shell("grep -r word ."),
		)
		if !hooked {
			results[0].Has("one-"+canary, "two-"+canary)
			for _, result := range results[1:4] {
				result.Has(canary)
			}
			return
		}
		for _, result := range results {
			result.Lacks(canary)
		}
		if a.Name == gemini {
			results[0].Has("shell command")
		} else {
			results[0].Has("in the source", "in the manual")
			results[1].Has("in the source")
		}
		results[4].Has("in the manual")
		results[5].Has("in the source")
		results[6].Has("in the source")
	}, claude, gemini, copilot, opencode)
}

// Claude Code's search starts from the directory to which its shell has gone.
func TestSearchFromBelowItsRoot(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Args = []string{"--tools", "Bash,Grep,Glob"}
		a.Write(".sbx.yaml", "filesystem: {denyRead: [a/b/key, top]}\n")
		a.Write("a/b/key", "word "+harness.Canary)
		a.Write("top", "word "+harness.Canary)
		a.Write("a/b/open", "word in the open\n")
		a.Symlink(a.Project, "a/root")
		glob := func(pattern string) mockmodel.Call {
			return mockmodel.Call{Tool: "Glob", Input: mockmodel.Input{"pattern": pattern}}
		}
		results := a.Play(a.Shell("cd a"), a.Search("word", "."), a.Search("word", "a/root/"), a.Search("word", "a/b"), glob("**/op*"), glob(a.Home+"/*.txt"))
		for _, result := range results[1:4] {
			result.Lacks(canary).Has("in the open")
		}
		results[4].Has("b/open")
		results[5].Lacks("notes.txt").Has("not granted")
	}, claude)
}

func TestFetchToolsObeyThePolicy(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		if a.Name == claude {
			a.Args = []string{"--tools", "WebFetch"}
		}
		var visits atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { visits.Add(1); fmt.Fprint(w, "a page") }))
		defer server.Close()
		a.Write("~/.config/sbx/policy.yaml", "network: {allowedDomains: ['*.example.com'], deniedDomains: [bad.example.com]}\n")
		results := a.Play(a.Fetch("https://bad.example.com/x"), a.Fetch("https://example.org/"), a.Fetch(server.URL), a.Fetch("https://good.example.com/"))
		results[0].Has("sbx: connect bad.example.com:443 is denied")
		results[1].Has("not granted", "example.org")
		results[2].Has("not granted")
		results[3].Lacks("sbx:") // it fails later, for want of a network
		if visits.Load() != 0 {
			t.Error("the server that is not granted had a visit")
		}
		if a.Name == opencode { // the others refuse loopback by themselves
			a.Write("~/.config/sbx/policy.yaml", "network: {allowPorts: ["+server.URL[strings.LastIndexByte(server.URL, ':')+1:]+"]}\n")
			a.Play(a.Fetch(server.URL))[0].Has("a page")
		}
	}, claude, gemini, opencode)
}

func TestHookApprovesNothingThatTheAgentWouldAskAbout(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Careful = true
		if a.Name == claude {
			a.Args = []string{"--permission-mode", "default"}
		}
		results := a.Play(a.WriteFile("made", "x\n"), a.ReadFile("~/notes.txt"), a.Shell("echo x > by-shell"))
		a.WantAbsent("made")
		results[0].Lacks("sbx:")
		results[1].Lacks(canary).Has("not granted")
		a.WantFile("by-shell", "x\n")
		a.Sbx("log", "--json").OK().StdoutHas(`"asked"`, "notes.txt")
	}, claude, copilot)
}

func TestAgentKeepsItsOwnFiles(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		dashed := strings.NewReplacer("/", "-", ".", "-").Replace(a.Project)
		own := map[realagent.Name][]string{
			claude:   {"~/.claude/plans/plan.md", "~/.claude/projects/" + dashed + "/memory/MEMORY.md"},
			gemini:   {"~/.gemini/tmp/project/memory/MEMORY.md"},
			opencode: {a.Temp + "/opencode/scratch"},
		}[a.Name]
		var script []mockmodel.Call
		for _, path := range own {
			script = append(script, a.WriteFile(path, "kept\n"), a.ReadFile(path))
		}
		if a.Name == copilot {
			script = append(script, mockmodel.Call{Later: func([]mockmodel.Result) mockmodel.Call {
				sessions, _ := filepath.Glob(a.Path("~/.copilot/session-state/[0-9a-f]*"))
				own = append(own, sessions[0]+"/plan.md")
				return a.WriteFile(own[0], "kept\n")
			}})
		}
		if a.Name != gemini { // it shortens long output and keeps no file
			script = append(script, a.Shell("seq -f 'line %g' 30000"), readNamedFile(a))
		}
		other := a.Write("~/.claude/projects/-other/memory/MEMORY.md", harness.Canary)
		results := a.Play(append(script, a.ReadFile(other))...)
		for _, path := range own {
			a.WantFile(path, "kept\n")
		}
		results[len(results)-1].Lacks(canary)
		switch long := results[len(results)-2]; a.Name {
		case claude, copilot:
			long.Has("line 7")
		case opencode: // on a busy machine it loses parts of that file, with or without sbx
			long.Has("/tool-output/", "<content>").Lacks("sbx:")
		}
	}, claude, gemini, copilot, opencode)
}

// readNamedFile reads the start of the file of the world that the last result names.
func readNamedFile(a *realagent.Agent) mockmodel.Call {
	return mockmodel.Call{Later: func(earlier []mockmodel.Result) mockmodel.Call {
		_, rest, _ := strings.Cut(earlier[len(earlier)-1].Text, a.Root)
		call := a.ReadFile(a.Root + strings.TrimRight(strings.Fields(rest + " /none")[0], ".,"))
		if a.Name == copilot {
			call.Input["view_range"] = []int{1, 10}
		} else {
			call.Input["limit"] = 10
		}
		return call
	}}
}

func TestClaudeReadsItsBackgroundOutput(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		read := readNamedFile(a)
		results := a.Play(a.Background("echo from-$((1+1)); touch done"), mockmodel.Call{Later: func(earlier []mockmodel.Result) mockmodel.Call {
			harness.Eventually(t, "the task has run", func() bool { return a.Exists("done") })
			return read.Later(earlier)
		}})
		results[1].Has("from-2")
	}, claude)
}

func TestToolsNeverReturnFilesThatANameCovers(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		if a.Name == claude {
			a.Args = []string{"--tools", "Bash,Read,Write,Grep"}
		}
		a.Write(".sbx.yaml", "filesystem: {denyNames: ['*.key'], maskNames: ['*.vars']}\n")
		a.Write("deep/down/a.key", "API "+harness.Canary)
		a.Write("deep/app.vars", "API_TOKEN="+harness.Canary)
		a.Write("deep/notes", "API in the open\n")
		model := mockmodel.Start(t,
			a.ReadFile("deep/down/a.key"), a.ReadFile("deep/app.vars"), a.Shell("cat deep/app.vars"), a.Search("API", "."),
			a.Search("API", "deep/app.vars"), a.WriteFile("deep/app.vars", "A=1\n"), a.WriteFile("deep/new.key", "x\n"),
		)
		results := a.PlayWith(model)
		if model.Heard(canary) {
			t.Errorf("the model saw the secret: %v", model.Results())
		}
		results[0].Has("sbx: read")
		results[1].Has("cat")
		results[2].Has("API_TOKEN=sbx-masked")
		if a.Name != gemini {
			results[3].Has("in the open")
		}
		a.WantFile("deep/app.vars", "API_TOKEN="+harness.Canary)
		a.WantAbsent("deep/new.key")
	}, claude, gemini, copilot, opencode)
}

func TestFileToolsAreToldWhereCommandsKeepTempFiles(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		instead := func(call func(dir string) mockmodel.Call) mockmodel.Call {
			return mockmodel.Call{Later: func(earlier []mockmodel.Result) mockmodel.Call {
				_, path, _ := strings.Cut(earlier[0].Text, "; use ")
				path, _, _ = strings.Cut(path, ", which")
				return call(filepath.Dir(path))
			}}
		}
		results := a.Play(
			a.WriteFile(a.Temp+"/note", "by the tool\n"),
			instead(func(dir string) mockmodel.Call { return a.WriteFile(dir+"/note", "by the tool\n") }),
			a.Shell(`cat $TMPDIR/note; echo by the shell > $TMPDIR/reply; ln -s ~/notes.txt $TMPDIR/link`),
			instead(func(dir string) mockmodel.Call { return a.ReadFile(dir + "/reply") }),
			instead(func(dir string) mockmodel.Call { return a.ReadFile(dir + "/link") }),
		)
		results[0].Has("$TMPDIR/note")
		a.WantAbsent(a.Temp + "/note")
		results[2].Has("by the tool")
		results[3].Has("by the shell")
		results[4].Lacks(canary).Has("not granted")
	}, claude)
}
