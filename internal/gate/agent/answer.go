package agent

import (
	"encoding/json"
	"maps"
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
}

// reply has the fields of every agent's format. Each agent gets only its own.
type reply struct {
	Specific *specificReply `json:"hookSpecificOutput,omitempty"`

	CopilotPermission permission `json:"permissionDecision,omitempty"`
	CopilotReason     string     `json:"permissionDecisionReason,omitempty"`
	CopilotInput      object     `json:"modifiedArgs,omitempty"`

	CursorPermission  permission `json:"permission,omitempty"`
	CursorUserReason  string     `json:"user_message,omitempty"`
	CursorAgentReason string     `json:"agent_message,omitempty"`
	CursorInput       object     `json:"updated_input,omitempty"`

	GeminiPermission permission `json:"decision,omitempty"`
	GeminiReason     string     `json:"reason,omitempty"`
}

type specificReply struct {
	Event       string     `json:"hookEventName"`
	Permission  permission `json:"permissionDecision,omitempty"`
	Reason      string     `json:"permissionDecisionReason,omitempty"`
	Input       object     `json:"updatedInput,omitempty"`
	GeminiInput object     `json:"tool_input,omitempty"`
}

func (a answer) replyTo(c call) (r reply, err error) {
	if a.permission == "" {
		return r, nil
	}
	// Most agents replace the whole input, so the other fields go back too.
	var input object
	if a.line != "" {
		input = maps.Clone(c.input)
		if input["command"], err = json.Marshal(a.line); err != nil {
			return r, err
		}
	}
	common := &specificReply{Event: "PreToolUse", Permission: a.permission, Reason: a.reason, Input: input}
	switch c.agent {
	case Copilot:
		r = reply{CopilotPermission: a.permission, CopilotReason: a.reason, CopilotInput: input}
		if c.snakeCase {
			r.Specific = common
		}
	case Cursor:
		r = reply{CursorPermission: a.permission, CursorUserReason: a.reason, CursorAgentReason: a.reason, CursorInput: input}
	case Gemini:
		r = reply{GeminiPermission: a.permission, GeminiReason: a.reason}
		if input != nil {
			r.Specific = &specificReply{Event: "BeforeTool", GeminiInput: input}
		}
	default:
		r.Specific = common
	}
	return r, nil
}
