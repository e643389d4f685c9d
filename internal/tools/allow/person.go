package allow

import (
	"errors"
	"fmt"
	"os"

	"github.com/sbx-run/sbx/internal/run"
)

// AgentVariable marks a command that an agent runs outside the sandbox by elevation.
const AgentVariable = "SBX_AGENT"

// toolCallVariables are set by agents for the commands of their tools.
var toolCallVariables = []string{
	AgentVariable, "AI_AGENT", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_CHILD_SESSION", "CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_CI",
	"GEMINI_CLI", "COPILOT_CLI", "COPILOT_AGENT", "CURSOR_AGENT", "OPENCODE",
}

// RequirePerson refuses to widen from a sandbox, or from an agent's tool call. In a
// sandbox the file rules are what stops it. Outside one nothing can stop a program
// that means to, so this only keeps an agent from following a hint that is its user's.
func RequirePerson(onTerminal bool) error {
	if run.Inside() {
		return errors.New("nothing can be allowed from inside a sandbox; the user can run the same line in a terminal of their own")
	}
	names := toolCallVariables
	if !onTerminal { // Claude Code's editor extensions also set it in the user's own terminals
		names = append([]string{"CLAUDECODE"}, names...)
	}
	for _, name := range names {
		if os.Getenv(name) != "" {
			return fmt.Errorf("only a person can allow that, and %s shows that an agent runs this; the user can run the same line in a terminal of their own", name)
		}
	}
	return nil
}
