package gitrepo

import (
	"os"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// fewWorktrees is how many linked worktrees are protected file by file. Each such
// file costs a mount, so more than that are protected as a whole.
const fewWorktrees = 16

// worktree is a linked one. root is "" if its checkout is gone.
type worktree struct {
	gitDir, root string
	shared       []entry // its repository's settings
}

func (r *Repo) protectWorktrees(common string, shared []entry) {
	dir := common + "/worktrees"
	names, err := os.ReadDir(dir)
	r.fail(dir, err)
	var kept []worktree
	for _, name := range names {
		gitDir := dir + "/" + name.Name()
		w := worktree{gitDir, gitfile.CheckoutOf(r.paths, gitDir), shared}
		if name.IsDir() && w.root != "" && !r.holdsRun(w.root) && r.isOwnWorktree(gitDir, w.root) && len(r.removable) < maxGitDirs {
			r.removable = append(r.removable, w)
		} else {
			kept = append(kept, w)
		}
	}
	crowded := len(kept) > fewWorktrees
	if crowded {
		r.protect(dir, "worktrees")
	}
	for _, w := range kept {
		switch {
		case !crowded:
			r.protectWorktree(w.gitDir, w.root, shared)
		case r.holdsRun(w.root) && r.resolve(w.gitDir) == w.gitDir && r.isOwnWorktree(w.gitDir, w.root):
			r.reopen(w.gitDir)
			r.protectWorktree(w.gitDir, w.root, shared)
		case w.root != "":
			r.protectNested(w.root)
		}
		// A bare repository may hold its checkouts, which its grant must not open.
		if access.Within(w.root, common) && !access.Within(w.root, r.site.Workspace) && !r.holdsRun(w.root) && !slices.Contains(r.site.Granted, common) {
			r.add(access.Rule{Path: w.root, Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: another git worktree"})
		}
	}
}

// inspectRemovable covers the worktrees inside the workspace in which the command
// does not work. "git worktree remove" deletes all their files, so they are only
// reviewed. It comes last: whatever else leads to a file has protected it by now.
func (r *Repo) inspectRemovable() {
	rules := len(r.Rules)
	r.protected = len(r.obeyed)
	for i := 0; i < len(r.removable); i++ { // a submodule there may have more
		r.protectWorktree(r.removable[i].gitDir, r.removable[i].root, r.removable[i].shared)
	}
	r.Rules = r.Rules[:rules]
}

// isOwnWorktree reports whether a checkout in the workspace and a git directory
// point to each other.
func (r *Repo) isOwnWorktree(gitDir, root string) bool {
	dirs, _ := gitfile.FindDirs(r.paths, root)
	return access.Within(root, r.site.Workspace) && !safefile.IsDir(root+"/.git") && dirs.Own == gitDir
}

// protectWorktree protects one linked worktree. root is "" if its checkout is gone.
func (r *Repo) protectWorktree(gitDir, root string, shared []entry) {
	settings := slices.Concat(shared, r.protectConfig(gitDir+"/config.worktree"))
	r.protectCheckoutFiles(gitDir, root, settings)
	if slices.Contains(r.gitDirs, gitDir) {
		return
	}
	r.gitDirs = append(r.gitDirs, gitDir)
	r.protect(gitDir+"/commondir", "pointer")
	r.protect(gitDir+"/gitdir", "pointer")
	r.protectModules(gitDir)
	if r.touchesReach(root) {
		r.protectNested(root)
	} else if root != "" {
		// A checkout there writes what the index names.
		r.protect(gitDir+"/index", "state of another checkout")
	}
}
