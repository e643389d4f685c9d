package setup

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/command"
)

// registration is how an agent's settings name a hook.
type registration struct {
	// user is the user's file, and project the one below a workspace.
	user, project string
	event         string
	// handler names the hook, with %s for the command. If nested, it stands in a
	// list under the matcher, and otherwise beside it.
	handler string
	nested  bool
	// matcher selects the tools. The empty one is left out, and selects all.
	matcher string
	// versioned files need "version": 1.
	versioned bool
}

// everyTool lets a later sbx check more tools without a change of the settings.
const everyTool = ".*"

func registrationOf(a agent.Agent, home string) registration {
	in := func(name string) string { return filepath.Join(a.SettingsDir(home), name) }
	const plain = `{"type":"command","command":%s}`
	switch a {
	case agent.Claude:
		return registration{in("settings.json"), ".claude/settings.json", "PreToolUse", plain, true, everyTool, false}
	case agent.VSCode:
		// Copilot reads this directory too, and rejects a file with no version.
		return registration{filepath.Join(home, ".copilot/hooks/sbx-vscode.json"), ".github/hooks/sbx-vscode.json", "PreToolUse", plain, false, "", true}
	case agent.Copilot:
		return registration{in("hooks/sbx.json"), ".github/hooks/sbx.json", "preToolUse", `{"type":"command","bash":%s}`, false, "", true}
	case agent.Cursor:
		return registration{in("hooks.json"), ".cursor/hooks.json", "preToolUse", `{"command":%s,"failClosed":true}`, false, "Shell|Read|Write|Delete|Grep|WebFetch", true}
	case agent.Gemini:
		return registration{in("settings.json"), ".gemini/settings.json", "BeforeTool", plain, true, everyTool, false}
	case agent.Codex:
		return registration{in("hooks.json"), ".codex/hooks.json", "PreToolUse", plain, true, everyTool, false}
	}
	return registration{user: in("plugins/sbx.js"), project: ".opencode/plugins/sbx.js"}
}

// entry returns the element of the event's list that holds a handler.
func (r registration) entry(handler string) string {
	matcher := `{"matcher":` + text.JSONString(r.matcher)
	switch {
	case r.nested:
		return matcher + `,"hooks":[` + handler + `]}`
	case r.matcher != "":
		return matcher + "," + handler[1:]
	}
	return handler
}

func matcherOf(entry hujson.Value) string { return textOf(entry, "matcher") }

// covers reports whether a matcher selects all the tools that the hook checks.
func (r registration) covers(matcher string) bool {
	return matcher == r.matcher || matcher == "" || matcher == "*" || matcher == everyTool
}

// hookCommand is the command that the settings hold.
type hookCommand struct {
	self  string
	agent agent.Agent
}

// geminiFallback says something, since Gemini goes by a failed hook's output and
// lets the call pass if there is none.
const geminiFallback = "{ echo sbx: the hook failed >&2; exit 2; }"

// line blocks also when sbx is missing or killed, which agents would let pass.
func (h hookCommand) line(flags string) string {
	fallback := "exit 2"
	if h.agent == agent.Gemini {
		fallback = geminiFallback
	}
	return text.ShellQuote(h.self) + " hook " + string(h.agent) + flags + " || " + fallback
}

// split takes apart a line that runs "PROGRAM hook AGENT". flags are those that the
// user added. An ending such as "|| true" is not among them: it would let a
// command run after the hook has failed.
func (h hookCommand) split(line string) (program, flags string, ok bool) {
	match := regexp.MustCompile(`(?s)^(.+?) hook ` + string(h.agent) + `( .*?)??(?: *\|\| *(?:exit \d+|true|:|` + regexp.QuoteMeta(geminiFallback) + `))*$`).FindStringSubmatch(line)
	if match == nil {
		return "", "", false
	}
	words, ok := command.Literal(match[1])
	if !ok || len(words) != 1 {
		return "", "", false
	}
	return words[0], match[2], words[0] == h.self || filepath.Base(words[0]) == "sbx"
}

// find returns the string in entry that runs the hook, or nil.
func (h hookCommand) find(entry hujson.Value) (value *hujson.Value, flags string) {
	for _, key := range []string{"command", "bash"} {
		if value := lookUp(entry.Value, key); value != nil && value.Value.Kind() == '"' {
			if _, flags, ok := h.split(value.Value.(hujson.Literal).String()); ok {
				return value, flags
			}
		}
	}
	return nil, ""
}

// innerHooks returns the list of hooks under an entry's matcher, or an empty one.
func innerHooks(entry hujson.Value) *hujson.Array {
	if hooks := lookUp(entry.Value, "hooks"); hooks != nil {
		if array, ok := hooks.Value.(*hujson.Array); ok {
			return array
		}
	}
	return &hujson.Array{}
}

func (r registration) install(d *document, hook hookCommand) error {
	if r.versioned {
		if _, err := member[hujson.Literal](d, d.top(), "version", "1", 1); err != nil {
			return err
		}
	}
	hooks, err := member[*hujson.Object](d, d.top(), "hooks", "{}", 1)
	if err != nil {
		return err
	}
	entries, err := member[*hujson.Array](d, hooks, r.event, "[]", 2)
	if err != nil {
		return err
	}
	for _, entry := range entries.Elements {
		group := innerHooks(entry)
		for i, candidate := range append([]hujson.Value{entry}, group.Elements...) {
			value, flags := hook.find(candidate)
			if value == nil {
				continue
			}
			if value.Value.(hujson.Literal).String() != hook.line(flags) {
				value.Value = hujson.Literal(text.JSONString(hook.line(flags)))
			}
			switch {
			case r.covers(matcherOf(entry)):
			case i == 0 || len(group.Elements) == 1:
				lookUp(entry.Value, "matcher").Value = hujson.String(r.matcher)
			default: // the other hooks of the group keep their matcher
				moved := candidate.Clone()
				moved.Minimize()
				d.removeElement(group, i-1)
				return d.appendElement(entries, r.entry(moved.String()), 3)
			}
			return nil
		}
	}
	return d.appendElement(entries, r.entry(fmt.Sprintf(r.handler, text.JSONString(hook.line("")))), 3)
}

// remove takes the hook out, and with it the containers that only held it.
func (r registration) remove(d *document, hook hookCommand) (removed bool) {
	hooks := lookUp(d.top(), "hooks")
	if hooks == nil || lookUp(hooks.Value, r.event) == nil {
		return false
	}
	entries, ok := lookUp(hooks.Value, r.event).Value.(*hujson.Array)
	if !ok {
		return false
	}
	for i, entry := range slices.Backward(slices.Clone(entries.Elements)) {
		ours, _ := hook.find(entry)
		emptied := false
		inner := innerHooks(entry)
		for j, candidate := range slices.Backward(slices.Clone(inner.Elements)) {
			if value, _ := hook.find(candidate); value != nil {
				d.removeElement(inner, j)
				removed, emptied = true, len(inner.Elements) == 0
			}
		}
		if ours != nil || emptied {
			d.removeElement(entries, i)
			removed = true
		}
	}
	if removed {
		d.removeIfBare(hooks.Value.(*hujson.Object), r.event)
		d.removeIfBare(d.top(), "hooks")
	}
	return removed
}

// holdsNothing reports whether content says no more than an absent file would.
func holdsNothing(content []byte) bool {
	var members map[string]json.RawMessage
	if json.Unmarshal(content, &members) != nil {
		return false
	}
	delete(members, "version")
	return len(members) == 0
}
