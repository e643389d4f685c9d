package setup

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/profile"
)

// Health says whether an agent's calls go through sbx, as far as its settings tell.
type Health struct {
	Agent agent.Agent `json:"agent"`
	// Hook is the file that holds the hook, or "".
	Hook string `json:"hook"`
	// Runs is false if the agent would start its commands without the hook.
	Runs     bool      `json:"runs"`
	Problems []Problem `json:"problems"`
}

// Problem is something that the user should change. It is not yet escaped.
type Problem struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// CheckAll examines each agent that is installed. workspace may be "". No agent
// is started.
func CheckAll(self string, dirs profile.Dirs, workspace string) []Health {
	all := []Health{}
	for _, name := range agent.Names() {
		a := agent.Agent(name)
		e := examine(Options{Agent: a, Self: self, Dirs: dirs, Workspace: workspace}, nil)
		_, absent := exec.LookPath(programOf(a))
		if e.Hook == "" && absent != nil && !safefile.Exists(a.SettingsDir(dirs.Home)) {
			continue
		}
		e.checkCurrent()
		all = append(all, e.Health)
	}
	return all
}

func programOf(a agent.Agent) string {
	if a == agent.VSCode {
		return "code"
	}
	return string(a)
}

// examination is one agent's check in progress.
type examination struct {
	Health
	options      Options
	registration registration
	files        *safefile.Resolver
	// pending are changes that count as made.
	pending []Change
	// hook is sbx's own entry, and program the sbx that it runs.
	hook    handler
	program string
	// prefixed says that commands reach sbx whatever becomes of the hook.
	prefixed bool
}

// handler is one hook in a settings file.
type handler struct {
	file, matcher, command string
	// group and index say where it stands, and settings is all of it.
	group, index int
	settings     hujson.Value
}

func examine(o Options, pending []Change) *examination {
	e := &examination{
		Health:  Health{Agent: o.Agent, Runs: true, Problems: []Problem{}},
		options: o, registration: registrationOf(o.Agent, o.Dirs.Home), pending: pending,
		files: safefile.NewResolver(o.Dirs.State, o.Dirs.Cache),
	}
	others := e.findHook()
	if e.prefixed = e.hasShellPrefix(); e.prefixed {
		others = nil // what they write goes through the prefix too
	}
	if e.Hook == "" {
		e.skips("there is no hook in "+e.registration.user, "run: sbx setup "+string(o.Agent))
		return e
	}
	if _, err := exec.LookPath(e.program); err != nil {
		e.warn("the hook runs "+e.program+", which is gone, so every call is blocked", e.rerun())
	}
	for _, other := range others {
		remedy := "make sure that it only allows or denies, or remove it"
		if o.Agent == agent.Claude {
			remedy += `, or also set ` + agent.PrefixVariable + `="$(command -v sbx)", which no hook can undo`
		}
		e.warn(fmt.Sprintf("another hook sees shell commands (%s in %s); if it rewrites one, its line can replace sbx's and run outside the sandbox", other.command, other.file), remedy)
	}
	switch o.Agent {
	case agent.Claude:
		e.checkClaude()
	case agent.Codex:
		e.checkCodex()
	case agent.Gemini:
		e.checkGemini()
	case agent.Copilot, agent.VSCode:
		if file, ok := e.isSet(true, append(e.ownSettings(), e.Hook), "disableAllHooks"); ok {
			e.warn(file+" sets disableAllHooks, with which commands may run outside the sandbox", "remove that setting")
		}
	}
	return e
}

func (e *examination) warn(cause, remedy string) {
	e.Problems = append(e.Problems, Problem{cause, remedy})
}

// skips records why the agent will not run the hook.
func (e *examination) skips(cause, remedy string) {
	e.Runs = false
	effect := "commands run outside the sandbox: "
	if e.prefixed {
		effect = "the shell prefix confines commands, but the file and fetch tools ignore the policy: "
	}
	e.warn(effect+cause, remedy)
}

func (e *examination) inProject() bool { return e.Hook != e.registration.user }

func (e *examination) rerun() string {
	if e.inProject() {
		return "run: sbx setup " + string(e.Agent) + " --project"
	}
	return "run: sbx setup " + string(e.Agent)
}

// checkCurrent reports what another setup would change.
func (e *examination) checkCurrent() {
	if e.Hook == "" {
		return
	}
	o := e.options
	if o.Self = e.program; e.inProject() {
		o.Project = o.Workspace
	}
	plan, err := prepareChanges(o)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		e.warn(cause, "repair that file, and "+e.rerun())
	}
	for _, change := range plan.Changes {
		cause := change.Path + " is out of date"
		if change.Path == e.Hook && (e.Agent == agent.OpenCode || !e.registration.covers(e.hook.matcher)) {
			cause = "the hook in " + e.Hook + " is out of date, so the agent's file and fetch tools may ignore the policy"
		}
		e.warn(cause, e.rerun())
	}
}

// read returns a file's text, or nothing if it is absent or cannot be read.
func (e *examination) read(path string) []byte {
	if i := slices.IndexFunc(e.pending, func(c Change) bool { return c.Path == path }); i >= 0 {
		return e.pending[i].After
	}
	content, _, _ := agent.ReadSettings(e.files, path)
	return content
}

// setting returns the value at a path of keys in the last of the files that has
// one, and that file.
func (e *examination) setting(files []string, keys ...string) (value *hujson.Value, file string) {
	for _, file := range slices.Backward(files) {
		d, err := parseDocument(e.read(file))
		if err != nil {
			continue
		}
		value = &d.root
		for _, key := range keys {
			if value != nil {
				value = lookUp(value.Value, key)
			}
		}
		if value != nil {
			return value, file
		}
	}
	return nil, ""
}

