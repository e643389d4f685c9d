package integration

import (
	"cmp"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// use sends a call to another tool than the shell, and returns the decision, which
// is "none" where the hook leaves it to the agent.
func (a hookAgent) use(t *testing.T, w *harness.World, tool, input string) (decision, raw string) {
	t.Helper()
	payload := strings.NewReplacer("CWD", hookJSON(w.Project), "PROJECT", hookJSON(w.Project), "INPUT", input, "ENCODED", hookJSON(input)).Replace(a.payload)
	for _, shell := range []string{"Bash", "bash", "Shell", "run_in_terminal", "run_shell_command"} {
		payload = strings.Replace(payload, `":"`+shell+`",`, `":"`+tool+`",`, 1)
	}
	result := a.send(t, w, payload)
	if result.Code == 2 {
		return "error", result.Stderr
	}
	return cmp.Or(hookField(t, result.OK().Stdout, a.decision), "none"), result.Stdout
}

func hookToolsWorld(t *testing.T, a hookAgent) *harness.World {
	w := hookWorld(t, a)
	w.Write("~/.config/sbx/policy.yaml", `filesystem: {denyRead: [private], denyWrite: [frozen], allowRead: [~/shared]}
network:
  allowedDomains: ["*.example.com"]
  deniedDomains: [bad.example.com, "tls.example.com:443"]
  requests: {api.example.com: {deny: ["* /admin/**"]}}
`)
	w.Write("private/a", harness.Canary)
	w.Write("frozen/a", "")
	w.Write("src/deep/a", "")
	w.Write("~/shared/a", "")
	w.Symlink("../private", "src/link")
	w.Symlink("src/deep", "down")
	w.Symlink("frozen/new", "dangling")
	w.Symlink("/proc/self/cwd", "here")
	w.Symlink("loop", "loop")
	return w
}

func TestFileToolsGetTheVerdictOfPolicyWhy(t *testing.T) {
	t.Parallel()
	a := hookClaude
	w := hookToolsWorld(t, a)
	w.GitInit()
	for _, path := range []string{
		"README", "new/file", "private/a", "private/new", "frozen/a", "src/link/a", "dangling", "down/../../private/a", ".sbx.yaml", ".git/config",
		".git/hooks/pre-commit", ".claude/settings.local.json", "~/notes.txt", "~/shared/a", "~/.ssh/id_ed25519", "~/.config/sbx/policy.yaml",
		"/etc/passwd", w.Outside + "/canary.txt", w.Binary,
	} {
		for op, tool := range map[string]string{"read": "Read", "write": "Write"} {
			decision, raw := a.use(t, w, tool, `{"file_path":`+hookJSON(path)+`}`)
			if why := w.Sbx("policy", "why", op, path); (why.Code == 0) != (decision == "none") || decision == "allow" {
				t.Errorf("%s %s: the hook says %s, and policy why %s", op, path, raw, why.Stdout)
			}
		}
	}
}

func TestHookJudgesEveryAgentsTools(t *testing.T) {
	t.Parallel()
	unattended := hookClaude
	unattended.payload = strings.Replace(unattended.payload, `"default"`, `"bypassPermissions"`, 1)
	w := hookToolsWorld(t, hookClaude)
	for _, name := range []string{"vscode", "copilot", "cursor", "gemini", "codex"} {
		w.Sbx("setup", name).OK()
	}
	patch := func(key, header string) string {
		return `{"` + key + `":` + hookJSON("*** Begin Patch\n"+header+"\n+x\n*** End Patch\n") + `}`
	}
	line := func(line string) string { return `{"command":` + hookJSON(line) + `}` }
	const body = "\n*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\n"
	for _, test := range []struct {
		a                 hookAgent
		tool, input, want string
	}{
		{hookClaude, "Read", `{"file_path":"~/notes.txt"}`, "ask"},
		{unattended, "Read", `{"file_path":"~/notes.txt"}`, "deny"},
		{hookClaude, "Read", `{"file_path":"~/.ssh/id_ed25519"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"~/.claude/settings.json"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"~/.bashrc"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"src/.git/config"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"src/.gitignore"}`, "none"},
		{hookClaude, "Write", `{"file_path":"~/.claude/plans/../../notes.txt"}`, "ask"},
		{unattended, "Write", `{"file_path":"~/.claude/plans/a.md"}`, "none"},
		{unattended, "Write", `{"file_path":"~/.claude/skills/a/SKILL.md"}`, "deny"},
		{unattended, "Read", `{"file_path":"~/.claude/skills/a/SKILL.md"}`, "none"},
		{hookClaude, "Read", `{"file_path":"/proc/1/environ"}`, "deny"},
		{hookClaude, "Read", `{"file_path":"here/src/deep/a"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"/dev/fd/3"}`, "deny"},
		{hookClaude, "Read", `{"file_path":"loop"}`, "deny"},
		{hookClaude, "Write", `{"file_path":"down/../frozen/a"}`, "deny"},
		{hookClaude, "Write", `{"file_path":" .sbx.yaml\n"}`, "deny"},
		{hookClaude, "NotebookEdit", `{"notebook_path":"frozen/a"}`, "deny"},
		{hookClaude, "Read", `{"renamed":"private/a"}`, "error"},
		{hookClaude, "Read", `{"file_path":7}`, "error"},
		{hookClaude, "Glob", `{"pattern":"src/**/*.{c,h}"}`, "none"},
		{hookClaude, "Glob", `{"pattern":"../*"}`, "ask"},
		{hookClaude, "Glob", `{"pattern":"{src,..}/*"}`, "ask"},
		{hookClaude, "Grep", `{"pattern":"x","glob":"*.{c,h}, a\\"}`, "deny"},
		{hookClaude, "Grep", `{"pattern":"x","path":"/"}`, "deny"},
		{hookClaude, "Grep", `{"pattern":"x","path":"src/link"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"https://a.example.com/x"}`, "none"},
		{hookClaude, "WebFetch", `{"url":"https://example.org"}`, "ask"},
		{hookClaude, "WebFetch", `{"url":"HTTPS://BAD.example.com./"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"http://tls.example.com/"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"https://a.example.com@example.org/"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"https://example.org\\.a.example.com/"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"file:///etc/passwd"}`, "deny"},
		{hookClaude, "WebFetch", `{"url":"https://api.example.com/v1?a=b"}`, "none"},
		{hookClaude, "WebFetch", `{"url":"https://api.example.com/v1/../admin/x"}`, "deny"},
		{hookClaude, "Monitor", `{"ws":{"url":"wss://bad.example.com/"}}`, "deny"},
		{hookClaude, "mcp__files__read", `{"path":"private/a"}`, "none"},

		{hookVSCode, "read_file", `{"filePath":"private/a"}`, "deny"},
		{hookVSCode, "multi_replace_string_in_file", `{"replacements":[{"filePath":"src/a"},{"filePath":"frozen/a"}]}`, "deny"},
		{hookVSCode, "apply_patch", patch("input", "*** Add File: frozen/b"), "deny"},
		{hookVSCode, "grep_search", `{"query":"x"}`, "deny"},
		{hookVSCode, "fetch_webpage", `{"urls":["https://a.example.com","https://example.org"]}`, "ask"},
		{hookVSCode, "runTests", `{}`, "ask"},
		{hookVSCode, "run_notebook_cell", `{}`, "ask"},
		{hookVSCode, "run_vscode_command", `{}`, "ask"},
		{hookVSCode, "install_extension", `{}`, "ask"},
		{hookCursor, "Delete", `{"file_path":"frozen/a"}`, "deny"},
		{hookCursor, "Read", `{"file_path":"~/notes.txt"}`, "deny"},
		{hookCopilot, "apply_patch", "*** Begin Patch\n*** Delete File: frozen/a\n*** End Patch", "deny"},
		{hookCopilot, "rg", `{"pattern":"x","paths":["src","private"]}`, "deny"},
		{hookCopilot, "web_fetch", `{"url":"https://bad.example.com"}`, "deny"},
		{hookGemini, "read_many_files", `{"include":["src/deep/*","**/a"]}`, "deny"},
		{hookGemini, "grep_search", `{"pattern":"x","dir_path":"src","include_pattern":"../private/*"}`, "deny"},
		{hookGemini, "web_fetch", `{"prompt":"compare https://a.example.com\u00a0https://bad.example.com"}`, "deny"},

		// An argument that the tool ignores changes no verdict.
		{hookGemini, "write_file", `{"file_path":".sbx.yaml","content":"","command":"view"}`, "deny"},
		{hookCopilot, "str_replace_editor", `{"path":"frozen/a","command":"view"}`, "none"},
		{hookCopilot, "str_replace_editor", `{"path":"frozen/a","command":"create"}`, "deny"},
		{hookVSCode, "apply_patch", `{"command":"*** Add File: a","input":"*** Add File: frozen/b"}`, "deny"},
		{hookGemini, "grep_search", `{"pattern":"x","dir_path":"src"}`, "none"},
		{hookGemini, "grep_search", `{"pattern":"x","path":"src"}`, "deny"},
		{hookVSCode, "grep_search", `{"query":"x","path":"src"}`, "deny"},

		// A line is left to Codex only if it is one patch and nothing else.
		{hookCodex, "Bash", line("apply_patch <<'EOF'" + body + "EOF"), "none"},
		{hookCodex, "Bash", line("cd frozen && apply_patch <<'EOF'" + body + "EOF"), "deny"},
		{hookCodex, "Bash", line("apply_patch <<EOF" + body + "EOF"), "allow"},
		{hookCodex, "Bash", line("apply_patch <<'EOF'" + body + "EOF\nid"), "allow"},
		{hookCodex, "Bash", line("apply_patch <<'EOF'" + body + "EOF\nid" + body + "EOF"), "allow"},
		{hookCodex, "Bash", line("cd \"$(id)\" && apply_patch <<'EOF'" + body + "EOF"), "allow"},
		{hookClaude, "Bash", line("apply_patch <<'EOF'" + body + "EOF"), "allow"},
	} {
		if got, raw := test.a.use(t, w, test.tool, test.input); got != test.want {
			t.Errorf("%s: %s %s: want %s, got %s", test.a.name, test.tool, test.input, test.want, raw)
		}
	}
}

func TestPlantedLinkDoesNotMoveAnAgentsOwnDirectory(t *testing.T) {
	t.Parallel()
	a := hookClaude
	w := hookWorld(t, a)
	w.With("--allow-write", "~/.claude").Sh("ln -s .. ~/.claude/plans").OK()
	if got, raw := a.use(t, w, "Read", `{"file_path":"~/.claude/plans/notes.txt"}`); got != "ask" {
		t.Errorf("got %s", raw)
	}
}

func TestSetupWidensOnlyItsOwnMatcher(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Write(hookClaude.settings, `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [
		{"type": "command", "command": "/old/sbx hook claude --use strict || exit 2", "timeout": 30}, {"type": "command", "command": "log-it"}]}]}}`)
	w.Sbx("setup", "claude").OK().StderrHas("log-it")
	got := strings.Join(strings.Fields(w.Read(hookClaude.settings)), "")
	want := `{"hooks":{"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","command":"log-it"}]},` +
		`{"matcher":".*","hooks":[{"type":"command","command":"` + w.Binary + `hookclaude--usestrict||exit2","timeout":30}]}]}}`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
