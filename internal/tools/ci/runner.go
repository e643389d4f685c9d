// Package ci runs a script as one step of a CI job. It opens what a step needs
// of the runner's files, closes what would let it steer later steps or read the
// job's credentials, and reports denials in the runner's own formats.
package ci

import "path/filepath"

// runner is the CI service that started sbx, as its variables describe it.
type runner struct {
	getenv func(string) string
}

func (r runner) isGitHub() bool { return r.getenv("GITHUB_ACTIONS") == "true" }

func (r runner) isGitLab() bool { return r.getenv("GITLAB_CI") == "true" }

// paths returns the values of those variables that hold an absolute path.
func (r runner) paths(variables ...string) []string {
	var paths []string
	for _, variable := range variables {
		if value := r.getenv(variable); filepath.IsAbs(value) {
			paths = append(paths, filepath.Clean(value))
		}
	}
	return paths
}
