package agents

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/mockmodel"
	"github.com/sbx-run/sbx/integration/internal/realagent"
)

// Claude Code itself says what its rules mean: its Read tool must refuse just the
// files that the imported policy denies.
func TestImportedReadRulesMeanWhatTheyDoInClaudeCode(t *testing.T) {
	realagent.EachOnce(t, func(t *testing.T, a *realagent.Agent) {
		rules := []string{"bare", "./dotted", "/rooted", "**/deep", "tree/**", "./dottedtree/**", "/rootedtree/**", "two/parts", "*.pem", "//**/everywhere", "star/*.txt", "slashed/"}
		for i, rule := range rules {
			rules[i] = "Read(" + rule + ")"
		}
		settings, _ := json.Marshal(map[string]map[string][]string{"permissions": {"deny": rules}})
		a.Write(".claude/settings.json", string(settings))
		a.Write("~/imported.yaml", a.Sbx("policy", "import", ".claude/settings.json").OK().Stdout)

		var files []string
		var calls []mockmodel.Call
		for name := range strings.FieldsSeq("plain bare dotted rooted deep tree/x dottedtree/x rootedtree/x two/parts a.pem everywhere star/a.txt star/b/a.txt slashed/x") {
			for _, file := range []string{name, "sub/" + name} {
				files, calls = append(files, file), append(calls, a.ReadFile(a.Write(file, harness.Canary)))
			}
		}
		for i, result := range a.Play(calls...) {
			why := a.Sbx("policy", "why", "--policy", a.Path("~/imported.yaml"), "read", files[i])
			if result.Failed != (why.Code != 0) {
				t.Errorf("Claude Code refused %s: %v, but sbx says\n%s", files[i], result.Failed, why.Stdout)
			}
		}
	}, realagent.Claude)
}
