package integration

import (
	"encoding/json"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestHookRepeatsEachValueOfAFlag(t *testing.T) {
	w := harness.New(t)
	w.Need("bash")
	w.Write("one", harness.Canary)
	w.Write("two", harness.Canary)
	const line = "cat one two; echo ran"
	w.BareSh(line).OK().StdoutHas(harness.Canary)

	payload := `{"session_id":"s1","cwd":` + hookJSON(w.Project) + `,"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"` + line + `"}}`
	var answer struct {
		HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
	}
	result := w.WithEnv("CLAUDE_PROJECT_DIR="+w.Project).WithStdin(payload).Sbx("hook", "claude", "--deny-read", "one", "--deny-read", "two").OK()
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil {
		t.Fatal(err)
	}
	w.Bare("bash", "-c", answer.HookSpecificOutput.UpdatedInput.Command).OK().StdoutIs("ran\n")
}
