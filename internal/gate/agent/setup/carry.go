package setup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/profile"
)

// carryRules copies the user's rules from the agent's settings into the user's
// policy, and names every rule, the project's too, that sbx will not enforce.
func (p *Plan) carryRules(o Options) error {
	path := o.Dirs.AgentRulesFile(string(o.Agent))
	switch {
	case o.Remove && o.Project != "":
		return nil
	case o.Remove:
		return p.generate(path, "", true)
	}
	commands, err := o.Agent.OwnRules(o.Dirs)
	if err != nil {
		return err
	}
	user, err := o.Agent.UserPolicy(o.Dirs)
	if err != nil {
		return err
	}
	p.warn(slices.Concat(commands.Skipped, user.Lost)...)
	p.nameProjectRules(o, commands.Skipped)

	var policy profile.Builder
	for _, rule := range commands.Rules {
		key := profile.KeyCommandBlock
		if rule.Action == profile.Ask {
			key = profile.KeyCommandAsk
		}
		if err := policy.Add(key, rule.Pattern, ""); err != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%s: only the hook applies the rule %s: %v", rule.Origin, rule.Pattern, err))
		}
	}
	for _, setting := range user.Settings {
		switch why := p.whyNotCopied(o, setting); {
		case why != "":
			p.leaveBehind(o, setting, why)
		case policy.Add(setting.Key, setting.Value, "") != nil:
			p.leaveBehind(o, setting, "it does not fit in a policy file")
		case setting.Widens():
			p.Notes = append(p.Notes, fmt.Sprintf("%s: carried over, and now allowed to every sbx run: %s", setting.Origin, setting))
		}
	}
	if o.Project != "" {
		return nil
	}
	document := policy.Document(generatedMark + string(o.Agent) + `", which also replaces and removes this file.`)
	content, err := document.YAML()
	if err != nil {
		return err
	}
	return p.generate(path, string(content), len(document.Settings) == 0)
}

func (p *Plan) warn(notes ...string) {
	for _, note := range notes {
		p.Notes = append(p.Notes, "warning: "+note)
	}
}

// nameProjectRules only warns of a file that cannot be read, which must not keep the
// hook from every other project. The hook will block calls in this one.
func (p *Plan) nameProjectRules(o Options, named []string) {
	if o.Workspace == "" {
		return
	}
	commands, errCommands := o.Agent.OwnRules(o.Dirs, o.Workspace)
	project, errProject := o.Agent.ProjectPolicy(o.Dirs, o.Workspace)
	if err := cmp.Or(errCommands, errProject); err != nil {
		p.warn(err.Error())
	}
	p.warn(slices.DeleteFunc(commands.Skipped, func(note string) bool { return slices.Contains(named, note) })...)
	p.warn(project.Lost...)
	for _, setting := range project.Settings {
		if !agent.HookApplies(setting) {
			p.leaveBehind(o, setting, "from a project's settings the hook takes only denied files and hosts")
		}
	}
}

// copiedKeys are the lists of Claude Code's sandbox block that are not denies of
// files or hosts.
var copiedKeys = []profile.Key{
	profile.KeyEnvDeny, profile.KeyAllowRead, profile.KeyAllowWrite, profile.KeyAllowedDomains,
	profile.KeyAllowSockets, profile.KeyAllowPorts, profile.KeyLocalServers,
}

// whyNotCopied returns "" for a setting of the user's that goes into the policy.
func (p *Plan) whyNotCopied(o Options, setting profile.Setting) string {
	file, _ := p.files.Follow(setting.Origin)
	switch {
	case agent.HookApplies(setting):
	case o.Agent != agent.Claude || !slices.Contains(copiedKeys, setting.Key):
		return "it would bind every sbx run, not only this agent's"
	case o.Project != "":
		return "--project leaves your own policy alone"
	case !setting.Widens():
	case p.files.Tainted(file.Path):
		return "a sandboxed command could have written that file"
	case hasLocks(o.Dirs):
		return "your policy or the system's locks some keys"
	}
	return ""
}

// leaveBehind names a setting, unless it is a grant of an agent whose grants sbx
// never copies: without those, commands can only do less.
func (p *Plan) leaveBehind(o Options, setting profile.Setting, why string) {
	if o.Agent == agent.Claude || !setting.Widens() {
		p.warn(fmt.Sprintf("%s: %s is not carried over: %s; for a policy that has it, run: sbx policy import %s", setting.Origin, setting, why, text.ShellQuote(setting.Origin)))
	}
}

// hasLocks reports whether a copied grant might be refused, and with it every run.
func hasLocks(dirs profile.Dirs) bool {
	files := []string{"/etc/sbx/policy.yaml", dirs.Config + "/policy.yaml"}
	for _, name := range safefile.Names(dirs.Config + "/policy.d") {
		files = append(files, dirs.Config+"/policy.d/"+name)
	}
	for _, file := range files {
		content, _ := safefile.ReadFollowing(file, profile.MaxFileSize)
		if document, err := profile.Parse(file, content); err == nil && len(document.Values(profile.KeyLocked)) > 0 {
			return true
		}
	}
	return false
}
