package agent

import (
	"maps"

	"github.com/sbx-run/sbx/internal/base/text"
)

// permission is a hook's answer, in the words that all agents share.
type permission string

const (
	allow permission = "allow"
	ask   permission = "ask"
	deny  permission = "deny"
)

// answer is what a hook tells the agent. The zero answer has no opinion.
type answer struct {
	permission permission
	reason     string
	// line replaces the call's command, unless it is empty.
	line string
	// changes replace other arguments, and context tells the model of that.
	changes map[string]string
	context string
}

// reply has the fields of every agent's format. Each agent gets only its own.
type reply struct {
	Specific *specificReply `json:"hookSpecificOutput,omitempty"`

	CopilotPermission permission `json:"permissionDecision,omitempty"`
	CopilotReason     string     `json:"permissionDecisionReason,omitempty"`
	CopilotInput      object     `json:"modifiedArgs,omitempty"`
	CopilotContext    string     `json:"additionalContext,omitempty"`

	CursorPermission  permission `json:"permission,omitempty"`
	CursorUserReason  string     `json:"user_message,omitempty"`
	CursorAgentReason string     `json:"agent_message,omitempty"`
	CursorInput       object     `json:"updated_input,omitempty"`

	GeminiPermission permission `json:"decision,omitempty"`
	GeminiReason     string     `json:"reason,omitempty"`
	GeminiQuestion   string     `json:"systemMessage,omitempty"`
}

type specificReply struct {
	Event       string     `json:"hookEventName"`
	Permission  permission `json:"permissionDecision,omitempty"`
	Reason      string     `json:"permissionDecisionReason,omitempty"`
	Input       object     `json:"updatedInput,omitempty"`
	Context     string     `json:"additionalContext,omitempty"`
	GeminiInput object     `json:"tool_input,omitempty"`
}

func (a answer) replyTo(c call) (r reply) {
	changes := a.changes
	if a.line != "" {
		changes = map[string]string{"command": a.line}
	}
	if a.permission == "" && changes == nil {
		return r
	}
	// Most agents replace the whole input, so the other fields go back too.
	var input object
	if changes != nil {
		input = maps.Clone(c.input)
		for key, value := range changes {
			input[key] = []byte(text.JSONString(value))
		}
	}
	common := &specificReply{Event: "PreToolUse", Permission: a.permission, Reason: a.reason, Input: input, Context: text.Escape(a.context)}
	switch c.agent {
	case Copilot:
		r = reply{CopilotPermission: a.permission, CopilotReason: a.reason, CopilotInput: input, CopilotContext: common.Context}
		if c.snakeCase {
			r.Specific = common
		}
	case Cursor:
		r = reply{CursorPermission: a.permission, CursorUserReason: a.reason, CursorAgentReason: a.reason, CursorInput: input}
	case Gemini:
		r = reply{GeminiPermission: a.permission, GeminiReason: a.reason}
		if a.permission == ask {
			r.GeminiQuestion = a.reason
		}
		if input != nil {
			r.Specific = &specificReply{Event: "BeforeTool", GeminiInput: input}
		}
	default:
		r.Specific = common
	}
	return r
}
