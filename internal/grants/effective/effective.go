// Package effective joins a written policy with what git and the toolchains
// need. Every command loads its policy here, so that what "why" and "show" say
// is what a run enforces.
package effective

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/hostfs"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// cacheVariable tells an sbx inside the sandbox which cache the tools use.
const cacheVariable = "SBX_CACHE"

// Options say what a policy is loaded for. The zero value suits a command that
// only inspects: nothing is created.
type Options struct {
	// Dir is the current directory, and Environ the environment. Their zero
	// values mean those of this process.
	Dir     string
	Environ []string
	// Run creates what a run needs: the workspace's cache, and the missing
	// allowWrite directories.
	Run bool
	// Nested says that this process is itself in a sandbox. The outer run's
	// caches and settings then stay as they are.
	Nested bool
	// GOOS, if set, asks for the rules of another system.
	GOOS string
	// Rules are further built-in rules, such as those of a CI runner.
	Rules []access.Rule
}

// Policy is a resolved profile, and what follows from it for a run.
type Policy struct {
	Profile *profile.Profile

	options  Options
	repo     *gitrepo.Repo
	rewriter *gitrepo.Rewriter
	tools    *toolchain.Tools
	cache    toolchain.Cache // empty if there is none
	// agentWithheld is true if the user has an SSH agent and the command has not.
	agentWithheld bool
}

// Load reads every layer of the policy and adds the built-in rules for git and
// the toolchains.
func Load(flags profile.Flags, options Options) (*Policy, error) {
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	policy := &Policy{options: options}
	p, err := profile.Load(profile.Options{
		Flags: flags, Dir: options.Dir, Environ: options.Environ, GOOS: options.GOOS,
		Create: options.Run, Confined: options.Nested, Builtin: policy.builtinRules,
	})
	if err != nil {
		return nil, err
	}
	// The profile drops grants of missing paths, but the first run will make these.
	if !options.Run && policy.cache != "" && !hostfs.Exists(policy.cache.Data()) {
		p.Files = p.Files.With(policy.cache.Rules()...)
	}
	if policy.cache != "" && !p.Files.Decide(access.Write, policy.cache.Data()).Allowed {
		policy.cache = "" // a written deny covers it
	}
	p.Notices = append(p.Notices, policy.repo.Notices...)
	policy.Profile, policy.rewriter = p, policy.repo.Rewriter(p.Files)
	return policy, nil
}

func (p *Policy) builtinRules(partial *profile.Profile) ([]access.Rule, error) {
	getenv := p.getenv(partial)
	var err error
	p.repo, err = gitrepo.Inspect(gitrepo.Options{
		Workspace: partial.Workspace, Dir: partial.Dir, Home: partial.Dirs.Home,
		ReadOnly: partial.Uses(profile.PresetReadOnly), Getenv: getenv,
	})
	if err != nil {
		return nil, err
	}
	p.tools = toolchain.New(toolchain.Host{Workspace: partial.Workspace, Dir: partial.Dir, Home: partial.Dirs.Home, CacheRoot: partial.Dirs.Cache, Getenv: getenv})
	rules := slices.Concat(p.repo.Rules, p.tools.Rules(), p.options.Rules, p.agentRules(partial, getenv("SSH_AUTH_SOCK")))
	if p.cache = p.chooseCache(partial, getenv(cacheVariable)); p.cache != "" {
		rules = append(rules, p.cache.Rules()...)
	}
	return rules, nil
}

// chooseCache returns "" where no cache can be kept, as in a read-only home.
func (p *Policy) chooseCache(partial *profile.Profile, outer string) toolchain.Cache {
	if p.options.Nested {
		// The variable may lie, but the outer sandbox bounds what it can open.
		if filepath.IsAbs(outer) {
			return toolchain.Cache(outer)
		}
		return ""
	}
	cache := toolchain.CacheFor(partial.Dirs.Cache, partial.Workspace)
	if p.options.Run && cache.Use(partial.Workspace) != nil {
		return ""
	}
	return cache
}

// agentRules open the public files that go with a granted SSH agent, so that ssh
// can check a server and git can sign. Only a Named grant reaches into ~/.ssh.
func (p *Policy) agentRules(partial *profile.Profile, agent string) []access.Rule {
	if p.agentWithheld = agent != ""; agent == "" || len(partial.Network.AllowSockets) == 0 {
		return nil
	}
	socket, err := filepath.EvalSymlinks(agent)
	if err != nil || !slices.Contains(partial.Network.AllowSockets, socket) {
		return nil
	}
	p.agentWithheld = false
	var rules []access.Rule
	for _, path := range append(p.repo.PublicKeys, knownHosts(partial)) {
		rules = append(rules, access.Rule{Path: path, Effect: access.AllowRead, Class: access.Named, Origin: "built-in: comes with the SSH agent"})
	}
	return rules
}

func knownHosts(p *profile.Profile) string { return p.Dirs.Home + "/.ssh/known_hosts" }

// Rewritable and Rewrite are for sandbox.Options: they let git record which
// remote branch a branch tracks.
func (p *Policy) Rewritable() []string { return p.rewriter.Paths() }

// Rewrite stores the tracking settings of a new git config, or refuses it.
func (p *Policy) Rewrite(path string, content []byte) error { return p.rewriter.Rewrite(path, content) }

// AfterRun returns what the user should be told once the command has ended, not
// yet escaped. failed says whether it ended badly.
func (p *Policy) AfterRun(args []string, failed bool) []string {
	if p.options.Nested {
		return nil
	}
	var notices []string
	words := strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", r) })
	if !failed {
		return p.rewriter.Unsaved(words)
	}
	if p.agentWithheld && p.repo.WantsAgent(words) {
		notices = append(notices, `git ran without your SSH agent; --allow-socket "$SSH_AUTH_SOCK" lets the command use its keys`)
	}
	return append(notices, p.tools.Hints(p.Profile.Files, words)...)
}

// GitExcludesFile is the path of git's global ignore file, which may be absent.
func (p *Policy) GitExcludesFile() string { return p.repo.ExcludesFile() }

// toMap keeps the last value of each variable.
func toMap(environ []string) map[string]string {
	env := make(map[string]string, len(environ)+64)
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}
