// Package setup installs sbx's hook in an agent's settings, and removes it.
package setup

import (
	"bytes"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/profile"
)

//go:embed opencode.js
var plugin string

// generatedMark is in the first line of each file that is wholly sbx's.
const generatedMark = `Written by "sbx setup `

// geminiRule has the lowest priority, so that any rule of the user's outranks it.
const geminiRule = "# " + generatedMark + `gemini", which also replaces and removes this file.
# sbx runs a line that starts so only if its hook wrote it, and then in the sandbox.
[[rule]]
toolName = "run_shell_command"
commandPrefix = %s
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
`

// Options say what to set up.
type Options struct {
	Agent agent.Agent
	// Self is the absolute path of sbx.
	Self string
	Dirs profile.Dirs
	// Project, if set, is the workspace whose settings get the hook. Otherwise
	// the user's do.
	Project string
	// Workspace, if set, is the project that the user is in. Its settings may keep
	// the hook from running.
	Workspace string
	Remove    bool
}

// Plan is what setup would do. It has no changes if all is already as wanted.
type Plan struct {
	Changes []Change
	// Notes are for the user, and not yet escaped.
	Notes []string

	files *safefile.Resolver
}

// Prepare reads the settings and works out the changes, but writes nothing.
func Prepare(o Options) (Plan, error) {
	plan, err := prepareChanges(o)
	if err != nil || o.Remove {
		return plan, err
	}
	plan.Notes = append(plan.Notes, advice(o.Agent)...)
	for _, problem := range examine(o, plan.Changes).Problems {
		plan.Notes = append(plan.Notes, "warning: "+problem.Cause, "remedy: "+problem.Remedy)
	}
	return plan, nil
}

func prepareChanges(o Options) (Plan, error) {
	r := registrationOf(o.Agent, o.Dirs.Home)
	path := r.user
	plan := Plan{files: safefile.NewResolver(o.Dirs.State, o.Dirs.Cache)}
	if o.Project != "" {
		// A cloned repository's link must not send the write elsewhere either.
		path, plan.files = filepath.Join(o.Project, r.project), safefile.NewResolver(o.Dirs.State, o.Dirs.Cache, o.Project)
	}
	// The rules come first, so that a failure leaves no hook without them.
	err := plan.carryRules(o)
	if err != nil {
		return Plan{}, fmt.Errorf("%w\nnothing was changed", err)
	}
	if o.Agent == agent.OpenCode {
		err = plan.generate(path, strings.Replace(plugin, `"SBX_PATH"`, string(hujson.String(o.Self)), 1), o.Remove)
	} else {
		err = plan.merge(path, r, o)
	}
	if err != nil {
		return Plan{}, fmt.Errorf("%s: %w\nnothing was changed; repair that file or move it away", path, err)
	}
	if o.Agent == agent.Gemini && o.Project == "" { // it ignores a project's rules
		rule := fmt.Sprintf(geminiRule, text.JSONString(agent.HookedPrefix(o.Self)))
		err = plan.generate(filepath.Join(o.Agent.SettingsDir(o.Dirs.Home), "policies/sbx.toml"), rule, o.Remove)
	}
	return plan, err
}

func (p *Plan) add(change Change) {
	if !bytes.Equal(change.Before, change.After) {
		p.Changes = append(p.Changes, change)
	}
}

func (p *Plan) merge(path string, r registration, o Options) error {
	change, err := readChange(p.files, path)
	if err != nil {
		return err
	}
	d, err := parseDocument(change.Before)
	if err != nil {
		return err
	}
	hook := hookCommand{o.Self, o.Agent}
	switch {
	case !o.Remove:
		err = r.install(d, hook)
	case !r.remove(d, hook):
		return nil
	}
	change.After = d.bytes()
	// A link belongs to whoever made it, such as a dotfiles manager.
	if !change.isLink() && holdsNothing(change.After) {
		change.After = nil
	}
	p.add(change)
	return err
}

// generate plans a file that is wholly sbx's.
func (p *Plan) generate(path, content string, remove bool) error {
	change, err := readChange(p.files, path)
	if err != nil {
		return err
	}
	firstLine, _, _ := bytes.Cut(change.Before, []byte("\n"))
	switch foreign := len(change.Before) > 0 && !bytes.Contains(firstLine, []byte(generatedMark)); {
	case foreign && remove:
	case foreign:
		return fmt.Errorf("%s was not written by sbx", filepath.Base(path))
	case remove:
		p.add(change)
	default:
		change.After, change.encoding = []byte(content), agent.Encoding{}
		p.add(change)
	}
	return nil
}

func advice(a agent.Agent) []string {
	const blocks = `an ask rule blocks until you run "sbx approvals add"`
	switch a {
	case agent.Claude:
		return []string{"restart Claude Code"}
	case agent.Copilot:
		return []string{"rules given to Copilot with --deny-tool do not match a wrapped line; repeat them under commands.block"}
	case agent.Gemini:
		return []string{"Gemini CLI shows a hook's question from version 0.72, on Linux; otherwise " + blocks}
	}
	if !a.HasPrompt() {
		return []string{string(a) + " shows no prompt for a hook, so " + blocks}
	}
	return nil
}
