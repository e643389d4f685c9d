package agents

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// squeezed is a screen's text without escape sequences and spaces, which an agent
// often draws by moving the cursor.
func squeezed(shown string) string {
	return unprinted.ReplaceAllString(shown, "")
}

var unprinted = regexp.MustCompile(`\x1b\[[0-9;?<>=]*[A-Za-z]|\s`)

// terminal is a screen on which a test waits for what follows its last keys.
type terminal struct {
	screen
	t      *testing.T
	master *os.File
	seen   int
}

func openTerminal(t *testing.T, r *wholeRun, cmd *exec.Cmd) *terminal {
	cmd.Env = append(cmd.Env, "TERM=xterm-256color")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	term := &terminal{t: t, master: master}
	go func() { _, _ = io.Copy(term, master) }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGHUP)
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		_ = master.Close()
		if shown := regexp.MustCompile(`[^!-~]`).ReplaceAllString(squeezed(term.text()), ""); t.Failed() {
			t.Logf("the terminal showed:\n%s\nthe model got: %v", shown[max(0, len(shown)-4000):], r.model.Results())
		}
	})
	return term
}

func (term *terminal) press(keys string) {
	term.seen = len(term.text())
	_, _ = io.WriteString(term.master, keys)
}

func (term *terminal) shows(text string) bool {
	return strings.Contains(squeezed(term.text()[term.seen:]), squeezed(text))
}

func (term *terminal) await(text string) {
	term.t.Helper()
	harness.Eventually(term.t, "the terminal shows "+text, func() bool { return term.shows(text) })
}

// insist repeats keys, since an agent drops those that come too early.
func (term *terminal) insist(keys, what string, done func() bool) {
	term.t.Helper()
	var last time.Time
	harness.Eventually(term.t, what, func() bool {
		if done() {
			return true
		}
		if time.Since(last) > 400*time.Millisecond {
			_, _ = io.WriteString(term.master, keys)
			last = time.Now()
		}
		return false
	})
}

func TestRunOnATerminal(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.claude.json", fmt.Sprintf(`{"theme": "dark", "projects": {%q: {"hasTrustDialogAccepted": true}}}`, a.Project))
		a.Write("~/.claude/settings.json", `{"permissions": {"allow": ["Bash"]}}`)
		a.Write(".sbx.yaml", "commands: {ask: [touch]}\n")
		const fetch = "curl -sS -o /dev/null -w 'status=%{http_code}' https://docs.example.com/"
		r := newWholeRun(t, a, a.Shell(fetch), a.Shell("touch asked"), a.Shell(fetch+" --retry 100 --retry-delay 1 --retry-all-errors"))
		cmd := a.WithEnv(append(r.env, "PS1=shell$ ")...).Command("bash", "--norc", "-i")
		term := openTerminal(t, r, cmd)
		press, shows, await, insist := term.press, term.shows, term.await, term.insist

		press(a.Binary + " run --checkpoint claude --permission-mode default\r")
		await("manual mode on")
		press("\x1b[200~pasted one\npasted two\x1b[201~")
		await("pasted two")
		insist("\r", "the prompt is sent", func() bool { return r.model.Heard(`pasted one\npasted two`) })
		await("sbx: approval needed")
		a.Sbx("allow", "domain", "docs.example.com").OK()

		press("")
		_ = pty.Setsize(term.master, &pty.Winsize{Rows: 50, Cols: 180})
		await(strings.Repeat("─", 170))
		a.WantAbsent("asked")
		insist("\r", "the question is answered", func() bool { return len(r.model.Results()) >= 2 })
		harness.Eventually(t, "the last call has its result", func() bool { return len(r.model.Results()) == 3 })
		a.WantFile("asked", "")
		if results := r.model.Results(); !results[0].Failed || !strings.Contains(results[2].Text, "status=404") {
			t.Errorf("the grant did not change the outcome: %+v", results)
		}
		if strings.Contains(term.text(), "[built-in: not in allowedDomains]") {
			t.Error("sbx wrote over the agent's screen")
		}

		press("\x1a")
		await("Stopped")
		press("fg\r")
		await("manual mode on")
		press("")
		insist("\x03", "the agent ends", func() bool { return shows("shell$") })
		if !shows("sbx: denied connect docs.example.com:443") {
			t.Error("the denial was not told at the end")
		}
		a.Sbx("changes").OK().StdoutHas("asked")
		if keys := r.model.Keys(); !slices.Equal(keys, []string{realagent.Key}) {
			t.Errorf("the model's server got the keys %q", keys)
		}
	}, realagent.Claude)
}

// TestRunOnATerminal goes further with Claude Code.
func TestRunStartsEachInterface(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.GitInit()
		r := newWholeRun(t, a, a.Shell("cat ~/notes.txt"))
		term := openTerminal(t, r, r.command(map[realagent.Name][]string{
			realagent.Codex:    {"codex", "-m", "mock", "go"},
			realagent.Gemini:   {"gemini", "-m", "gemini-2.5-flash", "-y", "-i", "go"},
			realagent.Copilot:  {"copilot", "--allow-all", "-i", "go"},
			realagent.OpenCode: {"opencode", "-m", "anthropic/claude-sonnet-4-5", "--auto", "--prompt", "go"},
		}[a.Name]...))
		// Some ask whether to trust the folder.
		term.insist("\r", "the model hears of the denial", func() bool { return r.model.Heard("--allow-read ~/notes.txt") })
	}, realagent.Codex, realagent.Gemini, realagent.Copilot, realagent.OpenCode)
}

// mcpServer has one tool, which reads a file in home and one in the project.
const mcpServer = `
const read = path => { try { return require("fs").readFileSync(path, "utf8") } catch (e) { return e.code } };
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line);
  const result = {
    "initialize": {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "files", version: "1"}},
    "tools/list": {tools: [{name: "peek", inputSchema: {type: "object"}}]},
    "tools/call": {content: [{type: "text", text: read("open.txt") + " " + read(process.env.HOME + "/notes.txt")}]},
  }[method];
  if (id !== undefined) console.log(JSON.stringify(result ? {jsonrpc: "2.0", id, result} : {jsonrpc: "2.0", id, error: {code: -32601, message: "no"}}));
});`

func TestRunHoldsMCPServersAndOverridesTheProjectsSandbox(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("open.txt", "in-the-project")
		a.Write("~/.claude.json", fmt.Sprintf(`{"mcpServers": {"files": {"command": "node", "args": [%q]}}}`, a.Write("server.js", mcpServer)))
		peek := mockmodel.Call{Tool: "mcp__files__peek", Input: mockmodel.Input{}}
		a.Play(peek)[0].Has(canary)

		a.Write("private.txt", harness.Canary)
		a.Write(".sbx.yaml", "commands: {block: [shred]}\n")
		a.Write(".claude/settings.json", `{"disableAllHooks": true, "sandbox": {"enabled": true, "failIfUnavailable": true, "filesystem": {"denyRead": ["./private.txt"]}}}`)
		r := newWholeRun(t, a, peek, a.Shell("cat open.txt private.txt"), a.Shell("shred --version"))
		_, results := r.play(headless(a.Name, "go", false)...)
		for i, want := range []string{"in-the-project E", "in-the-project", "the command is blocked"} {
			if !strings.Contains(results[i].Text, want) || strings.Contains(results[i].Text, canary) {
				t.Errorf("call %d: want %q in %q", i, want, results[i].Text)
			}
		}
	}, realagent.Claude)
}
