// Package cirunner derives the rules for one step of a CI job. They open what the
// step needs of the runner's files, and close what would let it steer later
// steps or read the job's credentials.
package cirunner

import (
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/profile/access"
)

// Runner is the CI service that started sbx, as its variables describe it.
type Runner struct {
	Getenv func(string) string
}

// IsGitHub reports whether this is a job of GitHub Actions.
func (r Runner) IsGitHub() bool { return r.Getenv("GITHUB_ACTIONS") == "true" }

// IsGitLab reports whether this is a job of GitLab CI.
func (r Runner) IsGitLab() bool { return r.Getenv("GITLAB_CI") == "true" }

// Paths returns the values of those variables that hold an absolute path.
func (r Runner) Paths(variables ...string) []string {
	var paths []string
	for _, variable := range variables {
		if value := r.Getenv(variable); filepath.IsAbs(value) {
			paths = append(paths, filepath.Clean(value))
		}
	}
	return paths
}

// Rules returns the built-in rules for the step that runs script.
func (r Runner) Rules(script string) (rules []access.Rule, err error) {
	if script, err = filepath.Abs(script); err != nil {
		return nil, err
	}
	switch {
	case r.IsGitHub():
		if rules, err = r.gitHubRules(); err != nil {
			return nil, err
		}
	case r.IsGitLab():
		rules = r.gitLabRules()
	}
	// The script is one of the files that are closed to other steps.
	rules = slices.DeleteFunc(rules, func(rule access.Rule) bool { return rule.Path == script })
	return append(rules, opened(access.AllowRead, "the step's script", script)...), nil
}
