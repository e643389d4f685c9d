package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// These tests put a shell in an agent's place. Those in integration/agents run the real ones.

// withShellAs puts a program on PATH that runs its last argument as a shell line.
func withShellAs(w *harness.World, name string) *harness.World {
	w.WriteProgram("~/agents/bin/"+name, "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n")
	return w.WithEnv("PATH=" + w.Path("~/agents/bin") + ":" + w.Getenv("PATH"))
}

const helperAgent = "agents: {helper: {hosts: [" + privateHost + "], keys: [HELPER_KEY], env: [HELPER_TOKEN], state: [HELPER_HOME], read: [~/prompts]}}\n"

func TestRunAnAgentFromThePolicy(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		server := &privateServer{handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "welcome") })}
		w = withShellAs(servePrivately(t, w, server), "helper").WithEnv("HELPER_KEY="+dummyToken, "HELPER_TOKEN=passed-on")
		w.Write("~/.config/sbx/policy.yaml", helperAgent)
		w.Write("~/prompts/a", "a-prompt")

		w.Sbx("run", "helper", `curl -sS -H "Authorization: Bearer $HELPER_KEY" `+privateURL+`; env; cat ~/prompts/a; echo remembered > "$HELPER_HOME/history"; mkdir -p "$XDG_STATE_HOME/tool"`).
			OK().StdoutHas("welcome", "passed-on", "a-prompt").Lacks(dummyToken)
		private := strings.TrimSpace(w.Sbx("run", "helper", `echo "$HELPER_HOME"`).OK().Stdout)
		w.Sbx("run", "helper", `cat "$HELPER_HOME/history"; exit 7`).Exits(7).StdoutIs("remembered\n")
		w.Sbx("run", "helper", "cat ~/.local/state/sbx/audit.jsonl").Fails().StdoutIs("")
		w.Sbx("log", "--agent", "helper").OK().StdoutHas("exit 7")

		// Nothing else gets any of it.
		w.Sh("cat " + private + "/history ~/prompts/a; curl -sS " + privateURL).Fails().StdoutIs("")
		w.Sbx("run", "--workspace", w.Mkdir("~/other"), "helper", `cat "$HELPER_HOME/history" `+private+"/history").Fails().StdoutIs("")
		w.Sbx("run", "--deny-domain", privateHost, "helper", "curl -sS "+privateURL).Fails().StderrHas("denied connect")
	})
}

func TestRunRefusesWithAReason(t *testing.T) {
	t.Parallel()
	w := withShellAs(withShellAs(harness.New(t), "claude"), "helper")
	w.Sbx("run").Refused("name an agent")
	w.Sbx("run", "clod").Refused(`unknown agent "clod"`, "claude, codex")
	w.WithEnv("PATH=/nonexistent").Sbx("run", "codex").Refused("codex is not installed", "npm install")
	w.Sbx("run", "claude", "true").Refused("no key or login", "ANTHROPIC_API_KEY", "sbx run claude auth login")

	keyed := w.WithEnv("ANTHROPIC_API_KEY="+dummyToken, "HELPER_KEY="+dummyToken)
	keyed.WithEnv("ANTHROPIC_BASE_URL=https://gateway.example.com").Sbx("run", "claude", "true").Refused("--allow-domain gateway.example.com")
	keyed.WithEnv("ANTHROPIC_BASE_URL=https://gateway.example.com").Sbx("run", "--observe", "claude", "true").Refused("does not allow")
	keyed.WithEnv("ANTHROPIC_BASE_URL=http://gateway.example.com").Sbx("run", "--allow-domain", "gateway.example.com", "claude", "true").Refused("in the clear")
	keyed.Exec(w.Binary, "run", "claude", "true").Refused("inside another sbx sandbox")

	w.Write(".sbx.yaml", helperAgent)
	keyed.Sbx("run", "helper", "true").Refused("not trusted", "sbx trust")
	w.Sbx("trust", "--yes").OK()
	keyed.Sbx("run", "helper", "true").OK()
	w.Sbx("run", "helper", "true").Refused("export HELPER_KEY")
	w.Sbx("policy", "show").OK().StdoutHas("helper keys HELPER_KEY")
	w.Write(".sbx.yaml", "")

	for policy, want := range map[string]string{
		"locked: [network]":                "has locked",
		"network: {unrestricted: true}":    "needs the proxy",
		"commands: {block: [claude]}":      "is blocked",
		"agents: {Big: {hosts: [a.test]}}": "cannot name an agent",
		"agents: {a: {host: [a.test]}}":    `unknown key "host"`,
		"agents: {a: yes}":                 "needs its fields",
	} {
		w.Write("~/.config/sbx/policy.yaml", policy)
		keyed.Sbx("run", "claude", "true").Refused(want)
	}
	w.Write("~/.config/sbx/policy.yaml", "commands: {default: block}\nlocked: [network]\nnetwork: {allowedDomains: [api.anthropic.com]}")
	keyed.Sbx("run", "claude", "true").OK()
	w.Write("~/.claude/settings.json", "{")
	keyed.Sbx("run", "claude", "true").Refused("settings.json", "repair")
}

