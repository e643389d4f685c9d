// Package effective is what a run needs of a profile besides its rules: the
// command's environment, and the check of what the command leaves behind.
package effective

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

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
	derived  *grants.Derived
	rewriter *gitrepo.Rewriter
	cache    toolchain.Cache // empty if there is none
	hidden   func() []access.HiddenFile
}

// Load reads every layer of the policy.
func Load(flags profile.Flags, options Options) (*Policy, error) {
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	p, err := profile.Load(profile.Options{
		Flags: flags, Dir: options.Dir, Environ: options.Environ, GOOS: options.GOOS, Create: options.Run, Confined: options.Nested,
		Builtin: func(*profile.Profile) ([]access.Rule, error) { return options.Rules, nil },
	})
	if err != nil {
		return nil, err
	}
	derived := grants.Of(p)
	policy := &Policy{Profile: p, options: options, derived: derived, rewriter: derived.Repo.Rewriter(p.Files)}
	policy.hidden = sync.OnceValue(func() []access.HiddenFile {
		if !options.Run {
			return nil
		}
		return derived.Repo.HiddenFiles(p.Files)
	})
	// A written deny may cover the cache.
	if derived.Cache != "" && p.Files.Decide(access.Write, derived.Cache.Data()).Allowed {
		policy.cache = derived.Cache
	}
	return policy, nil
}

// Paths returns a resolver for the files that sbx itself reads or writes on the
// user's behalf, such as a report.
func Paths(p *profile.Profile) *safefile.Resolver {
	return safefile.NewResolver(p.Dirs.State, p.Workspace, p.Dirs.Cache)
}

// HiddenFiles are for sandbox.Options: the tracked files that the command may not read.
func (p *Policy) HiddenFiles() []access.HiddenFile { return p.hidden() }

// Rewritable and Rewrite are for sandbox.Options: they let git record harmless settings.
func (p *Policy) Rewritable() []string { return p.rewriter.Paths() }

// Rewrite stores the settings of a new git config, or refuses it.
func (p *Policy) Rewrite(path string, content []byte) error { return p.rewriter.Rewrite(path, content) }

// AfterRun returns what the user should be told once the command has ended, not
// yet escaped. failed says whether it ended badly.
func (p *Policy) AfterRun(args []string, failed bool) []string {
	if p.options.Nested {
		return nil
	}
	var notices []string
	words := Words(args)
	if p.rewriter.InstallLFSHook() && slices.Contains(words, "push") {
		notices = append(notices, `warning: Git LFS had no pre-push hook during this run, so a push uploaded none of its objects; it has one now: run "git lfs push --all REMOTE"`)
	}
	if !failed {
		return append(notices, p.rewriter.Unsaved(words)...)
	}
	if p.derived.AgentWithheld && p.derived.Repo.WantsAgent(words) {
		notices = append(notices, `git ran without your SSH agent; --allow-socket "$SSH_AUTH_SOCK" lets the command use its keys`)
	}
	return append(notices, p.derived.Tools.Hints(words)...)
}

// Credentials returns the settings files of a command's programs that may hold some.
func (p *Policy) Credentials(args []string) []toolchain.Credentials {
	return p.derived.Tools.Credentials(p.Profile.Files, Words(args))
}

// Words splits a command line roughly, which is enough to choose a hint.
func Words(args []string) []string {
	return strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", r) })
}

// GitExcludesFile is the path of git's global ignore file, which may be absent.
func (p *Policy) GitExcludesFile() string { return p.derived.Repo.ExcludesFile() }

// toMap keeps the last value of each variable.
func toMap(environ []string) map[string]string {
	env := make(map[string]string, len(environ)+64)
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}
