package cirunner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// The variables that name a step's command files.
const (
	envFile     = "GITHUB_ENV"
	pathFile    = "GITHUB_PATH"
	stateFile   = "GITHUB_STATE"
	OutputFile  = "GITHUB_OUTPUT"
	SummaryFile = "GITHUB_STEP_SUMMARY"
	// The runner opens each path that a step lists in artifactsFile, outside the sandbox.
	artifactsFile = "GITHUB_ARTIFACTS"
	artifactsList = "GITHUB_ARTIFACTS_LIST"
)

// The values of --allow-runner.
const (
	grantEnv         = "env"
	grantPath        = "path"
	grantArtifacts   = "artifacts"
	grantCredentials = "credentials"
)

// gitHubRules describes a runner's directories. Hosted runners keep them in
// home, which is closed anyway; containers and self-hosted runners do not.
//
//	RUNNER/.credentials          a self-hosted runner's own identity
//	RUNNER/WORK/_actions         the code of later steps
//	RUNNER/WORK/_temp            RUNNER_TEMP: scripts, credentials, command files
//	RUNNER/WORK/REPO/REPO        the workspace
func (r Runner) gitHubRules() ([]access.Rule, error) {
	rules := slices.Concat(
		opened(access.AllowWrite, "the step's results", r.Paths(OutputFile, SummaryFile)...),
		opened(access.AllowRead, "the step's inputs", r.Paths("GITHUB_EVENT_PATH", "GITHUB_ACTION_PATH", artifactsList)...),
		rulesLike(access.Rule{Effect: access.AllowRead, Class: access.Builtin, Origin: "built-in: the runner's tools"}, r.Paths("RUNNER_TOOL_CACHE")...),
		readOnly("the runner's tools", r.Paths("RUNNER_TOOL_CACHE")...),
		steering(access.RunnerEnv, grantEnv, r.Paths(envFile)...),
		steering(access.RunnerPath, grantPath, r.Paths(pathFile)...),
		steering(access.RunnerArtifacts, grantArtifacts, r.Paths(artifactsFile)...),
		readOnly("steers later steps", r.Paths(stateFile, artifactsList)...),
	)
	for _, temp := range r.Paths("RUNNER_TEMP") {
		work := filepath.Dir(temp)
		// Scripts and SSH keys are named by a UUID, and hold secrets in the clear.
		private, err := entries(temp, func(entry os.DirEntry) bool {
			return isCheckoutCredential(entry) || entry.Type().IsRegular() && startsWithUUID(entry.Name())
		})
		if err != nil {
			return nil, err
		}
		for _, name := range []string{".credentials", ".credentials_rsaparams"} {
			if path := filepath.Join(work, "..", name); safefile.Exists(path) {
				private = append(private, path)
			}
		}
		// A baseline rule lets through the tools that setup actions put on PATH.
		hidden := access.Rule{Effect: access.DenyRead, Class: access.Baseline, Origin: "built-in: RUNNER_TEMP"}
		rules = slices.Concat(rules,
			rulesLike(hidden, temp),
			readOnly("the runner's files", temp, filepath.Join(temp, "_runner_file_commands"), filepath.Join(work, "_actions")),
			secret("the job's credentials", private...),
		)
	}
	return rules, nil
}

// steering protects a file that --allow-runner can open.
func steering(purpose access.Purpose, grant string, paths ...string) []access.Rule {
	origin := "built-in: steers later steps; see --allow-runner " + grant
	return rulesLike(access.Rule{Effect: access.DenyWrite, Class: access.Builtin, Origin: origin, Purpose: purpose}, paths...)
}

func isCheckoutCredential(entry os.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), "git-credentials-")
}

// Grant turns --allow-runner into the ordinary flags that a "shell:" line cannot
// spell, since it expands no variables. Locks and written denials hold for them.
func (r Runner) Grant(names []string, flags *profile.Flags) error {
	for _, name := range names {
		switch name {
		case grantEnv:
			flags.AllowWrite = append(flags.AllowWrite, r.Paths(envFile)...)
		case grantPath:
			flags.AllowWrite = append(flags.AllowWrite, r.Paths(pathFile)...)
		case grantArtifacts:
			flags.AllowWrite = append(flags.AllowWrite, r.Paths(artifactsFile)...)
		case grantCredentials:
			for _, temp := range r.Paths("RUNNER_TEMP") {
				files, err := entries(temp, isCheckoutCredential)
				if err != nil {
					return err
				}
				flags.AllowRead = append(flags.AllowRead, files...)
			}
		default:
			return fmt.Errorf("--allow-runner takes %s, %s, %s or %s, not %q", grantArtifacts, grantEnv, grantPath, grantCredentials, name)
		}
	}
	if len(names) > 0 && !r.IsGitHub() {
		return errors.New("--allow-runner is for GitHub Actions, and GITHUB_ACTIONS is not true; grant the paths with --allow-read or --allow-write")
	}
	return r.checkLegacyCommands(names)
}

// checkLegacyCommands refuses a job in which printing a line sets a variable
// for later steps, which would make closing GITHUB_ENV pointless.
func (r Runner) checkLegacyCommands(granted []string) error {
	const variable = "ACTIONS_ALLOW_UNSECURE_COMMANDS"
	if r.IsGitHub() && strings.EqualFold(strings.TrimSpace(r.Getenv(variable)), "true") && !slices.Contains(granted, grantEnv) {
		return fmt.Errorf("%s lets a step set variables for later steps by printing them; unset it, or pass --allow-runner %s", variable, grantEnv)
	}
	return nil
}

// CommandFileVariables keeps the command files findable under "inherit: minimal".
func (r Runner) CommandFileVariables(p *profile.Profile) []string {
	var env []string
	for _, name := range []string{envFile, pathFile, OutputFile, SummaryFile, artifactsFile, artifactsList} {
		if value := r.Getenv(name); r.IsGitHub() && value != "" && !p.Env.Denies(name) && !p.Env.Sets(name) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func startsWithUUID(name string) bool {
	const shape = "00000000-0000-0000-0000-000000000000"
	zeroed := strings.Map(func(c rune) rune {
		if strings.ContainsRune("0123456789abcdef", c) {
			return '0'
		}
		return c
	}, name)
	return strings.HasPrefix(zeroed, shape)
}

// entries returns the paths in dir that match.
func entries(dir string, match func(os.DirEntry) bool) ([]string, error) {
	all, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot look for the job's credentials: %w", err)
	}
	var paths []string
	for _, entry := range all {
		if match(entry) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}