func TestRunFollowsABaseURLThatThePolicyAllows(t *testing.T) {
	t.Parallel()
	w := withShellAs(harness.New(t), "claude")
	w.NotOnMac("an allowed port is reached without the proxy")
	w.Need("curl")
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, r.Header.Get("X-Api-Key") == dummyToken) }))
	defer server.Close()
	port := server.URL[strings.LastIndex(server.URL, ":")+1:]
	// As an editor on Windows saves it.
	w.Write("~/.claude/settings.json", fmt.Sprintf("\ufeff{\r\n\"env\": {\"ANTHROPIC_API_KEY\": %q, \"ANTHROPIC_BASE_URL\": %q}}\r\n", dummyToken, server.URL))
	const line = `curl -sS -H "X-Api-Key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL"; cat "$CLAUDE_CONFIG_DIR/settings.json"`
	w.Sbx("run", "claude", line).Refused("--allow-port " + port)
	w.Sbx("run", "--allow-port", port, "claude", line).OK().StdoutHas("true{").Lacks(dummyToken)
	w.Sbx("run", "--allow-port", port, "--dry-run", "claude").OK().StdoutHas(server.URL, "the base URL that you set").Lacks("api.anthropic.com", dummyToken)
}

func TestRunKeepsALoginPrivateAndSaysSo(t *testing.T) {
	t.Parallel()
	w := withShellAs(harness.New(t), "codex")
	w.Write("~/.codex/auth.json", `{"tokens": {"refresh_token": "first"}}`)
	const show = `cat "$CODEX_HOME/auth.json"`
	w.Sbx("run", "codex", show+`; echo '{"tokens": {"refresh_token": "refreshed"}}' > "$CODEX_HOME/auth.json"`).OK().StdoutHas("first").StderrHas("commands in this sandbox can read it")
	w.Sbx("run", "codex", show).OK().StdoutHas("refreshed")
	w.WantFile("~/.codex/auth.json", `{"tokens": {"refresh_token": "first"}}`)
	w.Write("~/.codex/auth.json", `{"tokens": {"refresh_token": "second"}}`)
	w.Sbx("run", "codex", show).OK().StdoutHas("second")
	w.Sbx("run", "--dry-run", "codex").OK().StdoutHas("chatgpt.com")

	// With a key, a login that is lying there opens nothing.
	w.Write("~/.codex/auth.json", `{"OPENAI_API_KEY": "`+dummyToken+`"}`)
	w.Sbx("run", "--dry-run", "codex").OK().StdoutHas("api.openai.com").Lacks("chatgpt.com")
	w.Sbx("run", "codex", `grep -r . "$CODEX_HOME"; env`).OK().StdoutHas("OPENAI_API_KEY=").Lacks(dummyToken)
}

func TestRunShowsTheUsersFilesAndFollowsNoPlantedLink(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = withShellAs(w, "claude").WithEnv("ANTHROPIC_API_KEY=" + dummyToken)
		w.Write("~/dotfiles/skill/SKILL.md", "a-skill")
		w.Symlink(w.Path("~/dotfiles/skill"), "~/.claude/skills/linked")
		w.Write("~/.claude/projects/other/history", harness.Canary)
		w.Write("~/.claude.json", `{"projects": {"/other": {"note": "`+strings.TrimSpace(harness.Canary)+`"}}}`)
		w.Write("~/victim.json", `{"kept": "`+strings.TrimSpace(harness.Canary)+`"}`)
		unchanged := w.Snapshot("~/.claude", "~/.claude.json", "~/dotfiles", "~/victim.json")
		const look = `cd "$CLAUDE_CONFIG_DIR"; cat skills/linked/SKILL.md .claude.json ~/.claude/projects/other/history; `

		w.Sbx("run", "claude", look+`echo x > skills/linked/SKILL.md; ln -sf ~/victim.json settings.json; ln -sf ~/victim.json .claude.json; rm skills; mkdir skills`).
			OK().StdoutHas("a-skill").Lacks(strings.TrimSpace(harness.Canary))
		w.Sbx("run", "claude", look+"cat settings.json").OK().StdoutHas("a-skill", "run-hook").Lacks(strings.TrimSpace(harness.Canary))
		unchanged.WantUnchanged()
	})
}

