package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
)

// maxPayload is generous because some agents send every tool's call, whole
// files included.
const maxPayload = 32 << 20

// toolKind is how the hook deals with a tool.
type toolKind uint8

const (
	otherTool toolKind = iota
	shellTool
	// bypassTool reaches a shell in a way that cannot be wrapped.
	bypassTool
	// directTool uses files or the network itself.
	directTool
)

// object is a JSON object whose values pass through untouched. Unlike a struct
// it matches keys exactly, as the agent does: "Command" is not "command".
type object map[string]json.RawMessage

// call is a tool call as a hook sees it.
type call struct {
	// agent is who sent it, which may not be whose settings named the hook.
	agent Agent
	// snakeCase is false for Copilot's own spelling of the payload.
	snakeCase bool
	session   string
	cwd       string
	roots     []string
	// transcript is the file in which the agent keeps this conversation.
	transcript string
	// persona is which of OpenCode's agents made the call, if the plugin knows.
	persona string
	// unattended is set if the agent is known to approve its own prompts.
	unattended bool

	tool string
	kind toolKind
	// The agent's model chose these. line is a shellTool's, and uses a directTool's.
	input object
	line  string
	uses  []use
}

func readCall(configured Agent, from io.Reader) (call, error) {
	content, err := io.ReadAll(io.LimitReader(from, maxPayload+1))
	if err != nil {
		return call{}, fmt.Errorf("cannot read the payload: %w", err)
	}
	if len(content) > maxPayload {
		return call{}, fmt.Errorf("the payload is larger than %d MiB", maxPayload>>20)
	}
	var payload object
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\ufeff")), &payload); err != nil {
		return call{}, fmt.Errorf("standard input is not a hook's JSON object: %w", err)
	}
	return callOf(configured, payload)
}

func callOf(configured Agent, payload object) (call, error) {
	if event := payload.text("hook_event_name", "hookEventName"); event != "" && event != "BeforeTool" && !strings.EqualFold(event, "PreToolUse") {
		return call{}, fmt.Errorf("the event %q cannot rewrite a command; run \"sbx setup %s\"", event, configured)
	}
	c := call{
		snakeCase:  payload["toolName"] == nil,
		session:    payload.text("conversation_id", "session_id", "sessionId"),
		cwd:        payload.text("cwd"),
		persona:    payload.text("persona"),
		transcript: payload.text("transcript_path"),
		unattended: payload.text("permission_mode") == "bypassPermissions",
		tool:       payload.text("tool_name", "toolName"),
	}
	if c.tool == "" {
		return call{}, errors.New("the payload names no tool")
	}
	if roots := payload["workspace_roots"]; roots != nil && json.Unmarshal(roots, &c.roots) != nil {
		return call{}, errors.New("the payload's workspace_roots is not a list of paths")
	}
	c.agent, c.kind = sender(configured, payload, c.tool), kindOf(c.tool)
	if c.kind != shellTool && c.kind != directTool {
		return c, nil
	}
	err := c.readInput(payload)
	return c, err
}

// sender sees through agents that also run the hooks in another's settings.
func sender(configured Agent, payload object, tool string) Agent {
	switch {
	case payload["toolName"] != nil:
		return Copilot
	case payload["cursor_version"] != nil || tool == "Shell":
		return Cursor
	case tool == "run_shell_command":
		return Gemini
	case tool == "run_in_terminal" || tool == "runTerminalCommand":
		return VSCode
	case payload["timestamp"] == nil || configured != Claude && configured != VSCode:
		return configured
	case tool == strings.ToLower(tool):
		return VSCode
	case tool == "Bash" || useKindOf(tool) != 0 && tool != "editFiles":
		return Copilot // in this spelling it uses Claude Code's names
	}
	return configured
}

func kindOf(tool string) toolKind {
	switch strings.ToLower(tool) {
	case "bash", "shell", "monitor", "run_in_terminal", "runterminalcommand", "run_shell_command":
		return shellTool
	case "powershell", "write_bash", "write_powershell", "send_to_terminal", "create_and_run_task", "run_task",
		"runtests", "run_notebook_cell", "run_vscode_command", "install_extension":
		return bypassTool
	}
	if useKindOf(tool) != 0 {
		return directTool
	}
	return otherTool
}

func (c *call) readInput(payload object) (err error) {
	raw := payload["tool_input"]
	if !c.snakeCase {
		raw = payload["toolArgs"]
	}
	var encoded string
	if json.Unmarshal(raw, &encoded) == nil {
		raw = []byte(encoded)
	}
	uses := useKindOf(c.tool)
	switch {
	case json.Unmarshal(raw, &c.input) == nil:
	case uses == patching: // Copilot sends the bare patch
		c.input = object{"patch": []byte(text.JSONString(encoded))}
	default:
		return fmt.Errorf("the input of %s is not a JSON object", c.tool)
	}
	if c.tool == "Monitor" && c.input["command"] == nil { // it watches a WebSocket
		uses = fetching
	}
	if uses != 0 {
		c.kind = directTool
		c.uses, err = c.readUses(uses)
		return err
	}
	var line *string
	if json.Unmarshal(c.input["command"], &line) != nil || line == nil {
		return fmt.Errorf("the input of %s holds no \"command\" string", c.tool)
	}
	c.line = *line
	if strings.Contains(c.line+c.session, "\x00") {
		return errors.New("the call holds a NUL byte, which no shell can pass on")
	}
	if c.agent == Codex {
		c.uses = patchLineUses(c.line)
	}
	if c.uses != nil {
		c.kind = directTool
	}
	return nil
}

func checkLength(line string) error {
	if len(line) > command.MaxLine {
		return fmt.Errorf("the command is longer than %d bytes; put it in a script", command.MaxLine)
	}
	return nil
}

// text returns the first of the keys that holds a string which is not empty.
func (o object) text(keys ...string) string {
	found := ""
	for _, key := range keys {
		var value string
		_ = json.Unmarshal(o[key], &value)
		found = cmp.Or(found, value)
	}
	return found
}

// texts returns every string that the keys hold, alone or in a list.
func (o object) texts(keys ...string) (found []string) {
	for _, key := range keys {
		var list []json.RawMessage
		if json.Unmarshal(o[key], &list) != nil {
			list = []json.RawMessage{o[key]}
		}
		for _, item := range list {
			if value := (object{key: item}).text(key); value != "" {
				found = append(found, value)
			}
		}
	}
	return found
}
