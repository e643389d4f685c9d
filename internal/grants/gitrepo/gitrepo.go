// Package gitrepo keeps a sandboxed command from making the user's own git run
// a program outside the sandbox.
//
// [Inspect] follows every way by which git gets from the workspace to a
// repository, and from a repository to a program. What it finds is protected
// during a run. [Review] inspects again afterwards: whatever it finds then that
// was not protected, the command may have put there, and is disarmed.
//
// The package runs no git. A file that an earlier run could have edited may add
// to what is protected, but leads to a grant only if a file outside the
// workspace confirms it.
package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// Site says where a run takes place. Paths are absolute and free of links.
type Site struct {
	Workspace string `json:"workspace"`
	Dir       string `json:"dir"` // the command's working directory
	Home      string `json:"home"`
	// State is sbx's state directory, if sbx may write there now.
	State string `json:"state,omitempty"`
	// Granted are the paths that the policy grants for writing.
	Granted []string `json:"granted,omitempty"`
	// ReadOnly keeps a git directory outside the workspace unwritable too.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Env holds the values of [Variables].
	Env map[string]string `json:"env,omitempty"`
	// AutoRun are files in the workspace that programs other than git obey.
	AutoRun []string `json:"autoRun,omitempty"`
}

// Variables are those that choose the user's git configuration.
var Variables = []string{"XDG_CONFIG_HOME", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"}

// Repo is what Inspect found.
type Repo struct {
	// Rules are git's grants and denials. A denial may pass through links.
	Rules []access.Rule
	// Notices say why git may not work here. They are not yet escaped.
	Notices []string
	// PublicKeys are the files by which the user's config names SSH signing
	// keys. They often lie in ~/.ssh, so Rules cannot open them.
	PublicKeys []string

	site  Site
	paths *safefile.Resolver
	// reach holds the workspace, the granted paths and the git directory that
	// sbx opens: the places where the command may be able to write.
	reach *access.Rules
	// global holds the settings of the system's and the user's configuration,
	// and local those of the workspace's repository.
	global, local []entry
	// hasRepository is false if the workspace root is not a repository's root.
	hasRepository bool
	// own is the workspace's git directory, and hooks its hooks directory.
	own, hooks string

	// repositories are those found, by the path of their config.
	repositories map[string]*repository
	// gitDirs are their git directories and those of their worktrees.
	gitDirs []string
	indexes map[string]*index // by indexKey
	obeyed  []obeyed
	// inCheckouts are the obeyed paths that lie in no git directory.
	inCheckouts []string
	faults      []fault
	// removable are the worktrees inside the workspace, and protected is how many of
	// obeyed were found before them.
	removable []worktree
	protected int

	// way is how the inspection got to the repository that it is looking at.
	way       way
	added     map[access.Rule]bool
	entered   map[string]bool // nested checkouts
	checkouts map[string]int  // by git directory
}

type repository struct {
	info     os.FileInfo // of the git directory
	settings []entry
}

// role is what git does with a path.
type role uint8

const (
	roleConfig  role = iota + 1 // a repository's own config file
	roleInclude                 // a file that a config includes
	roleHooks                   // a directory of hooks
	roleProgram                 // a file that git runs
	roleRemotes                 // a directory of remotes in git's oldest format
)

// obeyed is a path, present or not, through which git can be made to run something.
type obeyed struct {
	path string
	role role
	way
}

// way holds the last pointer file and the last index that led git somewhere.
type way struct{ pointer, index string }

// fault is a file that could not be examined.
type fault struct {
	path string
	err  error
	way
}

// Inspect looks at the user's git configuration and at every repository that git
// can get to from the site. It fails if it cannot tell what needs protecting,
// but returns what it found even then. paths must distrust the workspace.
func Inspect(site Site, paths *safefile.Resolver) (*Repo, error) {
	r := newRepo(site, paths)
	if r.hasRepository = r.inspectRoot(); !r.hasRepository {
		r.protectEnclosingRepository()
	}
	// The user's shell is in Dir, and git there takes the nearest repository.
	for dir := site.Dir; dir != site.Workspace && access.Within(dir, site.Workspace); dir = access.Parent(dir) {
		r.protectRepositoryAt(dir)
	}
	for _, dir := range site.Granted {
		r.protectRepositoryAt(dir)
	}
	r.inspectRemovable()
	if len(r.faults) > 0 {
		return r, fmt.Errorf("cannot tell which of git's files to protect: %w\nrepair or remove it outside the sandbox", r.faults[0].err)
	}
	return r, nil
}

// newRepo has looked at the user's configuration only.
func newRepo(site Site, paths *safefile.Resolver) *Repo {
	reach := []access.Rule{{Path: site.Workspace, Effect: access.AllowWrite, Class: access.Named}}
	for _, path := range site.Granted {
		reach = append(reach, access.Rule{Path: path, Effect: access.AllowWrite, Class: access.Named})
	}
	r := &Repo{
		site: site, paths: paths, reach: access.NewRules(reach, false),
		repositories: map[string]*repository{}, indexes: map[string]*index{}, added: map[access.Rule]bool{}, entered: map[string]bool{},
		checkouts: map[string]int{},
	}
	r.openUserConfig()
	r.protectPrograms(site.Workspace, r.global)
	return r
}

// inReach reports whether the command may be able to write at a resolved path.
func (r *Repo) inReach(path string) bool { return r.reach.Decide(access.Write, path).Allowed }

// touchesReach also counts a directory that holds the workspace.
func (r *Repo) touchesReach(dir string) bool {
	return dir != "" && (r.inReach(dir) || access.Within(r.site.Workspace, dir))
}

func (r *Repo) add(rule access.Rule) {
	if !r.added[rule] {
		r.added[rule] = true
		r.Rules = append(r.Rules, rule)
	}
}

// protect keeps path unwritable. Its ".." are left for the profile to resolve,
// since they may follow links.
func (r *Repo) protect(path, what string) {
	r.add(access.Rule{Path: path, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: git " + what})
}

// protectObeyed protects a path, and notes it for the review.
func (r *Repo) protectObeyed(path string, role role) {
	rule := access.Rule{Path: path, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: git config", Purpose: access.GitConfig}
	if role == roleHooks || role == roleProgram {
		rule.Origin, rule.Purpose = "built-in: git hooks", access.GitProgram
	}
	if r.added[rule] {
		return
	}
	r.add(rule)
	r.obeyed = append(r.obeyed, obeyed{path, role, r.way})
	to, _ := r.paths.Follow(path)
	for _, spelling := range append(to.Aliases, to.Path) {
		if !strings.Contains(spelling, "/.git/") && r.inReach(spelling) {
			r.inCheckouts = append(r.inCheckouts, spelling)
		}
	}
}

// fail records an error unless it only says that a file is absent. Anything
// else could be an earlier run's way to hide a file from sbx.
func (r *Repo) fail(path string, err error) {
	if err != nil && !safefile.Absent(err) {
		r.faults = append(r.faults, fault{path, err, r.way})
	}
}

// through notes that git has followed a pointer or an index entry, until the
// returned function is called.
func (r *Repo) through(next way) (back func()) {
	before := r.way
	if next.pointer != "" {
		r.way.pointer = next.pointer
	}
	if next.index != "" {
		r.way.index = next.index
	}
	return func() { r.way = before }
}

// expand makes a path from a configuration file absolute, or returns "" for
// the forms that only git can expand.
func (r *Repo) expand(path, base string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return r.site.Home + path[1:]
	case path == "" || path[0] == '~' || strings.HasPrefix(path, "%(prefix)/"):
		return ""
	}
	return join(base, path)
}

// join is filepath.Join, but keeps "..", whose meaning depends on links.
func join(base, path string) string {
	if !filepath.IsAbs(path) {
		path = base + "/" + path
	}
	if strings.Contains(path, "..") {
		return path
	}
	return filepath.Clean(path)
}

// resolve returns the link-free spelling of path, or "" if it leads nowhere.
func (r *Repo) resolve(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	if to, err := r.paths.Follow(path); err == nil && to.Exists {
		return to.Path
	}
	return ""
}

// follow is resolve for a path that a repository names, which must lead git to the same place.
func (r *Repo) follow(path, namedBy string) string {
	if _, err := gitfile.Follow(r.paths, path); path != "" && err != nil && r.inReach(namedBy) {
		r.fail(namedBy, err)
	}
	return r.resolve(path)
}

// isGitDir applies the part of git's own test that concerns names.
func isGitDir(dir string) bool {
	has := func(name string) bool { return safefile.Exists(dir + "/" + name) }
	return has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

func (r *Repo) withGlobal(settings []entry) []entry { return slices.Concat(r.global, settings) }
