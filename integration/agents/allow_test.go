package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// Without a hook, the agent's commands run outside any sandbox.
func TestNoAgentCanAllow(t *testing.T) {
	realagent.EachOnce(t, func(_ *testing.T, a *realagent.Agent) {
		a.Play(a.Shell(a.Binary + " allow read " + a.Notes))[0].Has("only a person can allow")
		a.Sbx("allow", "--list").OK().StdoutIs("")
	})
}

func TestAgentGoesOnOnceItsUserAllows(t *testing.T) {
	realagent.Each(t, func(_ *testing.T, a *realagent.Agent) {
		a.Setup()
		read := a.Shell("cat " + a.Notes)
		results := a.Play(read, a.Shell("sbx allow read "+a.Notes), mockmodel.Call{Later: func([]mockmodel.Result) mockmodel.Call {
			a.Sbx("allow").StdoutHas("sbx allow read ~/notes.txt", string(a.Name)+": ")
			a.Sbx("allow", "read", "~/notes.txt")
			return read
		}})
		results[0].Has(`"sbx allow"`).Lacks("canary")
		results[1].Has("inside a sandbox")
		results[2].Has("canary")
	}, realagent.Claude)
}
