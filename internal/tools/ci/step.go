package ci

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/base/hostfs"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxScript bounds the script, which the command rules must parse.
const maxScript = 1 << 20

// Options say what to run.
type Options struct {
	Script string
	Args   []string
	Flags  profile.Flags
	// Grants are the values of --allow-runner.
	Grants []string
	// Log receives workflow commands.
	Log io.Writer
	// Execute runs the request, as "sbx exec" would.
	Execute func(run.Request) (run.Result, error)
}

// Run runs a script with bash, as a CI step.
func Run(options Options) (run.Result, error) {
	r := runner{os.Getenv}
	result, home, err := r.run(options)
	if r.isGitHub() {
		annotate(options.Log, result, home, err)
	}
	return result, err
}

func (r runner) run(options Options) (result run.Result, home string, err error) {
	policy, err := r.loadPolicy(options)
	if err != nil {
		return result, "", err
	}
	p := policy.Profile
	script, err := readScript(p, options.Script)
	if err != nil {
		return result, "", err
	}
	files, err := r.holdResults()
	if err != nil {
		return result, "", err
	}
	defer files.close()
	if r.isGitHub() || r.isGitLab() {
		p.Notices = append(p.Notices, exposedToken(p)...)
	}
	// These are the options of GitHub's own bash, which a custom shell does not get.
	bash := []string{"bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "--", options.Script}
	result, err = options.Execute(run.Request{
		Policy: policy, Args: append(bash, options.Args...), Line: script, Env: r.commandFileVariables(p),
	})
	return result, p.Dirs.Home, errors.Join(err, files.finish(summaryTable(result, p.Dirs.Home)))
}

func (r runner) loadPolicy(options Options) (*effective.Policy, error) {
	if err := errors.Join(r.grant(options.Grants, &options.Flags), r.checkLegacyCommands(options.Grants)); err != nil {
		return nil, err
	}
	script, err := filepath.Abs(options.Script)
	if err != nil {
		return nil, err
	}
	var rules []access.Rule
	switch {
	case r.isGitHub():
		if rules, err = r.gitHubRules(); err != nil {
			return nil, err
		}
	case r.isGitLab():
		rules = r.gitLabRules()
	}
	// The script is one of the files that are closed to other steps.
	rules = slices.DeleteFunc(rules, func(rule access.Rule) bool { return rule.Path == script })
	return run.LoadPolicy(options.Flags, append(rules, opened(access.AllowRead, "the step's script", script)...)...)
}

func readScript(p *profile.Profile, path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(absolute); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is not a script file; to run a command or a line, use sbx exec", path)
	}
	// sbx must not read, and so log, what the command could not.
	if verdict := p.DecidePath(access.Read, absolute); !verdict.Allowed {
		return "", fmt.Errorf("the script %q is unreadable under %s; move it, or change that rule", path, verdict.Rule)
	}
	content, err := hostfs.ReadFile(absolute, maxScript)
	if err != nil {
		return "", fmt.Errorf("cannot read the script, which may have up to 1 MiB: %w", err)
	}
	return string(content), nil
}

// exposedToken warns of a checkout that keeps its token where git must be able
// to read it, as GitLab and actions/checkout before v6 do.
func exposedToken(p *profile.Profile) []string {
	config := filepath.Join(p.Workspace, ".git", "config")
	content, err := hostfs.ReadFile(config, maxScript)
	if err != nil || !profile.IsSecretValue(string(content)) || !p.DecidePath(access.Read, config).Allowed {
		return nil
	}
	return []string{"warning: the step can read the token in .git/config; remove it first " +
		"(persist-credentials: false, or git remote set-url)"}
}