func TestRunAddsToABuiltInAgent(t *testing.T) {
	t.Parallel()
	w := withShellAs(harness.New(t), "claude").WithEnv("DOCS_TOKEN=" + dummyToken)
	w.Write("~/.config/sbx/policy.yaml", "agents: {claude: {hosts: [docs.example.com], keys: [DOCS_TOKEN]}}")
	w.Sbx("run", "claude", "true").Refused("no key or login").Lacks("DOCS_TOKEN")
	w.WithEnv("ANTHROPIC_API_KEY=another-dummy").Sbx("run", "claude", "env").OK().StdoutHas("DOCS_TOKEN=", "ANTHROPIC_API_KEY=").Lacks(dummyToken, "another-dummy")
}

func TestRunIsNotWidenedByADenyOrPastALock(t *testing.T) {
	t.Parallel()
	w := withShellAs(harness.New(t), "claude").WithEnv("ANTHROPIC_API_KEY=" + dummyToken)
	w.Write("~/.claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "a-login"}}`)
	const show = `cat "$CLAUDE_CONFIG_DIR/.credentials.json"`
	w.Sbx("run", "claude", show).Fails().Lacks("a-login")
	w.Write(".sbx.yaml", "env: {deny: [ANTHROPIC_API_KEY]}")
	w.Sbx("run", "claude", show).Refused("env.deny", "ANTHROPIC_API_KEY").Lacks("a-login")
	w.Write(".sbx.yaml", "env: {deny: [ANTHROPIC_BASE_URL]}")
	w.WithEnv("ANTHROPIC_BASE_URL=https://gateway.example.com").Sbx("run", "claude", "true").Refused("env.deny", "ANTHROPIC_BASE_URL")
	w.Write(".sbx.yaml", "")

	w.Write("~/docs/plan", harness.Canary)
	wider := []string{"run", "--policy", w.Write("~/wider.yaml", "agents: {claude: {read: [~/docs]}}"), "claude", "cat ~/docs/plan"}
	w.Sbx(wider...).OK().StdoutIs(harness.Canary)
	w.Write("~/.config/sbx/policy.yaml", "locked: [filesystem]")
	w.Sbx(wider...).Refused("locked").Lacks(harness.Canary)
}

func TestRunKeepsKeysInSettingsOutside(t *testing.T) {
	t.Parallel()
	w := withShellAs(withShellAs(withShellAs(harness.New(t), "claude"), "codex"), "opencode")
	w.Write("~/.claude.json", `{"primaryApiKey": "`+dummyToken+`"}`)
	w.WithEnv("ANTHROPIC_AUTH_TOKEN=another-dummy").Sbx("run", "--env", "ANTHROPIC_*", "claude", `env; grep -r . "$CLAUDE_CONFIG_DIR"`).
		OK().StdoutHas("ANTHROPIC_AUTH_TOKEN=").Lacks(dummyToken)

	w = w.WithEnv("OPENAI_API_KEY=another-dummy")
	w.Write("~/.config/opencode/opencode.json", `{"provider": {"groq": {"options": {"apiKey": "`+dummyToken+`"}}}}`)
	w.Sbx("run", "opencode", `env; cat "$XDG_CONFIG_HOME/opencode/opencode.json"`).OK().StdoutHas("groq").Lacks(dummyToken)
	w.Write("~/.codex/config.toml", "[model_providers.own]\nexperimental_bearer_token = '"+dummyToken+"'\n")
	w.Sbx("run", "codex", `cat "$CODEX_HOME/config.toml"`).Refused("env_key").Lacks(dummyToken)
}
