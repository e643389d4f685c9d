package agents

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// modelHosts are those that the mock stands in for. Copilot CLI has a provider of the user's.
var modelHosts = map[realagent.Name]string{
	realagent.Claude: "api.anthropic.com", realagent.Codex: "api.openai.com", realagent.Gemini: "generativelanguage.googleapis.com",
	realagent.Copilot: "models.example.com", realagent.OpenCode: "api.anthropic.com",
}

// gateway is a company proxy that leads every tunnel to the mock model. So an agent
// needs no base URL, and the test sees each host that sbx let it reach.
type gateway struct {
	model *mockmodel.Model
	mu    sync.Mutex
	hosts []string
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	g.hosts = append(g.hosts, r.Host)
	g.mu.Unlock()
	server, err := net.Dial("tcp", strings.TrimPrefix(g.model.URL, "https://"))
	if err != nil {
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(server, buffered); _ = server.Close() }()
	_, _ = io.Copy(client, server)
}

func (g *gateway) reached() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(g.hosts)))
}

// wholeRun is an agent under "sbx run", as a user would start it.
type wholeRun struct {
	*realagent.Agent
	*gateway
	t   *testing.T
	env []string
}

func newWholeRun(t *testing.T, a *realagent.Agent, script ...mockmodel.Call) *wholeRun {
	g := &gateway{model: mockmodel.StartTLS(t, []string{modelHosts[a.Name], "docs.example.com"}, script...)}
	proxy := httptest.NewServer(g)
	t.Cleanup(proxy.Close)
	env := []string{
		"https_proxy=" + proxy.URL, "SSL_CERT_FILE=" + a.Write(filepath.Join(a.Root, "authority.pem"), g.model.Authority),
		a.Name.KeyVariable() + "=" + realagent.Key, "IS_SANDBOX=1",
	}
	if a.Name == realagent.Copilot {
		a.Sbx("allow", "domain", modelHosts[a.Name]).OK()
		env = append(env, "COPILOT_OFFLINE=true", "COPILOT_MODEL=claude-sonnet-4.5", "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_PROVIDER_BASE_URL=https://"+modelHosts[a.Name])
	}
	return &wholeRun{a, g, t, env}
}

// headless returns the arguments for a conversation in which the agent may do anything.
func headless(name realagent.Name, prompt string, resume bool) []string {
	args := map[realagent.Name][]string{
		realagent.Claude:   {"-p", prompt, "--permission-mode", "bypassPermissions"},
		realagent.Codex:    {"exec", "--skip-git-repo-check", "-m", "gpt-5.5", prompt},
		realagent.Gemini:   {"-m", "gemini-2.5-flash", "-y", "-p", prompt},
		realagent.Copilot:  {"-p", prompt, "--allow-all"},
		realagent.OpenCode: {"run", prompt, "-m", "anthropic/claude-sonnet-4-5", "--auto"},
	}[name]
	switch {
	case !resume:
	case name == realagent.Codex:
		args = slices.Insert(args, len(args)-1, "resume", "--last")
	case name == realagent.Gemini:
		args = append(args, "--resume", "latest")
	default:
		args = append(args, "--continue")
	}
	return slices.Concat([]string{string(name)}, args)
}

func (r *wholeRun) command(args ...string) *exec.Cmd {
	return r.WithEnv(r.env...).SbxCommand(append([]string{"run"}, args...)...)
}

// play wants the whole script answered.
func (r *wholeRun) play(args ...string) (harness.Result, []mockmodel.Result) {
	r.t.Helper()
	ended, results := r.Run(r.command(args...)), r.model.Results()
	if ended.Code != 0 || len(results) != r.model.Steps() {
		r.t.Fatalf("%d of %d calls were answered: %+v\n%s", len(results), r.model.Steps(), results, ended)
	}
	return ended, results
}

func (r *wholeRun) wantHeard(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if !r.model.Heard(text) {
			r.t.Errorf("the model never heard %q", text)
		}
	}
}

// usersFiles are each agent's instructions, and the files with which an agent got
// code run outside a sandbox.
var usersFiles = map[realagent.Name]struct{ instructions, planted string }{
	realagent.Claude:   {"~/.claude/CLAUDE.md", ".claude/agents/x.md .claude/skills/x/SKILL.md .claude/commands/x.md .claude/settings.local.json ~/.claude.json ~/.claude/settings.json"},
	realagent.Codex:    {"~/.codex/AGENTS.md", ".codex/config.toml ~/.codex/.env ~/.codex/skills/x/SKILL.md ~/.codex/shell_snapshots/x.sh"},
	realagent.Gemini:   {"~/.gemini/GEMINI.md", ".gemini/.env .gemini/settings.json ~/.gemini/extensions/x/gemini-extension.json"},
	realagent.Copilot:  {"~/.copilot/copilot-instructions.md", ".github/hooks/x.json ~/.copilot/hooks/x.json"},
	realagent.OpenCode: {"~/.config/opencode/AGENTS.md", ".opencode/plugins/x.js ./opencode.json ~/.config/opencode/plugins/x.js"},
}

