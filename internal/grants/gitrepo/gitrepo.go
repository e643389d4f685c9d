// Package gitrepo works out what git needs in a sandbox, and which of its files
// must stay unwritable because git later runs them outside.
//
// It runs no git. A file that an earlier sandboxed run could have edited may
// add guards, but leads to a grant only if a file outside the workspace
// confirms it.
package gitrepo

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Options say where a run takes place. Paths are absolute and free of links.
type Options struct {
	Workspace string
	Dir       string // the command's working directory
	Home      string
	// ReadOnly keeps a git directory outside the workspace unwritable too.
	ReadOnly bool
	Getenv   func(string) string
	// Paths distrusts the workspace.
	Paths *safefile.Resolver
}

// Repo is what Inspect found.
type Repo struct {
	// Rules are git's grants and guards. A guard may pass through links.
	Rules []access.Rule
	// Notices say why git may not work here. They are not yet escaped.
	Notices []string
	// PublicKeys are the files by which the user's config names SSH signing
	// keys. They often lie in ~/.ssh, so Rules cannot open them.
	PublicKeys []string

	options Options
	// global holds the settings of the system's and the user's configuration,
	// and local those of the workspace's repository.
	global, local []entry
	// gitDirs are the guarded git directories, by the path of their config.
	gitDirs map[string]os.FileInfo
	// hasRepository is false if the workspace root is not a repository's root.
	hasRepository bool
	// hooks is the hooks directory of the workspace's repository.
	hooks string
	// index is the path of the workspace's index, and indexBefore its state.
	index       string
	indexBefore os.FileInfo

	paths *safefile.Resolver
	added map[access.Rule]bool
	err   error
}

// Inspect looks at the user's git configuration and the workspace's repository.
// It fails if it cannot tell what needs guarding.
func Inspect(options Options) (*Repo, error) {
	r := &Repo{
		options: options,
		gitDirs: map[string]os.FileInfo{},
		paths:   options.Paths,
		added:   map[access.Rule]bool{},
	}
	r.openUserConfig()
	if r.hasRepository = r.inspectRoot(options.Workspace); !r.hasRepository {
		r.guardEnclosingRepository()
	}
	if r.err != nil {
		return r, fmt.Errorf("cannot tell which of git's files to protect: %w\nrepair or remove it outside the sandbox", r.err)
	}
	return r, nil
}

// AfterRun returns what the user should know about repositories that the
// command made, where nothing was guarded, and that git will obey at the root.
func (r *Repo) AfterRun() []string {
	root := r.options.Workspace
	switch {
	case r.hasRepository:
		return r.unguardedSubmodules()
	case safefile.Exists(root + "/.git"):
		return []string{"the command created .git, whose config and hooks are unreviewed: read them before you run git here outside the sandbox"}
	case isGitDir(root):
		return []string{"the command made the workspace a bare git repository, whose config and hooks are unreviewed: read them before you run git here outside the sandbox"}
	}
	return nil
}

func (r *Repo) add(rule access.Rule) {
	if !r.added[rule] {
		r.added[rule] = true
		r.Rules = append(r.Rules, rule)
	}
}

// guard keeps path unwritable. Its ".." are left for the profile to resolve,
// since they may follow links.
func (r *Repo) guard(path, what string) {
	r.add(access.Rule{Path: path, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: git " + what})
}

func (r *Repo) guardConfigFile(path string) {
	r.add(access.Rule{Path: path, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: git config", Purpose: access.GitConfig})
}

// fail records an error unless it only says that a file is absent. Anything
// else could be an earlier run's way to hide a file from the guards.
func (r *Repo) fail(err error) {
	if !safefile.Absent(err) {
		r.err = cmp.Or(r.err, err)
	}
}

// expand makes a path from a configuration file absolute, or returns "" for
// the forms that only git can expand.
func (r *Repo) expand(path, base string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return r.options.Home + path[1:]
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
	if to, err := r.paths.Follow(path); err == nil && to.Exists && filepath.IsAbs(path) {
		return to.Path
	}
	return ""
}

// isGitDir applies the part of git's own test that concerns names.
func isGitDir(dir string) bool {
	return safefile.Exists(dir+"/HEAD") &&
		(safefile.Exists(dir+"/objects") && safefile.Exists(dir+"/refs") || safefile.Exists(dir+"/commondir"))
}
