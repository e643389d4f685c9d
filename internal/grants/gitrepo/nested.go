package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// The repositories that git does not enter from the workspace's root. Looking for
// them would take a walk of the whole workspace, so the supervisor says where the
// command wrote.

// WatchNames are the names that make a directory a checkout or a git directory, and
// the directories of unfinished work.
var WatchNames = []string{".git", "HEAD", "config", "rebase-merge", "sequencer"}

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
	tracked := v.before.Tracked()
	for _, dir := range slices.Compact(dirs) {
		if !root.inReach(dir) || root.resolve(dir) != dir || root.entered[dir] || root.repositories[dir+"/.git/config"] != nil ||
			root.repositories[dir+"/config"] != nil || !safefile.Exists(dir+"/.git") && !isGitDir(dir) {
			continue
		}
		inCheckout := root.hasRepository && access.Within(dir, v.site.Workspace)
		// After "git add -A" at the root, the next "git status" there enters it.
		if inCheckout {
			v.lookAt(dir)
			if v.fetchesByItself() {
				v.reviewWhere(v.isHarmful, v.isSuspect, hookNames...)
			} else {
				v.reviewWhere(func(e entry, gitDir string) bool { return v.isHarmful(e, gitDir) && matchesKey(statusKeys, e) }, v.isSuspect, statusHook)
			}
		}
		// The rest runs only for someone who goes there, which nobody does in the
		// scratch repositories of a test suite.
		created := safefile.Created(dir)
		_, wasWorkspace := root.paths.FirstWritable(dir)
		if created.Before(v.Started) || wasWorkspace || inCheckout && tracked(dir) {
			onlyTell := v.onlyTell
			v.onlyTell = true
			v.lookAt(dir)
			v.reviewWhere(v.isHarmful, v.isNew, hookNames...)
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

// fetchesByItself reports whether that is a partial clone, in which "git status" can
// start a fetch, with all that a fetch runs.
func (v *review) fetchesByItself() bool {
	return slices.ContainsFunc(v.obeyed, func(o obeyed) bool {
		if o.role != roleConfig {
			return false
		}
		content, _ := safefile.ReadFollowing(o.path, maxConfigSize) // one that cannot be read is set aside anyway
		entries, _ := parseConfig(string(content))
		return slices.ContainsFunc(entries, func(e entry) bool { return matchesKey(promisorKeys, e) })
	})
}

func (v *review) isNew(path string) bool { return v.paths.Lstat(path).ChangedSince(v.Started) }

// reviewWhere reviews some of the settings and hooks, where the file or a link to it
// is among the chosen. Those that the user has kept in a repository of their own stay.
func (v *review) reviewWhere(harmful func(e entry, gitDir string) bool, chosen func(path string) bool, hooks ...string) {
	concerns := func(path string) bool {
		to, _ := v.paths.Follow(path)
		return chosen(to.Path) || len(to.Links) > 0 && chosen(to.Links[0].Path)
	}
	for _, o := range v.obeyed {
		if o.role == roleConfig && concerns(o.path) {
			v.reviewConfig(o, harmful)
		}
		for _, path := range append(hooksIn(o), o.path) {
			if slices.Contains(hooks, filepath.Base(path)) && concerns(path) {
				v.reviewProgram(path, o)
			}
		}
	}
}
