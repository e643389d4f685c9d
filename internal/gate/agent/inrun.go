package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// RunVariable names the agent that "sbx run" has started, in its sandbox.
const RunVariable = "SBX_AGENT"

// Under "sbx run" the kernel confines every tool, so the hook rewrites nothing. It
// is in the sandbox too, where it cannot read the policy. So it sends an Event to
// the run, where RunHook applies the command rules and explains denials.

// Event is a hook's payload, with what only the hook's process can know.
type Event struct {
	// After says that the tool has run.
	After   bool            `json:"after"`
	Payload json.RawMessage `json:"payload"`
	Temp    string          `json:"temp"`
	// WillAsk says that Gemini CLI would show a question.
	WillAsk bool `json:"willAsk"`
}

// MaxEvent is the size limit of an encoded Event.
const MaxEvent = maxPayload

// NewEvent is called by the hook's process.
func (a Agent) NewEvent(after bool, payload []byte) Event {
	return Event{after, payload, os.Getenv("TMPDIR"), a == Gemini && !after && geminiWillAsk()}
}

// Steps explains the denials of tool calls, in lines for the model.
type Steps interface {
	Begin(key string)
	End(key, line, dir, output string, failed bool) []string
	Refuses(op access.Op, path, temp string) []string
}

// RunHook answers the events of one run. Any process in the sandbox can send one,
// so an answer grants nothing.
type RunHook struct {
	Agent Agent
	// Profile returns the policy with its command rules as they are now.
	Profile func() *profile.Profile
	Steps   Steps
}

// Answer returns the JSON for the hook to print.
func (h RunHook) Answer(event Event) ([]byte, error) {
	var payload object
	if err := json.Unmarshal(event.Payload, &payload); err != nil {
		return nil, fmt.Errorf("standard input is not a hook's JSON object: %w", err)
	}
	name := payload.text("hook_event_name")
	delete(payload, "hook_event_name")
	delete(payload, "hookEventName")
	c, err := callOf(h.Agent, payload)
	if err != nil && c.kind != directTool { // the kernel needs no help with a file tool
		return nil, err
	}
	if event.After {
		return text.JSON(h.after(c, payload, name))
	}
	decided, err := h.before(c, event)
	if err != nil {
		return nil, err
	}
	return text.JSON(decided.replyTo(c))
}

// stepKey identifies a call whose denials are collected while it runs, or is "".
func (c call) stepKey() string {
	switch {
	case c.kind == shellTool:
		return c.line + "\n"
	case len(c.uses) > 0 && c.uses[0].kind == fetching:
		return c.uses[0].target
	case strings.HasPrefix(c.tool, "mcp_"):
		return c.tool
	}
	return ""
}

func (h RunHook) before(c call, event Event) (result answer, err error) {
	if c.kind == shellTool {
		result, err = h.applyRules(c, c.agent.HasPrompt() && !c.unattended || event.WillAsk)
	}
	if key := c.stepKey(); key != "" {
		if err == nil && result.permission != deny {
			h.Steps.Begin(key)
		}
		return result, err
	}
	const maxUses = 100
	for _, u := range c.uses[:min(len(c.uses), maxUses)] {
		op, path := access.Read, u.target
		if u.kind == writing {
			op = access.Write
		}
		if !filepath.IsAbs(path) && !strings.HasPrefix(path+"/", "~/") {
			path = filepath.Join(c.cwd, path)
		}
		if lines := h.Steps.Refuses(op, path, event.Temp); len(lines) > 0 {
			return answer{permission: deny, reason: forModel(lines)}, nil
		}
	}
	return answer{}, nil
}

// applyRules leaves an allowed line to the agent's own permission checks.
func (h RunHook) applyRules(c call, canAsk bool) (answer, error) {
	if err := checkLength(c.line); err != nil {
		return answer{}, err
	}
	request := approval.Request{Profile: h.Profile(), Line: c.line, Caller: approval.Caller{Agent: string(h.Agent), Session: c.session}}
	switch verdict, err := request.Decide(); {
	case err != nil, verdict.Action == profile.Allow:
		return answer{}, err
	case verdict.Action == profile.Block:
		request.Log(audit.Blocked, "policy", verdict)
		return refuse("the command is blocked: " + verdict.Reason), nil
	case !canAsk:
		request.Log(audit.Refused, "nobody to ask", verdict)
		return refuse(fmt.Sprintf("the command needs approval (%s), and this agent shows no prompt for a hook; %s", verdict.Reason, request.Remedy())), nil
	default:
		request.Log(audit.Asked, "agent's prompt", verdict)
		return answer{permission: ask, reason: text.Escape("sbx: approval needed: " + verdict.Reason + ": " + c.line)}, nil
	}
}

func (h RunHook) after(c call, payload object, eventName string) reply {
	key := c.stepKey()
	if key == "" {
		return reply{}
	}
	var output strings.Builder
	for _, field := range []string{"tool_response", "toolResult", "error"} {
		var value any // each agent has a shape of its own, and only the texts matter
		_ = json.Unmarshal(payload[field], &value)
		writeTexts(&output, value)
	}
	printed := output.String()
	const eachEnd = 32 << 10
	if len(printed) > 2*eachEnd {
		printed = printed[:eachEnd] + "\n" + printed[len(printed)-eachEnd:]
	}
	failed := payload.text("error") != "" || h.Agent.failurePattern().MatchString(printed)
	context := forModel(h.Steps.End(key, c.line, cmp.Or(c.cwd, "/"), printed, failed))
	switch {
	case context == "":
		return reply{}
	case c.agent == Copilot:
		return reply{CopilotContext: context}
	}
	return reply{Specific: &specificReply{Event: eventName, Context: context}}
}

// failurePattern matches the result of a command that failed. Codex does not give the status.
func (a Agent) failurePattern() *regexp.Regexp {
	if a == Codex {
		return regexp.MustCompile(`(?im)denied|not permitted|not found|no such file|could not|^(?:error|fatal)\b`)
	}
	return regexp.MustCompile(`(?m)^Exit Code: [1-9]|with exit code [1-9]`)
}

func writeTexts(out *strings.Builder, value any) {
	switch value := value.(type) {
	case string:
		out.WriteString(value + "\n")
	case []any:
		for _, item := range value {
			writeTexts(out, item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			writeTexts(out, value[key])
		}
	}
}

func forModel(lines []string) string {
	for i, line := range lines {
		lines[i] = "sbx: " + text.Escape(line)
	}
	return strings.Join(lines, "\n")
}
