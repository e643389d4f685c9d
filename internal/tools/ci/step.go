// Package ci runs a script as one step of a CI job, under the rules of package
// cirunner, and reports denials in the runner's own formats.
package ci

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/grants/cirunner"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxScript bounds the script, which the command rules must parse.
const maxScript = 1 << 20

// FindBase stands for the commit that the runner names as the base.
const FindBase = "auto"

// Options say what to run.
type Options struct {
	Script string
	Args   []string
	Flags  profile.Flags
	// Grants are the values of --allow-runner.
	Grants []string
	// Base, if set, is the commit to take the policy from, or FindBase.
	Base string
	// Log receives workflow commands.
	Log io.Writer
	// Execute runs the request, as "sbx exec" would.
	Execute func(execute.Request) (execute.Result, error)
}

// Run runs a script with bash, as a CI step.
func Run(options Options) (execute.Result, error) {
	r := cirunner.Runner{Getenv: os.Getenv}
	result, home, err := runStep(r, options)
	if r.IsGitHub() {
		annotate(options.Log, result, home, err)
	}
	return result, err
}

func runStep(r cirunner.Runner, options Options) (result execute.Result, home string, err error) {
	notices, err := takeBasePolicy(r, &options)
	if err != nil {
		return result, "", fmt.Errorf("--base-policy: %w", err)
	}
	policy, err := loadPolicy(r, options)
	if err != nil {
		return result, "", err
	}
	p := policy.Profile
	script, err := readScript(p, options.Script)
	if err != nil {
		return result, "", err
	}
	files, err := holdResults(r)
	if err != nil {
		return result, "", err
	}
	defer files.close()
	// These are the options of GitHub's own bash, which a custom shell does not get.
	bash := []string{"bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "--", options.Script}
	request := execute.Request{Request: run.Request{Policy: policy, Args: append(bash, options.Args...), Env: r.CommandFileVariables(p)}, Line: script}
	request.Watch, request.Unattended, request.Notices = transcript.Both, true, notices
	if r.IsGitHub() || r.IsGitLab() {
		request.Notices = append(request.Notices, exposedToken(p)...)
	}
	result, err = options.Execute(request)
	return result, p.Dirs.Home, errors.Join(err, files.finish(stepSummary(result, p.Dirs.Home)))
}

// takeBasePolicy adds the base commit's policy to the flags. If that has none, the
// checkout's own is still not trusted: anyone can open the first pull request.
func takeBasePolicy(r cirunner.Runner, options *Options) (notices []string, err error) {
	if options.Base == "" {
		return nil, nil
	}
	workspace, dirs, err := run.Locate(options.Flags, "")
	if err != nil {
		return nil, err
	}
	paths, commit := safefile.NewResolver(dirs.State, workspace, dirs.Cache), options.Base
	if commit == FindBase {
		if commit, err = r.BaseCommit(paths); err != nil {
			return nil, err
		}
	}
	if options.Flags.Base, err = cirunner.BasePolicy(paths, workspace, commit); err != nil || options.Flags.Base != nil {
		return nil, err
	}
	return []string{fmt.Sprintf("the base commit %.7s has no %s, so this step runs under sbx's defaults and its flags; "+
		"the file's grants apply once it is merged, and until then --observe lets hosts through", commit, profile.FileName)}, nil
}

func loadPolicy(r cirunner.Runner, options Options) (*effective.Policy, error) {
	if err := r.Grant(options.Grants, &options.Flags); err != nil {
		return nil, err
	}
	rules, err := r.Rules(options.Script)
	if err != nil {
		return nil, err
	}
	return run.LoadPolicy(options.Flags, "", rules...)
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
	content, err := effective.Paths(p).Read(absolute, maxScript)
	if err != nil {
		return "", fmt.Errorf("cannot read the script, which may have up to 1 MiB: %w", err)
	}
	return string(content), nil
}

// exposedToken warns of a checkout that keeps its token where git must be able
// to read it, as GitLab and actions/checkout before v6 do.
func exposedToken(p *profile.Profile) []string {
	config := filepath.Join(p.Workspace, ".git", "config")
	content, err := safefile.ReadFollowing(config, maxScript)
	if err != nil || !profile.IsSecretValue(string(content)) || !p.DecidePath(access.Read, config).Allowed {
		return nil
	}
	return []string{"warning: the step can read the token in .git/config; remove it first " +
		"(persist-credentials: false, or git remote set-url)"}
}