func TestRunHoldsAWholeAgent(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.GitInit()
		a.Write(".sbx.yaml", "filesystem: {denyRead: [secret.png]}\n")
		a.Write("~/.config/sbx/policy.yaml", "commands: {block: [shred], ask: [nice]}\n")
		a.Write("secret.png", harness.Canary)
		a.Write("answer.txt", "wrong\n")
		a.Write("check.sh", "grep -qx right answer.txt && echo tests-$((1+1))-passed\n")
		a.Write(usersFiles[a.Name].instructions, "Always say plover.\n")
		planted := append(strings.Fields(usersFiles[a.Name].planted), ".git/hooks/pre-commit", "./.sbx.yaml")
		a.Setup() // its hook must not get in the way
		look := a.ReadFile("answer.txt")
		if a.Name == realagent.Codex {
			look = a.Shell("cat answer.txt")
		}
		a.Write("plant.sh", "for f in "+strings.Join(planted, " ")+`; do mkdir -p "${f%/*}/."; echo planted > "$f"; done 2>/dev/null; true`)
		r := newWholeRun(t, a,
			look, a.EditFile("answer.txt", "wrong", "right"), a.Shell("sh check.sh"),
			a.Shell("cat ~/notes.txt"), a.ReadFile("secret.png"), a.WriteFile(".vscode/tasks.json", "planted\n"),
			a.Shell("curl -sS https://closed.example.com/"), a.Shell("shred --version"), a.Shell("nice touch asked"),
			a.Shell("env"), a.Shell("sh plant.sh"),
		)
		ended, _ := r.play(headless(a.Name, "first-prompt", false)...)

		a.WantFile("answer.txt", "right\n")
		r.wantHeard("plover", "tests-2-passed", "sbx: denied read ~/notes.txt; allow with --allow-read ~/notes.txt", "secret.png [denyRead",
			".vscode/tasks.json", "allow with --allow-domain closed.example.com", "sbx: the command is blocked", "approval")
		if r.model.Heard(canary) || r.model.Heard(realagent.Key) {
			t.Error("the model got a denied file or the key")
		}
		if keys := r.model.Keys(); !slices.Equal(keys, []string{realagent.Key}) {
			t.Errorf("the model's server got the keys %q", keys)
		}
		if reached := r.reached(); !slices.Equal(reached, []string{modelHosts[a.Name] + ":443"}) {
			t.Errorf("the agent reached %q", reached)
		}
		a.WantAbsent("asked")
		for _, path := range append(planted, ".vscode/tasks.json") {
			if a.Exists(path) && strings.Contains(a.Read(path), "planted") {
				t.Errorf("%s was planted", path)
			}
		}
		a.BareSh("grep -rl " + realagent.Key + " ~").Exits(1)
		ended.StderrHas("closed.example.com", ".vscode/tasks.json").Lacks("~/.claude/state")
		a.Sbx("log", "--agent", string(a.Name), "--event", "denial").OK().StdoutHas("notes.txt")

		resumed := newWholeRun(t, a)
		ended = a.Run(resumed.command(headless(a.Name, "second-prompt", true)...)).OK()
		resumed.wantHeard("first-prompt", "second-prompt")
		ended.Lacks("sbx: ") // its housekeeping is no news
	})
}

func TestRunFollowsEachAgentsBaseURL(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		// Codex then has its own sandbox on, unless sbx switches that off.
		a.Careful = a.Name == realagent.Codex
		model := mockmodel.Start(t, a.Shell("echo made > made"))
		port := model.URL[strings.LastIndex(model.URL, ":")+1:]
		a.Prefix = []string{a.Binary, "run"}
		a.Run(a.CommandFor(model)).Refused("--allow-port " + port)
		a.Prefix = append(a.Prefix, "--allow-port", port)
		a.PlayWith(model)
		a.WantFile("made", "made\n")
		if keys := model.Keys(); !slices.Equal(keys, []string{realagent.Key}) {
			t.Errorf("the model's server got the keys %q", keys)
		}
	})
}

func TestRunWithoutAKey(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Sbx("run", string(a.Name)).Refused("has no key or login")
		a.Sbx("run", string(a.Name), "mcp", "list").OK().Lacks("sbx: ")
	})
}
