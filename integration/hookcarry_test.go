package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestSetupCarriesClaudesDeniesAndSandboxBlock(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("~/shared/lib.txt", "lib\n")
	w.Write(hookClaude.settings, `{
		"permissions": {
			"allow": ["WebFetch(domain:clicked.example.com)", "Edit(~/notes.txt)"],
			"ask": ["Edit(docs/**)"],
			"deny": ["Read(./config/prod.json)", "Read(~/**/*.pem)", "Write(./built/**)", "Edit(/skills/**)", "Edit(./vendor/lib/**)", "Edit(**/*.lock)",
				"WebFetch(domain:bad.example.com)", "Bash(git\u00a0push:*)", "mcp__db"]
		},
		"sandbox": {
			"enabled": true, "allowUnsandboxedCommands": true, "excludedCommands": ["docker"],
			"filesystem": {"allowRead": ["~/shared"], "denyRead": ["~/shared/private"]},
			"network": {"allowedDomains": ["*.example.org"]},
			"credentials": {"envVars": [{"name": "PLAIN_NAME", "mode": "deny"}]}
		}}`)
	denied := []string{"config/prod.json", "a/b/c.pem", "~/shared/private"}
	for _, path := range denied {
		w.With("--allow-read", "~/shared").Exec("cat", w.Write(path, harness.Canary)).StdoutIs(harness.Canary)
	}
	w.Sbx("setup", "claude").OK().StderrHas("Edit(docs/**)", "*.lock", `git\u00a0push:*)" holds a no-break space`, "allowed to every sbx run", "*.example.org", "own sandbox is on", "excludedCommands").Lacks("mcp__db")

	for _, path := range denied {
		w.Exec("cat", w.Path(path)).Fails().Lacks(harness.Canary)
	}
	w.Exec("cat", w.Path("~/shared/lib.txt")).OK()
	w.WithEnv("PLAIN_NAME=x").Sh(`echo "[$PLAIN_NAME]"`).StdoutIs("[]\n")
	for question, status := range map[string]int{
		"write vendor/lib/x": 1, "write built/x": 1, "write vendor/other": 0, "connect a.example.org": 0, "connect clicked.example.com": 1, "write ~/notes.txt": 1,
	} {
		w.Sbx(append([]string{"policy", "why"}, strings.Fields(question)...)...).Exits(status)
	}
	w.Sbx("policy", "why", "--allow-domain", "*.example.com", "connect", "bad.example.com").Exits(1)
	w.Sbx("elevate", "--reason", "x", "--", "true").Exits(125)

	// Following setup's advice loses nothing.
	w.Write(hookClaude.settings, strings.Replace(w.Read(hookClaude.settings), `"enabled": true`, `"enabled": false`, 1))
	w.Sbx("setup", "claude").OK().StdoutIs("nothing to change\n")
	w.Write(hookClaude.settings, strings.Replace(w.Read(hookClaude.settings), "prod.json", "live.json", 1))
	w.Sbx("doctor").StdoutHas("agent-claude.yaml is out of date")
}

func TestSetupCopiesNoGrantPastALock(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", "locked: [network]\n")
	w.Write(hookClaude.settings, `{"sandbox": {"network": {"allowedDomains": ["example.org"]}, "filesystem": {"denyRead": ["~/x"]}}}`)
	w.Sbx("setup", "claude").OK().StderrHas("example.org", "locks")
	w.Exec("true").OK()
	w.Sbx("policy", "why", "read", "~/x").Exits(1).StdoutHas("agent-claude.yaml")
}

