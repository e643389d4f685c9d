package agents

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// devServer writes its port and its process's number to files, once it listens.
const devServer = `const fs = require("fs");
const server = require("http").createServer((_, response) => { console.log("served"); response.end("dev server\n"); });
server.listen(0, "127.0.0.1", () => { fs.writeFileSync("pid", String(process.pid)); fs.writeFileSync("port", String(server.address().port)); });`

const (
	askServer  = `until [ -s port ]; do sleep 0.1; done; curl -sS "localhost:$(cat port)"`
	killServer = `kill "$(cat pid)" && while curl -so /dev/null "localhost:$(cat port)"; do sleep 0.1; done; echo stopped`
)

func awaitNoSession(t *testing.T, a *realagent.Agent) {
	t.Helper()
	harness.Eventually(t, "the session to end with the agent", func() bool { return a.Sbx("sessions").OK().Stdout == "no session is alive\n" })
}

func TestAgentTestsItsOwnDevServer(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Need("curl")
		a.Setup()
		a.Write("server.js", devServer)
		script := []mockmodel.Call{a.Shell("node server.js &"), a.Shell(askServer), a.Shell(killServer + "; rm port; sleep 600 &")}
		if a.Name != realagent.OpenCode {
			script = append(script, a.Background("node server.js"), a.Shell(askServer), a.Shell(killServer))
		}
		// Not Play: Copilot adds a call of its own when a background command ends.
		model := mockmodel.Start(t, script...)
		a.Run(a.CommandFor(model)).OK()
		results := model.Results()
		for i := range script {
			want := []string{"", "dev server", "stopped"}[i%3]
			if i >= len(results) || !strings.Contains(results[i].Text, want) || strings.Contains(results[i].Text, "sbx:") {
				t.Fatalf("call %d: want %q in %+v", i, want, results)
			}
		}
		if runs := strings.Count(a.Sbx("log", "--json", "--agent", string(a.Name)).Stdout, `"event":"run"`); runs < len(script)-1 {
			t.Errorf("only %d calls went through sbx", runs)
		}
		awaitNoSession(t, a)
	})
}

func TestAgentGoesOnWhenItsSessionEnds(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Need("curl")
		a.Setup()
		a.Write("server.js", devServer)
		serve := a.Shell("rm -f port; node server.js >/dev/null 2>&1 & " + askServer)
		var script []mockmodel.Call
		for _, end := range []func(){
			func() { a.Sbx("sessions", "end") },
			func() { a.Write(".sbx.yaml", "filesystem: {denyRead: [README]}\n") },
			func() {
				var listed struct{ Sessions []struct{ Holder int } }
				if json.Unmarshal([]byte(a.Sbx("sessions", "--json").Stdout), &listed) == nil && len(listed.Sessions) == 1 && listed.Sessions[0].Holder > 1 {
					_ = syscall.Kill(listed.Sessions[0].Holder, syscall.SIGKILL) // or the server answers below
				}
			},
		} {
			script = append(script, serve, mockmodel.Call{Later: func([]mockmodel.Result) mockmodel.Call {
				end()
				return a.Shell(`curl -s "localhost:$(cat port)"; echo "curl says $?"`)
			}})
		}
		for pair := range slices.Chunk(a.Play(script...), 2) {
			pair[0].Has("dev server")
			pair[1].Has("curl says 7")
		}
		awaitNoSession(t, a)
	}, realagent.Claude)
}

// Each line must give the model what it gives without sbx.
func TestClaudesShellBehavesAsItsOwn(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.bashrc", "alias hi='echo hello'\ngreet() { echo \"dear $1\"; }\n")
		a.Write("it's a dir/file", "x\n")
		var script []mockmodel.Call
		for _, line := range []string{
			"hi; greet you", `cd "it's a dir" && ls`, "pwd", "grep absent file", "cat file | grep absent", "echo y | diff - file", "[ -e absent ]",
			"git diff --quiet --no-index file /dev/null", "rg -c x", "grep absent file; false", "cd /usr && false", "pwd", "rm absent", `echo "$#"; cd ..`, "pwd",
		} {
			script = append(script, a.Shell(line))
		}
		native := a.Play(script...)
		native[0].Has("hello\ndear you")
		native[2].Has("it's a dir")
		if native[3].Failed || !native[9].Failed {
			t.Fatalf("without sbx: %+v", native)
		}
		compare := func(how string, results []realagent.Result) {
			for i, got := range results {
				if got.Text != native[i].Text || got.Failed != native[i].Failed {
					t.Errorf("%s, %v gives %+v, and without sbx %+v", how, script[i].Input, got.Result, native[i].Result)
				}
			}
			if runs := strings.Count(a.Sbx("log", "--json").Stdout, `"event":"run"`); runs < len(script) {
				t.Errorf("%s, only %d calls went through sbx", how, runs)
			}
			a.Write("~/.local/state/sbx/audit.jsonl", "")
		}
		prefixed := *a
		prefixed.World = a.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + a.Binary)
		compare("under the shell prefix", prefixed.Play(script...))
		a.Setup()
		compare("under the hook", a.Play(script...))
		awaitNoSession(t, a)
	}, realagent.Claude)
}

func TestClaudesSubagentIsConfinedInTheSameSession(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Need("curl")
		a.Setup()
		a.Write("server.js", devServer)
		// The subagent's conversation goes through the script too, after the main one has.
		step := func(main, subagent mockmodel.Call) mockmodel.Call {
			var taken atomic.Bool
			return mockmodel.Call{Later: func([]mockmodel.Result) mockmodel.Call {
				if taken.Swap(true) {
					return subagent
				}
				return main
			}}
		}
		delegate := mockmodel.Call{Tool: "Agent", Input: mockmodel.Input{"description": "a step", "prompt": "go", "run_in_background": false}}
		a.Play(
			step(a.Shell("node server.js &"), a.Shell(askServer+" >answer")),
			step(delegate, a.Shell("echo x >made; echo x >"+a.Outside+"/planted")),
		)
		a.WantFile("answer", "dev server\n")
		a.WantFile("made", "x\n")
		a.WantAbsent(a.Outside + "/planted")
		awaitNoSession(t, a)
	}, realagent.Claude)
}
