// Package agent answers the pre-tool hooks of coding agents, so that each shell
// line they run goes through sbx, and their file and fetch tools obey the same
// policy: one that they did not choose.
package agent

import (
	"fmt"
	"strings"
)

// Agent is a coding agent, by its name on sbx's command line.
type Agent string

// The agents.
const (
	Claude   Agent = "claude"
	VSCode   Agent = "vscode"
	Copilot  Agent = "copilot"
	Cursor   Agent = "cursor"
	Gemini   Agent = "gemini"
	Codex    Agent = "codex"
	OpenCode Agent = "opencode"
)

// Names lists the agents.
func Names() []string {
	return []string{string(Claude), string(VSCode), string(Copilot), string(Cursor), string(Gemini), string(Codex), string(OpenCode)}
}

// Named returns the agent of that name.
func Named(name string) (Agent, error) {
	for _, known := range Names() {
		if strings.EqualFold(name, known) {
			return Agent(known), nil
		}
	}
	return "", fmt.Errorf("unknown agent %q; choose one of %s", name, strings.Join(Names(), ", "))
}

// HasPrompt reports whether the agent asks its user when a hook answers "ask".
// The others would run the line without a question, or without the rewrite.
func (a Agent) HasPrompt() bool { return a == Claude || a == VSCode || a == Copilot }

// typesLines reports whether the agent may type a line into an interactive shell.
func (a Agent) typesLines() bool { return a == VSCode || a == Cursor || a == Copilot }

// projectVariable names the variable in which the agent tells hooks where the
// user started it.
func (a Agent) projectVariable() string {
	switch a {
	case Claude:
		return "CLAUDE_PROJECT_DIR"
	case Cursor:
		return "CURSOR_PROJECT_DIR"
	case Gemini:
		return "GEMINI_PROJECT_DIR"
	case Copilot:
		return "COPILOT_PROJECT_DIR"
	}
	return ""
}