// isSet returns the file that gives a switch the value, if that is what counts.
func (e *examination) isSet(to bool, files []string, keys ...string) (file string, ok bool) {
	value, file := e.setting(files, keys...)
	return file, value != nil && value.Value.Kind() == hujson.Bool(to).Kind()
}

// findHook looks for sbx's hook, and returns the others that see shell commands.
func (e *examination) findHook() (others []handler) {
	if e.Agent == agent.OpenCode {
		return e.findPlugin()
	}
	for _, file := range e.hookFiles() {
		for _, h := range e.handlersIn(file) {
			program, owner := e.hookOf(h.command)
			switch {
			case owner == "" && matchesShell(h.matcher, e.Agent):
				others = append(others, h)
			case owner != e.Agent || e.Hook != "":
			case !matchesShell(h.matcher, e.Agent):
				e.warn(fmt.Sprintf("the matcher %q in %s leaves the shell tool out", h.matcher, file), "run: sbx setup "+string(e.Agent))
			default:
				e.Hook, e.hook, e.program = file, h, program
			}
		}
	}
	return others
}

// hookOf returns the sbx that a command runs as a hook, and for which agent.
func (e *examination) hookOf(command string) (program string, owner agent.Agent) {
	for _, name := range agent.Names() {
		hook := hookCommand{e.options.Self, agent.Agent(name)}
		if program, _, ok := hook.split(command); ok {
			return program, hook.agent
		}
	}
	return "", ""
}

func matchesShell(matcher string, a agent.Agent) bool {
	tool := map[agent.Agent]string{agent.Gemini: "run_shell_command", agent.Cursor: "Shell"}[a]
	if tool == "" {
		tool = "Bash"
	}
	matches, err := regexp.MatchString("(?i)"+strings.ReplaceAll(matcher, ",", "|"), tool)
	return matches || err != nil || a == agent.VSCode // it ignores matchers
}

func (e *examination) handlersIn(file string) (handlers []handler) {
	events := []string{e.registration.event}
	if e.Agent == agent.Copilot || e.Agent == agent.VSCode {
		events = []string{"preToolUse", "PreToolUse"}
	}
	for _, event := range events {
		list, _ := e.setting([]string{file}, "hooks", event)
		for group, entry := range elements(list) {
			candidates := innerHooks(entry).Elements
			if len(candidates) == 0 {
				candidates = []hujson.Value{entry}
			}
			for index, candidate := range candidates {
				if command := textOf(candidate, "command", "bash", "url"); command != "" {
					handlers = append(handlers, handler{file, matcherOf(entry), command, group, index, candidate})
				}
			}
		}
	}
	return handlers
}

func (e *examination) findPlugin() (others []handler) {
	for _, file := range e.hookFiles() {
		content := string(e.read(file))
		_, program, _ := strings.Cut(content, "\nconst sbx = ")
		program, _, _ = strings.Cut(program, ";\n")
		switch ours := strings.Contains(content, generatedMark) && hujson.Literal(program).IsValid(); {
		case ours && e.Hook == "":
			e.Hook, e.program = file, hujson.Literal(program).String()
		case !ours && strings.Contains(content, "execute.before"):
			others = append(others, handler{file: file, command: "a plugin"})
		}
	}
	return others
}

// hookFiles lists where the agent looks for hooks. Those that setup writes come first.
func (e *examination) hookFiles() []string {
	files := append([]string{e.registration.user}, e.inWorkspace(e.registration.project)...)
	switch e.Agent {
	case agent.Claude:
		files = slices.Concat(files, e.ownSettings(), e.claudePluginHooks())
	case agent.Copilot, agent.VSCode, agent.OpenCode:
		inDirs := files
		files = slices.Concat(files, e.ownSettings())
		for _, file := range inDirs {
			for _, name := range slices.Sorted(slices.Values(safefile.Names(filepath.Dir(file)))) {
				if slices.Contains([]string{".json", ".js", ".ts"}, filepath.Ext(name)) {
					files = append(files, filepath.Join(filepath.Dir(file), name))
				}
			}
		}
	}
	var distinct []string
	for _, file := range files {
		if !slices.Contains(distinct, file) {
			distinct = append(distinct, file)
		}
	}
	return distinct
}

func (e *examination) inWorkspace(names ...string) (files []string) {
	for _, name := range names {
		if e.options.Workspace != "" {
			files = append(files, filepath.Join(e.options.Workspace, name))
		}
	}
	return files
}

// elements returns the items of a list, and none of any other value.
func elements(value *hujson.Value) []hujson.Value {
	if value != nil {
		if array, ok := value.Value.(*hujson.Array); ok {
			return array.Elements
		}
	}
	return nil
}

// members is like elements for an object.
func members(value *hujson.Value) map[string]hujson.Value {
	found := map[string]hujson.Value{}
	if value != nil {
		if object, ok := value.Value.(*hujson.Object); ok {
			for _, member := range object.Members {
				found[member.Name.Value.(hujson.Literal).String()] = member.Value
			}
		}
	}
	return found
}

// textOf returns the first of an object's keys that holds a string, or "".
func textOf(object hujson.Value, keys ...string) string {
	for _, key := range keys {
		if value := lookUp(object.Value, key); value != nil && value.Value.Kind() == '"' {
			return value.Value.(hujson.Literal).String()
		}
	}
	return ""
}
