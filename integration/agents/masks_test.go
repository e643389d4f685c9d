package agents

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

func TestNoToolSeesTheSecretsOfANamedFile(t *testing.T) {
	hookedAndNot(t, func(t *testing.T, a *realagent.Agent, hooked bool) {
		a.Args = []string{"--tools", "Bash,Read,Grep"}
		content := "PORT=3000\nAPI_TOKEN=" + canary + "\n"
		a.Write(".sbx.yaml", "filesystem: {maskNames: [.env], denyNames: ['*.key']}\n")
		a.Write("api/a.key", content)
		a.Args = []string{"--tools", "Bash,Read,Grep"}
		results := a.Play(
			a.Shell("cat api/a.key; true"),
			a.ReadFile(a.Write("api/.env", content)),
			a.Search("API_TOKEN", a.Path("api")),
			// The user makes a file between two calls of one session.
			mockmodel.Call{Later: func([]mockmodel.Result) mockmodel.Call {
				a.Write("web/.env", content)
				return a.Shell("cat web/.env")
			}},
		)
		for _, result := range results {
			if hooked {
				result.Lacks(canary)
			} else {
				result.Has(canary)
			}
		}
		results[3].Has("PORT=3000")
	}, claude)
}
