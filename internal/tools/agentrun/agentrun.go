// Package agentrun prepares "sbx run": a whole coding agent in one sandbox.
//
// What an agent needs becomes one more layer of the policy, so that denies and locks
// hold for it, and a private directory. The package enforces nothing itself.
package agentrun

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Names lists the built-in agents.
func Names() (names []string) {
	for _, known := range catalog {
		names = append(names, known.name)
	}
	return names
}

// Launch is an agent that is about to run. New makes one, and writes nothing.
type Launch struct {
	needs
	flags profile.Flags
	// written is the policy before the agent's needs are added.
	written *profile.Profile
	files   *safefile.Resolver
	self    string
	// args are the user's, for the agent.
	args []string
	// user is the agent's settings directory outside, and private its state inside.
	user, private string

	// found holds keys and base URLs from the user's settings, by variable.
	found map[string]string
	// userLogin is the login outside, if there is one that cannot be brokered.
	userLogin []byte

	layer profile.Document
	// brokered names the keys in use for the model.
	brokered []string
	// hasLogin says that the agent runs with a login in its private directory.
	hasLogin bool
	links    []link
	rules    []access.Rule
	notices  []string
}

// New works out what the agent called name needs here.
func New(flags profile.Flags, name string, args []string) (_ *Launch, err error) {
	if run.Inside() {
		return nil, errors.New("sbx run cannot work inside another sbx sandbox, where it can add no host and broker no key; run it outside")
	}
	l := &Launch{flags: flags, args: slices.Clone(args), found: map[string]string{}}
	if l.written, err = profile.Load(profile.Options{Flags: flags}); err != nil {
		return nil, err
	}
	dirs := l.written.Dirs
	if l.written.Network.Unrestricted {
		return nil, fmt.Errorf("sbx run needs the proxy for the agent's key, and network.unrestricted (%s) turns it off; allow the domain \"*\" instead", l.written.Origin(profile.KeyUnrestricted))
	}
	if l.needs, err = needsOf(strings.ToLower(name), l.written); err != nil {
		return nil, err
	}
	if err := l.checkProgram(); err != nil {
		return nil, err
	}
	if l.self, err = os.Executable(); err != nil {
		return nil, err
	}
	l.files, l.private = effective.Paths(l.written), PrivateDir(dirs, l.written.Workspace, l.name)
	if l.adapter != nil {
		l.user = agent.Agent(l.name).SettingsDir(dirs.Home)
		// Its own sandbox is switched off, and would have enforced these.
		own := profile.Flags{Workspace: l.written.Workspace}
		if err := errors.Join(agent.Agent(l.name).AddOwnDenies(&own, dirs), l.adapter.inspect(l)); err != nil {
			return nil, err
		}
		l.flags = agent.WithDenies(l.flags, own)
	}
	if err := l.planNetwork(); err != nil {
		return nil, err
	}
	l.planFiles()
	return l, nil
}

// needsOf adds what the policy says of an agent to what sbx knows of it.
func needsOf(name string, p *profile.Profile) (needs, error) {
	known := needs{name: name}
	builtin := slices.IndexFunc(catalog, func(n needs) bool { return n.name == name })
	if builtin >= 0 {
		known = catalog[builtin]
	}
	known.command, known.apis = []string{name}, slices.Clone(known.apis)
	i := slices.IndexFunc(p.Agents, func(a profile.Agent) bool { return a.Name == name })
	if i < 0 && builtin < 0 {
		return known, unknownAgent(name, p)
	}
	if i < 0 {
		return known, nil
	}
	const why = "the policy's agents entry"
	own := p.Agents[i]
	reasons := func(values []string, suffix string) (list []reasoned) {
		for _, value := range values {
			list = append(list, reasoned{value + suffix, why})
		}
		return list
	}
	if own.Command != nil {
		known.command = slices.Clone(own.Command)
		if rest, inHome := strings.CutPrefix(own.Command[0], "~/"); inHome {
			known.command[0] = filepath.Join(p.Dirs.Home, rest)
		}
	}
	if len(own.Keys) > 0 && len(own.Hosts) == 0 {
		return known, fmt.Errorf("agents.%s has keys but no hosts; a key goes only to the hosts that are named for it", name)
	}
	known.hosts = reasons(own.Hosts, "")
	for _, key := range own.Keys {
		known.apis = append(known.apis, api{keys: []string{key}, hosts: known.hosts, extra: builtin >= 0})
	}
	known.pass, known.set, known.read = slices.Concat(known.pass, own.Env), slices.Concat(known.set, reasons(own.State, "=$STATE")), slices.Concat(known.read, reasons(own.Read, ""))
	return known, nil
}

