package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

func TestOpenCodeRulesBindTheirOwnAgent(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		a.Write("opencode.json", `{"agent": {"build": {"permission": {"bash": {"touch *": "deny"}}}}}`)
		a.Write(".opencode/agents/careful.md", "---\ndescription: Note: this is not YAML\nmode: primary\npermission:\n  bash:\n    \"mkdir *\": deny\n---\nBe careful.\n")
		a.Play(a.Shell("touch one"), a.Shell("mkdir two"))[0].Has("sbx: the command is blocked", "opencode.json")
		a.WantAbsent("one")
		a.Args = []string{"--agent", "careful"}
		a.Play(a.Shell("touch two/three"), a.Shell("mkdir four"))[1].Has("sbx: the command is blocked", "careful.md")
		a.WantFile("two/three", "")
		a.WantAbsent("four")
	}, opencode)
}

func TestClaudesDeniesStillBindItsCommands(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Write("~/.claude/settings.json", `{"permissions": {"deny": ["Read(**/*.pem)"]}, "sandbox": {"filesystem": {"allowRead": ["~/notes.txt"]}}}`)
		a.Write(".claude/settings.json", `{"permissions": {"deny": ["Read(./config/live)", "Edit(./vendor/lib/**)"]}}`)
		a.Write("deep/a.pem", harness.Canary)
		a.Write("config/live", harness.Canary)
		a.Mkdir("vendor/lib")
		// Claude Code itself looks at a line's words, but not into a script.
		a.Write("script", "cat deep/a.pem config/live; echo x > vendor/lib/new\n")
		a.Setup()
		results := a.Play(a.Shell("sh script"), a.Shell("cat ~/notes.txt"))
		results[0].Lacks(canary).Has("a.pem", "live")
		a.WantAbsent("vendor/lib/new")
		results[1].Has(canary)

		a.Sbx("setup", "claude", "--remove").OK()
		prefixed := *a
		prefixed.World = a.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + a.Binary)
		prefixed.Play(a.Shell("sh script"))[0].Lacks(canary).Has("a.pem", "live")
		a.WantAbsent("vendor/lib/new")

		a.Play(a.Shell("sh script"))[0].Has(harness.Canary + canary)
		a.WantFile("vendor/lib/new", "x\n")
	}, claude)
}
