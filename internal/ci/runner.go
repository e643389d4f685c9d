// Package ci runs a script as one step of a CI job. It opens what a step needs
// of the runner's files, closes what would let it steer later steps or read the
// job's credentials, and reports denials in the runner's own formats.
package ci

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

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

// rulesLike returns a copy of rule for each path.
func rulesLike(rule access.Rule, paths ...string) []access.Rule {
	rules := make([]access.Rule, len(paths))
	for i, path := range paths {
		rule.Path = path
		rules[i] = rule
	}
	return rules
}

// opened grants by name, which lifts the guard on a directory above.
func opened(effect access.Effect, what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: effect, Class: access.Named, Origin: "built-in: " + what}, paths...)
}

// readOnly and secret hold under any wider grant.
func readOnly(what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: " + what}, paths...)
}

func secret(what string, paths ...string) []access.Rule {
	return rulesLike(access.Rule{Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: " + what, Credential: true}, paths...)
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

// gitLabRules closes the directory beside the checkout in which the runner keeps
// file variables, git's credentials and the variables for later stages.
func (r runner) gitLabRules() []access.Rule {
	var rules []access.Rule
	for _, project := range r.paths("CI_PROJECT_DIR") {
		rules = secret("the job's files", project+".tmp")
	}
	return append(rules, opened(access.AllowRead, "the server's certificate", r.paths("CI_SERVER_TLS_CA_FILE")...)...)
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
