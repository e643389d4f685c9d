package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// The repositories that git does not enter from the workspace's root. Looking for
// them would take a walk of the whole workspace, so the supervisor says where the
// command wrote.

// WatchNames are the names that make a directory a checkout or a bare repository.
var WatchNames = []string{".git", "HEAD"}

// statusKeys are the settings with which a mere "git status" runs a program.
var statusKeys = []string{"core.fsmonitor", "core.worktree", "filter.*", "hook.*", "include.*", "includeif.*", "remote.uploadpack", "core.sshcommand", "core.gitproxy"}

// statusHook is the one hook that it runs.
const statusHook = "post-index-change"

func (v *review) reviewTouched() {
	root := v.Repo
	var dirs []string
	for _, path := range v.Touched {
		dir, name := filepath.Dir(path), filepath.Base(path)
		if at := strings.Index(fold(path), "/.git/"); at >= 0 && len(fold(path)) == len(path) {
			dir = path[:at]
		} else if !slices.ContainsFunc(WatchNames, func(watched string) bool { return strings.EqualFold(name, watched) }) {
			continue
		}
		dirs = append(dirs, dir)
	}
	slices.Sort(dirs)
	tracked := root.trackedPaths()
	for _, dir := range slices.Compact(dirs) {
		if !root.inReach(dir) || root.resolve(dir) != dir || root.entered[dir] || root.repositories[dir+"/.git/config"] != nil {
			continue
		}
		inCheckout := root.hasRepository && access.Within(dir, v.site.Workspace)
		// After "git add -A" at the root, the next "git status" there enters it.
		if inCheckout {
			v.lookAt(dir)
			v.reviewWhere(func(e entry, gitDir string) bool { return v.isHarmful(e, gitDir) && matchesKey(statusKeys, e) }, statusHook)
		}
		// The rest runs only for someone who goes there, which nobody does in the
		// scratch repositories of a test suite.
		created := safefile.Created(dir)
		_, wasWorkspace := root.paths.FirstWritable(dir)
		if created.Before(v.Started) || wasWorkspace || inCheckout && tracked(dir) {
			onlyTell := v.onlyTell
			v.onlyTell = true
			v.lookAt(dir)
			v.reviewWhere(v.isHarmful, hookNames...)
			v.onlyTell = onlyTell
		}
	}
}

// lookAt makes the repository in dir the one under review.
func (v *review) lookAt(dir string) {
	v.Repo = newRepo(v.before.Site, v.NewResolver())
	v.obeyed = nil // the user's own files have been reviewed
	v.protectRepositoryAt(dir)
}

// reviewWhere reviews some of the settings and hooks, if this run changed them.
// Those that the user has kept in a repository of their own stay.
func (v *review) reviewWhere(harmful func(e entry, gitDir string) bool, hooks ...string) {
	isNew := func(path string) bool {
		to, _ := v.paths.Follow(path)
		return to.ChangedSince(v.Started) || len(to.Links) > 0 && v.paths.Lstat(to.Links[0].Path).ChangedSince(v.Started)
	}
	for _, o := range v.obeyed {
		if o.role == roleConfig && isNew(o.path) {
			v.reviewConfig(o, harmful)
		}
		for _, name := range hooks {
			if hook := o.path + "/" + name; o.role == roleHooks && isNew(hook) {
				v.reviewProgram(hook, o.way)
			}
		}
	}
}

// trackedPaths returns a test of whether the workspace's index has anything in a directory.
func (r *Repo) trackedPaths() func(dir string) bool {
	paths := sync.OnceValue(func() gitfile.Index {
		if x := r.indexes[r.own]; x != nil {
			if file, err := gitfile.ReadIndex(r.own, x.hashSize); err == nil {
				return file.Paths()
			}
		}
		return gitfile.Index{}
	})
	return func(dir string) bool { return paths().Tracks(strings.TrimPrefix(dir, r.site.Workspace+"/")) }
}