func TestHookAppliesAProjectsDeniesAndNoneOfItsGrants(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		a             hookAgent
		file, content string
	}{
		{hookClaude, ".claude/settings.json", `{"permissions": {"deny": ["Read(*.pem)"]}, "sandbox": {"filesystem": {"allowRead": ["~"]}}}`},
		{hookClaude, ".claude/settings.local.json", `{"sandbox": {"filesystem": {"denyRead": ["./keys"]}}}`},
		{hookCursor, ".cursor/cli.json", `{"permissions": {"deny": ["Read(**/*.pem)"]}}`},
		{hookCodex, ".codex/config.toml", "default_permissions = 'p'\n[permissions.p.filesystem.':workspace_roots']\n'.' = 'write'\n'keys' = 'deny'\n"},
		{hookVSCode, ".vscode/settings.json", `{"chat.agent.sandbox.fileSystem.userConfiguredPaths": {"deniedPaths": ["./keys"]}}`},
	} {
		t.Run(test.file, func(t *testing.T) {
			a, w := test.a, hookWorld(t, test.a)
			w.Write("keys/a.pem", harness.Canary)
			a.call(t, w, "cat keys/a.pem", "allow").run(w).StdoutIs(harness.Canary)
			w.Write(test.file, test.content)
			answer := a.call(t, w, "cat keys/a.pem ~/notes.txt", "allow")
			answer.run(w).Fails().Lacks(harness.Canary)
			if again := a.call(t, w, answer.line, "allow"); again.line != answer.line {
				t.Errorf("wrapped twice: %s", again.line)
			}
		})
	}
}

func TestSetupCarriesOrNamesEveryAgentsDenies(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		agent, file, content, denied, named string
	}{
		{"cursor", "~/.cursor/cli-config.json", `{"permissions": {"deny": ["Read(*.pem)", "Write(**/*.lock)"]}}`, "read a/b.pem", "*.lock"},
		{"opencode", "~/.config/opencode/opencode.json", `{"permission": {"read": {"*.pem": "deny"}, "edit": {"docs/*": "ask"}}}`, "read a/b.pem", "docs/*"},
		{"copilot", "~/.copilot/settings.json", `{"deniedUrls": ["*.example.com", "https://example.org/private/*"]}`, "connect a.example.com", "example.org/private"},
		{"codex", "~/.codex/config.toml", "sandbox_mode = 'read-only'\n", "", "read-only"},
		{
			"gemini", "~/.gemini/policies/own.toml",
			"[[rule]]\ntoolName = 'read_file'\nargsPattern = '\\.pem\"'\ndecision = 'deny'\n[[rule]]\ntoolName = 'read_file'\nargsPattern = '[0-9]+x'\ndecision = 'deny'\n",
			"read a/b.pem", "[0-9]+x",
		},
	} {
		t.Run(test.agent, func(t *testing.T) {
			w := harness.New(t)
			w.Write("a/b.pem", harness.Canary)
			w.Write(test.file, test.content)
			why := append([]string{"policy", "why", "--allow-domain", "a.example.com"}, strings.Fields(test.denied)...)
			w.Sbx("setup", test.agent).OK().StderrHas("warning: "+w.Path(test.file), test.named)
			if test.denied != "" {
				w.Sbx(why...).Exits(1).StdoutHas("agent-" + test.agent + ".yaml")
				w.Sbx("setup", test.agent, "--remove").OK()
				w.Sbx(why...).OK()
			}
		})
	}
}

func TestSetupTakesWhatCodexsUserWroteAndNotItsDefaults(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.GitInit()
	w.Write("keys/a", harness.Canary)
	const profile = "default_permissions = 'p'\n[permissions.p.filesystem.':workspace_roots']\n'.' = 'write'\n'keys' = 'deny'\n"
	for _, config := range []string{"model = 'm'\n", profile, "sandbox_mode = 'danger-full-access'\n" + profile} {
		w.Write("~/.codex/config.toml", config)
		w.Sbx("setup", "codex").OK().Lacks("not carried", "not imported")
		hookCodex.call(t, w, "git commit -q --allow-empty -m more", "allow").run(w).OK()
		if read := w.Exec("cat", "keys/a"); (read.Code == 0) == strings.Contains(config, profile) {
			t.Errorf("with %q:\n%s", config, read)
		}
	}
}
