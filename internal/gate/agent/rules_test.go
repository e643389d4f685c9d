package agent

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

// A repository may hold any of these files.
func TestOutsizedRuleFilesAreRefused(t *testing.T) {
	numbered := func(format string, count int) string {
		var all strings.Builder
		for i := range count {
			fmt.Fprintf(&all, format, i)
		}
		return all.String()
	}
	denying := func(count int) string { return `{"permissions": {"deny": [` + numbered(`"Bash(c%d)",`, count) + `]}}` }
	for _, c := range []struct {
		agent               Agent
		file, content, want string
	}{
		{Claude, ".claude/settings.json", `{"a":` + strings.Repeat("[", 1_000_000), "limit of 1000 levels"},
		{Claude, ".claude/settings.json", denying(maxOwnRules), ""},
		{Claude, ".claude/settings.json", denying(100_000), "more than 10000 rules"},
		{Gemini, ".gemini/policies/a.toml", numbered("k%d=1\n", 300_000), "larger than 256 KiB"},
	} {
		home := scratchHome(t)
		write(t, filepath.Join(home, "project", c.file), c.content)
		_, err := c.agent.OwnRules(profile.Dirs{Home: home}, filepath.Join(home, "project"))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s of %d bytes: got %v, want %q", c.file, len(c.content), err, c.want)
		}
	}
}

// Whatever an agent's file holds, the rules taken from it only tighten.
func FuzzOwnRules(f *testing.F) {
	for _, seed := range []string{
		`{"permissions": {"ask": ["Bash(git push:*)", "Shell(rm)"], /* c */ "deny": ["Bash(sudo *)",]}}`,
		`{"chat.tools.terminal.autoApprove": {"/^rm\\b/i": false, "bin/": {"approve": false}}}`,
		`{"tools": {"exclude": ["run_shell_command(git push)"]}}`,
		"[[rule]]\ndecision = \"deny\"\ncommandPrefix = [\"a b\"]\ncommandRegex = \"c+\"\n",
		`prefix_rule(pattern = ["git", ["push", 'pull']], decision = "prompt") # c`,
		`{"permission": {"bash": {"git *": "ask"}}, "permissions": [{"action": "shell", "resource": "rm *", "effect": "deny"}]}`,
		"\xff\xfe{\x00}\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		text, _ := decode(content)
		for _, agent := range []Agent{Claude, VSCode, Gemini, Codex, OpenCode} {
			for _, format := range agent.ruleFormats() {
				var found OwnRules
				_ = format.read(&found, text) // what was found before an error must be sound too
				for _, rule := range found.Rules {
					if !rule.OnlyTightens || rule.Action != profile.Ask && rule.Action != profile.Block {
						t.Errorf("%s: %q gave %+v", agent, content, rule)
					}
				}
			}
		}
	})
}

// What runs is a part of the line, and only a snapshot of Claude Code's is opened for it.
func FuzzReadPrefixLine(f *testing.F) {
	home := scratchHome(f)
	snapshots := filepath.Join(Claude.SettingsDir(home), "shell-snapshots")
	f.Add("source SNAPSHOTS/snapshot-bash-1.sh && eval 'make' < /dev/null && pwd -P >| /tmp/claude-1a2b-cwd")
	f.Add("source SNAPSHOTS/../x || true; eval a b && pwd -P >| 'x y'")
	f.Fuzz(func(t *testing.T, line string) {
		line = strings.ReplaceAll(line, "SNAPSHOTS", snapshots)
		p := ReadPrefixLine(line, home)
		if !strings.HasPrefix(line, p.script) || p.cwdFile == "" && (p.script != line || p.Command != line) ||
			p.snapshot != "" && filepath.Dir(p.snapshot) != snapshots {
			t.Errorf("%q became %+v", line, p)
		}
	})
}
