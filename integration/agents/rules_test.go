package agents

import (
	"testing"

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