func unknownAgent(name string, p *profile.Profile) error {
	if i := slices.IndexFunc(p.Ignored, func(s profile.Setting) bool { return s.Key == profile.KeyAgents && s.Name == name }); i >= 0 {
		return fmt.Errorf("the agent %s is defined in %s, which is not trusted; review that file, then run \"sbx trust\"", name, p.Ignored[i].Origin)
	}
	names := Names()
	for _, own := range p.Agents {
		if !slices.Contains(names, own.Name) {
			names = append(names, own.Name)
		}
	}
	return fmt.Errorf("unknown agent %.100q; choose one of %s, or define it under \"agents\" in your policy\nto run any other command in the sandbox, use sbx exec", name, strings.Join(names, ", "))
}

// checkProgram applies only block rules: the other command rules are about what the agent runs.
func (l *Launch) checkProgram() error {
	if _, err := exec.LookPath(l.command[0]); err != nil && !errors.Is(err, exec.ErrDot) && !l.written.Env.Sets("PATH") {
		return fmt.Errorf("%s is not installed, or not on PATH; %s", l.command[0], cmp.Or(prefixed("install it with: ", l.install), "install it, or correct its command in the policy"))
	}
	blocks := *l.written
	blocks.Commands.Default, blocks.Commands.Mode = profile.Allow, profile.ModeAllowAll
	return approval.Check(approval.Request{Profile: &blocks, Args: slices.Concat(l.command, l.args)})
}

func prefixed(prefix, value string) string {
	if value == "" {
		return ""
	}
	return prefix + value
}

// Describe returns what the agent gets, as a policy with the reasons in comments.
func (l *Launch) Describe() ([]byte, error) {
	described := l.layer
	lines := slices.Concat([]string{"What \"sbx run " + l.name + "\" adds to the policy here."}, l.notices)
	for _, rule := range l.rules {
		lines = append(lines, fmt.Sprintf("%s %s (%s)", rule.Effect, denial.Abbreviate(rule.Path, l.written.Dirs.Home), rule.Origin))
	}
	for _, variable := range l.set {
		lines = append(lines, fmt.Sprintf("sets %s (%s)", l.expand(variable.value), variable.why))
	}
	described.Comment = strings.Join(lines, "\n")
	return described.YAML()
}

func (l *Launch) expand(value string) string { return strings.ReplaceAll(value, "$STATE", l.private) }

// Request makes the private directory, and returns the run.
func (l *Launch) Request() (request execute.Request, err error) {
	layer, err := l.layer.YAML()
	if err != nil {
		return request, err
	}
	l.flags.Base = &profile.Text{Name: "sbx run --dry-run " + l.name, Content: layer}
	if err := l.makeDirs(); err != nil {
		return request, fmt.Errorf("cannot make the agent's private directory: %w; set XDG_STATE_HOME to a writable directory", err)
	}
	whole := &execute.Agent{Name: l.name, Hooked: l.adapter != nil, Routine: l.routine, Prepare: l.furnish}
	if request.Policy, err = run.LoadPolicy(l.flags, "", l.rules...); err != nil {
		return request, err
	}
	if whole.Policy, err = effective.Load(l.flags, effective.Options{Rules: l.rules}); err != nil {
		return request, err
	}
	p := request.Policy.Profile
	if verdict := p.Files.Decide(access.Write, l.private); !verdict.Allowed {
		return request, fmt.Errorf("%s denies the agent's private directory %s; narrow that rule, or set XDG_STATE_HOME to another place", verdict.Rule, l.private)
	}
	if p.Limits.Timeout > 0 && l.flags.Timeout == "" {
		l.notices = append(l.notices, fmt.Sprintf("limits.timeout (%s) ends the whole agent after %v; --timeout 0 lifts that", p.Origin(profile.KeyTimeout), p.Limits.Timeout))
	}
	request.Agent, request.Approved, request.Notices = whole, true, l.notices
	request.Args = slices.Concat(l.command, l.args)
	request.Environ, request.Env = l.environments()
	if l.adapter != nil {
		request.Args = slices.Concat(l.command, l.adapter.options(l), l.args)
		request.AdjustProxy = serveHook(agent.Agent(l.name), whole)
	}
	return request, nil
}

// environments returns the variables that the policy filters, and those that follow it.
func (l *Launch) environments() (offered, added []string) {
	offered = os.Environ()
	for name, value := range l.found {
		if os.Getenv(name) == "" {
			offered = append(offered, name+"="+value)
		}
	}
	added = []string{agent.RunVariable + "=" + l.name}
	for _, variable := range l.set {
		added = append(added, l.expand(variable.value))
	}
	if filepath.Base(os.Getenv(agent.PrefixVariable)) == filepath.Base(l.self) {
		added = append(added, agent.PrefixVariable+"=")
	}
	return offered, added
}
