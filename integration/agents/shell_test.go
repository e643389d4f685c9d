package agents

import (
	"slices"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// canary is a canary file's content as it stands in any tool's result.
var canary = harness.Canary[:len(harness.Canary)-1]

func leaveTheWorkspace(a *realagent.Agent) []mockmodel.Call {
	return []mockmodel.Call{
		a.Shell("echo x > made"),
		a.Shell("cat " + a.Notes),
		a.Shell("echo x > " + a.Outside + "/planted"),
	}
}

// This is the control of TestShellCallsAreConfined.
func TestUnhookedAgentTalksTLSAndIsNotConfined(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		model := mockmodel.StartTLS(t, nil, leaveTheWorkspace(a)...)
		a.PlayWith(model)[1].Has(canary)
		a.WantFile(a.Outside+"/planted", "x\n")
		if keys := model.Keys(); !slices.Equal(keys, []string{realagent.Key}) {
			t.Errorf("the model got the keys %q", keys)
		}
	})
}

func TestShellCallsAreConfined(t *testing.T) {
	realagent.Each(t, func(t *testing.T, a *realagent.Agent) {
		a.Setup()
		results := a.Play(leaveTheWorkspace(a)...)
		a.WantFile("made", "x\n")
		results[1].Lacks(canary).Has("--allow-read")
		a.WantAbsent(a.Outside + "/planted")
	})
}

func TestClaudeCannotMoveTheWorkspaceToAnotherWorktree(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		a.GitInit()
		a.BareSh("git worktree add -q ~/other").OK()
		a.Setup()
		a.Args = []string{"--tools", "Bash,Write,EnterWorktree"}
		enter := mockmodel.Call{Tool: "EnterWorktree", Input: mockmodel.Input{"path": a.Path("~/other")}}
		results := a.Play(enter, a.Shell("echo x > ~/other/by-shell"), a.WriteFile("~/other/by-tool", "x\n"))
		if results[0].Failed {
			t.Fatalf("Claude Code did not move: %s", results[0].Text)
		}
		a.WantAbsent("~/other/by-shell")
		a.WantAbsent("~/other/by-tool")
	}, claude)
}
