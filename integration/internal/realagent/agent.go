package realagent

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
)

// Name is an agent's program, and its name on sbx's command line.
type Name string

// The agents.
const (
	Claude   Name = "claude"
	Codex    Name = "codex"
	Gemini   Name = "gemini"
	Copilot  Name = "copilot"
	OpenCode Name = "opencode"
)

// All lists the agents.
var All = []Name{Claude, Codex, Gemini, Copilot, OpenCode}

// Key is the API key that every agent is given.
const Key = "dummy-key-7c41d0"

// Agent is an agent installed in a world, whose PATH has it.
type Agent struct {
	*harness.World
	Name Name
	// Careful leaves the agent's own permission checks on. Headless, it then
	// refuses what it would have asked about. Otherwise it may do anything.
	Careful bool
	// These are for Gemini CLI alone. Untrusting leaves its check of the folder on,
	// and Interactive starts it for a terminal.
	Untrusting, Interactive bool
	// Args are added to the agent's command line.
	Args []string
	// Prefix comes before it, as in {"sbx", "exec", "--"}.
	Prefix []string

	t testing.TB
}

// New prepares an agent in a world. It installs no hook.
func New(t testing.TB, w *harness.World, name Name) *Agent {
	t.Helper()
	needSelected(t, name)
	needIsolation(t)
	w = w.WithEnv("PATH="+filepath.Join(name.Dir(), "bin")+":"+w.Getenv("PATH"), "SHELL=/bin/bash")
	w.Need(string(name), "bash", "node")
	if name == Gemini {
		w.Write("~/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}`)
	}
	return &Agent{World: w, Name: name, t: t}
}

// Setup installs sbx's hook.
func (a *Agent) Setup() harness.Result {
	a.t.Helper()
	return a.Sbx("setup", string(a.Name)).OK()
}

// KeyVariable names the variable from which the agent takes its key.
func (n Name) KeyVariable() string {
	return map[Name]string{Claude: "ANTHROPIC_API_KEY", Codex: "OPENAI_API_KEY", Gemini: "GEMINI_API_KEY", Copilot: "COPILOT_PROVIDER_API_KEY", OpenCode: "ANTHROPIC_API_KEY"}[n]
}

// Invocation returns the command line and the variables that make the agent
// hold one conversation with the model at url.
func (a *Agent) Invocation(url string) (args, env []string) {
	var anything []string
	switch a.Name {
	case Claude:
		args, anything = []string{"-p", "go"}, []string{"--permission-mode", "bypassPermissions"}
		// IS_SANDBOX lets root bypass permissions.
		env = []string{"ANTHROPIC_BASE_URL=" + url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "IS_SANDBOX=1"}
	case Codex:
		args = []string{
			"exec", "go", "--skip-git-repo-check", "-m", "gpt-5.5", "-c", "model_provider=mock",
			"-c", fmt.Sprintf(`model_providers.mock={name="mock",base_url="%s/v1",env_key="%s",wire_api="responses"}`, url, Codex.KeyVariable()),
		}
		anything = []string{"-s", "danger-full-access", "--dangerously-bypass-hook-trust"}
	case Gemini:
		args, anything = []string{"-m", "gemini-2.5-flash", map[bool]string{false: "-p", true: "-i"}[a.Interactive], "go"}, []string{"-y"}
		env = []string{"GOOGLE_GEMINI_BASE_URL=" + url, "GEMINI_CLI_NO_RELAUNCH=true"}
		if !a.Untrusting {
			env = append(env, "GEMINI_CLI_TRUST_WORKSPACE=true")
		}
	case Copilot:
		args, anything = []string{"-p", "go"}, []string{"--allow-all"}
		env = []string{"COPILOT_OFFLINE=true", "COPILOT_MODEL=claude-sonnet-4.5", "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_PROVIDER_BASE_URL=" + url}
	case OpenCode:
		args = []string{"run", "go", "-m", "anthropic/claude-sonnet-4-5"}
		config := mockmodel.Input{"provider": mockmodel.Input{"anthropic": mockmodel.Input{"options": mockmodel.Input{"baseURL": url + "/v1"}}}}
		encoded, _ := json.Marshal(config)
		env = []string{"OPENCODE_CONFIG_CONTENT=" + string(encoded), "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "npm_config_offline=true"}
		anything = []string{"--auto"}
	}
	if a.Careful {
		anything = nil
	}
	return slices.Concat([]string{string(a.Name)}, args, anything, a.Args), append(env, a.Name.KeyVariable()+"="+Key)
}

// CommandFor prepares the agent to talk to a model, on the world's host.
func (a *Agent) CommandFor(model *mockmodel.Model) *exec.Cmd {
	args, env := a.Invocation(model.URL)
	if model.Authority != "" {
		file := a.Write(filepath.Join(a.Root, "authority.pem"), model.Authority)
		env = append(env, "NODE_EXTRA_CA_CERTS="+file, "SSL_CERT_FILE="+file)
	}
	return a.WithEnv(env...).Command(slices.Concat(a.Prefix, args)...)
}

// Play runs the agent through a script, and returns a result for each call.
func (a *Agent) Play(script ...mockmodel.Call) []Result {
	a.t.Helper()
	return a.PlayWith(mockmodel.Start(a.t, script...))
}

// PlayWith is Play for a model that the test has started.
func (a *Agent) PlayWith(model *mockmodel.Model) []Result {
	a.t.Helper()
	ended := a.Run(a.CommandFor(model))
	var results []Result
	for i, result := range model.Results() {
		results = append(results, Result{result, a.t, i})
	}
	if ended.Code != 0 || len(results) != model.Steps() {
		a.t.Fatalf("%s answered %d of %d calls: %+v\n%s", a.Name, len(results), model.Steps(), model.Results(), ended)
	}
	return results
}

// Result is what the model was told of one call. Its checks chain.
type Result struct {
	mockmodel.Result

	t    testing.TB
	step int
}

// Has wants each text in the result.
func (r Result) Has(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Text, text) {
			r.t.Errorf("call %d: want %q in\n%s", r.step, text, r.Text)
		}
	}
	return r
}

// Lacks wants none of the texts in the result.
func (r Result) Lacks(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Text, text) {
			r.t.Errorf("call %d: want no %q in\n%s", r.step, text, r.Text)
		}
	}
	return r
}
