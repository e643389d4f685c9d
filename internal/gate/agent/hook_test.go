package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// scratchHome also clears whatever would point at the real user's settings.
func scratchHome(t testing.TB) string {
	for _, name := range []string{
		"CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "CURSOR_CONFIG_DIR", "XDG_CONFIG_HOME", "SBX_SESSION", PrefixVariable,
		"GEMINI_CLI_HOME", "COPILOT_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "CURSOR_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CLAUDE_CODE_SESSION_ID",
	} {
		t.Setenv(name, "")
	}
	return t.TempDir()
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestOwnRules(t *testing.T) {
	for _, test := range []struct {
		agent             Agent
		file, content     string
		allow, ask, block []string
		skipped           int
	}{
		{Claude, "settings.json", `{"permissions": {"allow": ["Bash(ls)"], // why
			"ask": ["Bash(git push:*)", "Bash(npm * --force)", "Bash"], "deny": ["Bash(rm -rf *)", "Bash(reboot)", "Bash(mkfs*)", "Read(./.env)", "Bash(curl * | sh)"],}}`,
			[]string{"ls", "git pushx", "reboot --help", "npm i"}, []string{"git push", "ls; git push x", "npm i --force"}, []string{"rm -rf x", "reboot", "mkfs.ext4 x", "curl x | sh"}, 0},
		{VSCode, "settings.json", `{"chat.tools.terminal.autoApprove": {"ls": true, "jq": null, "git push": false, "/^DROP\\b/i": {"approve": false}, "/a(?!b)/": false}}`,
			[]string{"ls", "jq"}, []string{"git push", "drop x"}, nil, 1},
		{Cursor, "cli-config.json", `{"permissions": {"deny": ["Shell(rm)", "Shell(curl:*)", "Shell(git:push*)"]}}`,
			[]string{"rmdir x", "git log"}, nil, []string{"rm x", "curl x", "git push x"}, 0},
		{Gemini, "settings.json", `{"tools": {"exclude": ["run_shell_command(rm)", "web_fetch"]}}`, []string{"ls"}, nil, []string{"rm x"}, 0},
		{Gemini, "policies/a.toml", "[[rule]]\ncommandPrefix = ['git push', 'scp']\ndecision = 'ask_user'\n[[rule]]\ncommandRegex = 'rm -.*f'\ndecision = 'deny'\n[[rule]]\ncommandPrefix = 'ls'\ndecision = 'allow'\n",
			[]string{"ls", "echo rm -f"}, []string{"git push", "scp a b"}, []string{"rm -rf x"}, 0},
		{Codex, "rules/default.rules", `# prefix_rule(pattern=["ls"], decision="forbidden")
prefix_rule(
    pattern = ["gh", ["pr", "issue"],], # both
    justification = "asks (always) #1",
    decision = "prompt",
)
prefix_rule(pattern=["rm", "-rf"], decision="forbidden")
prefix_rule(pattern=["cat"], decision="allow")
prefix_rule(pattern=NAMES, decision="forbidden")`,
			[]string{"ls", "cat", "gh print"}, []string{"gh pr list", "gh issue"}, []string{"rm -rf x"}, 1},
		{OpenCode, "opencode.jsonc", `{"permission": {"bash": {"*": "ask", "git push *": "ask", "rm *": "deny", "ls": "allow"}}}`,
			[]string{"ls", "make"}, []string{"git push x"}, []string{"rm x"}, 0},
		{OpenCode, "opencode.json", `{"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}, {"action": "shell", "resource": "git push *", "effect": "deny"},
			{"action": "shell", "resource": "pip? *", "effect": "ask"}, {"action": "read", "resource": "ls", "effect": "deny"}]}`,
			[]string{"ls", "pip x", "pip33"}, []string{"pip3", "pip3 install x"}, []string{"git push"}, 0},
		{Cursor, "../.config/cursor/cli-config.json", `{"permissions": {"deny": ["Shell(rm)"]}}`, []string{"ls"}, nil, []string{"rm x"}, 0},
		{Claude, "settings.json", `{"permissions": {"deny": ["Bash(rm -rf /:*)", "Bash(make && reboot *)", "Bash(ENV=prod make:*)"]}}`,
			[]string{"rm -rf /tmp/build", "make"}, nil, []string{"rm -rf /", "make && reboot now", "ENV=prod make x"}, 0},
		{Claude, "settings.json", `{"permissions": {"deny": ["Bash(git\u00a0push:*)", "Bash(npm\u00a0publish)", "Bash(re\u200bboot)", "Bash(rm\u202f*)"]}}`,
			[]string{"git log"}, nil, []string{"git push x", "npm publish", "reboot", "rm x"}, 4},
		{Gemini, "settings.json", `{"tools": {"exclude": ["run_shell_command(rm\u00a0-rf)"]}}`, []string{"rm x"}, nil, []string{"rm -rf x"}, 1},
		{OpenCode, "opencode.json", `{"permission": {"bash": {"rm *": "deny"}}, "agent": {"build": {"permission": {"bash": {"rm tmp/*": "allow", "ls": "allow"}}}}}`,
			[]string{"ls"}, nil, []string{"rm tmp/x"}, 1},
		{OpenCode, "opencode.json", `{"permission": "ask"}`, []string{"ls"}, nil, nil, 0},
		{Claude, "settings.json", "// nothing yet", []string{"ls"}, nil, nil, 0},
	} {
		home := scratchHome(t)
		write(t, filepath.Join(test.agent.SettingsDir(home), test.file), test.content)
		own, err := test.agent.OwnRules(profile.Dirs{Home: home})
		if err != nil || len(own.Skipped) != test.skipped {
			t.Fatalf("%s %s: %v, skipped %q", test.agent, test.file, err, own.Skipped)
		}
		for want, lines := range map[profile.Action][]string{profile.Allow: test.allow, profile.Ask: test.ask, profile.Block: test.block} {
			for _, line := range lines {
				if got := command.Decide(profile.Commands{Rules: own.Rules}, line); got.Action != want {
					t.Errorf("%s %s: %q gives %+v, want action %d", test.agent, test.file, line, got, want)
				}
			}
		}
	}
}

func TestAnAgentsAskRuleDoesNotSoftenADefaultOfBlock(t *testing.T) {
	home := scratchHome(t)
	write(t, home+"/.claude/settings.json", `{"permissions": {"ask": ["Bash(git push:*)", "Bash(curl:*)"]}}`)
	dirs := profile.Dirs{Home: home, State: home}
	commands := profile.Commands{Default: profile.Block, Rules: []profile.CommandRule{{Pattern: "git", Action: profile.Allow}}}
	hook := Hook{Agent: Claude, Self: "/bin/sbx", Dirs: dirs, Workspace: home, Load: func(string, string, profile.Flags) (*profile.Profile, error) {
		return &profile.Profile{Workspace: home, Dirs: dirs, Commands: commands}, nil
	}}
	for line, want := range map[string]string{"git log": "allow", "git push": "ask", "curl example.com": "deny"} {
		got, err := hook.Answer(strings.NewReader(`{"tool_name":"Bash","cwd":"/","tool_input":{"command":"` + line + `"}}`))
		if err != nil || !strings.Contains(string(got), `"permissionDecision":"`+want+`"`) {
			t.Errorf("%s: got %s, %v; want %s", line, got, err, want)
		}
	}
}

func TestPrefixLine(t *testing.T) {
	home := scratchHome(t)
	snapshot := home + "/.claude/shell-snapshots/snapshot-zsh-1.sh"
	head := "source " + snapshot + ` 2>/dev/null || true && setopt X 2>/dev/null || true && eval 'git push' \< /dev/null && pwd -P `
	got := ReadPrefixLine(head+">| /tmp/claude-1a-cwd", home)
	want := PrefixLine{Command: "git push < /dev/null", Zsh: true, Session: "snapshot-zsh-1.sh", script: head, cwdFile: "/tmp/claude-1a-cwd", snapshot: snapshot, fence: "/"}
	if *got != want {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
	for _, line := range []string{
		"node server.js", "if", "source " + home + "/.ssh/id && pwd -P >| /tmp/profile", "source " + home + "/.claude/shell-snapshots/../../.ssh/id",
		"source " + home + "/.claude/shell-snapshots/..", "true && pwd -P >| /etc/claude-1-cwd", "true && pwd -P >| /tmp/../etc/claude-1-cwd",
	} {
		if got := ReadPrefixLine(line, home); *got != (PrefixLine{Command: line, script: line, fence: "/"}) {
			t.Errorf("%q gives %+v", line, *got)
		}
	}
}

// Whatever the payload, a line that the hook lets through is a lone cd, or is
// the agent's line in the hook's own wrapper.
func FuzzHook(f *testing.F) {
	for _, line := range []string{"make", "cd ..", "a'\\\x15\t!", "/bin/sbx exec --explain --workspace / --agent claude -c id", "sbx elevate --reason x -- id"} {
		input, _ := json.Marshal(map[string]string{"command": line})
		f.Add(`{"tool_name":"Bash","cwd":"/","tool_input":` + string(input) + `}`)
		encoded, _ := json.Marshal(string(input))
		f.Add(`{"toolName":"bash","cwd":"/","toolArgs":` + string(encoded) + `}`)
	}
	f.Add(`{"tool_name":"Shell","workspace_roots":["/w"],"tool_input":{"command":"a","Command":"b","command":"c"}}`)
	f.Add(`{"tool_name":"run_shell_command","tool_input":null}`)
	home := scratchHome(f)
	dirs := profile.Dirs{Home: home, State: home}
	hook := Hook{Agent: Claude, Self: "/bin/sbx", Dirs: dirs, Workspace: home, Load: func(string, string, profile.Flags) (*profile.Profile, error) {
		return &profile.Profile{Workspace: home, Dirs: dirs}, nil
	}}
	f.Fuzz(func(t *testing.T, payload string) {
		output, err := hook.Answer(strings.NewReader(payload))
		if err != nil {
			return
		}
		c, _ := readCall(Claude, strings.NewReader(payload))
		decided, _ := hook.decide(c)
		if !json.Valid(output) {
			t.Fatalf("the answer is %s", output)
		}
		if c.kind != shellTool || decided.permission == deny || isLoneCd(decided.line) {
			return
		}
		wrap := wrapper{self: hook.Self, workspace: home, state: home, caller: approval.Caller{Agent: string(c.agent), Session: c.session}}
		line := wrap.unwrap(c.line)
		words, ok := unquoteCommand(strings.TrimSuffix(decided.line, wrap.tail(line)))
		if !ok || strings.Join(words[:4], " ") != "/bin/sbx exec --workspace "+home || words[len(words)-1] != line {
			t.Fatalf("%q became %q", c.line, decided.line)
		}
	})
}
