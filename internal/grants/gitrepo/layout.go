package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// How git gets from a directory to a repository.

// inspectRoot handles the repository whose root is the workspace, and reports
// whether there is one.
func (r *Repo) inspectRoot() bool {
	root := r.site.Workspace
	if dotGit := r.paths.Lstat(root + "/.git"); dotGit.Exists && !dotGit.Is(unix.S_IFDIR) {
		if dirs, _ := gitfile.FindDirs(r.paths, root); dirs.Own != "" && !access.Within(dirs.Common, root) {
			r.grantOutside(dirs)
		}
	}
	dirs, found := r.protectRepositoryAt(root)
	r.useAsOwn(dirs)
	return found
}

func (r *Repo) useAsOwn(dirs gitfile.Dirs) {
	if repository := r.repositories[dirs.Common+"/config"]; repository != nil {
		r.own, r.hooks, r.local = dirs.Own, dirs.Common+"/hooks", repository.settings
	}
}

// protectRepositoryAt protects the repository that git finds in dir itself,
// which is a checkout or a bare repository, and reports whether there is one.
func (r *Repo) protectRepositoryAt(dir string) (dirs gitfile.Dirs, found bool) {
	dotGit := r.paths.Lstat(dir + "/.git")
	r.fail(dir+"/.git", dotGit.Err)
	if dotGit.Exists {
		// If the command broke .git, git would next try dir itself as a bare
		// repository, with a config of the command's making.
		r.protect(dir+"/HEAD", "bare repository marker")
		dirs = r.protectCheckout(dir)
	}
	if !isGitDir(dir) {
		return dirs, dotGit.Exists
	}
	if !dotGit.Exists {
		r.protect(dir+"/.git", "pointer")
		dirs = gitfile.Dirs{Own: dir, Common: dir}
	}
	r.protectRepository(dir, "")
	return dirs, true
}

// protectEnclosingRepository covers a workspace that is only part of a checkout.
// That checkout's hooks may lie in the workspace. Nothing is granted: to git,
// every file outside the workspace would look deleted.
func (r *Repo) protectEnclosingRepository() {
	for dir := access.Parent(r.site.Workspace); dir != "" && !access.Within(r.site.Home, dir); dir = access.Parent(dir) {
		if dotGit := r.paths.Lstat(dir + "/.git"); dotGit.Exists && (int(dotGit.Owner) == os.Geteuid() || os.Geteuid() == 0) {
			r.useAsOwn(r.protectCheckout(dir))
			return
		}
	}
}

// protectCheckout protects root/.git, present or absent, and the repository
// that it is or points to.
func (r *Repo) protectCheckout(root string) gitfile.Dirs {
	dotGit := root + "/.git"
	if !r.paths.Lstat(dotGit).Is(unix.S_IFDIR) {
		defer r.through(way{pointer: dotGit})()
		if safefile.IsDir(dotGit) {
			// A denial that passes through a link also holds the link in place.
			r.protect(dotGit+"/config", "config")
		} else {
			r.protect(dotGit, "pointer")
		}
	}
	dirs, err := gitfile.FindDirs(r.paths, root)
	r.fail(dotGit, err)
	switch {
	case dirs.Own == "":
	case dirs.Own != dotGit && !isGitDir(dirs.Own) && r.repositories[dirs.Own+"/config"] == nil:
		return gitfile.Dirs{} // git refuses it, and it may be any directory of the user's
	case dirs.Own == dirs.Common:
		r.protectRepository(dirs.Own, root)
	default:
		if !r.paths.Lstat(dotGit).Is(unix.S_IFREG) {
			defer r.through(way{pointer: dirs.Own + "/commondir"})()
		}
		if !safefile.Exists(dirs.Common + "/objects") {
			r.protectWorktree(dirs.Own, root, nil)
			break
		}
		mainRoot := ""
		if filepath.Base(dirs.Common) == ".git" {
			mainRoot = filepath.Dir(dirs.Common)
		}
		r.protectWorktree(dirs.Own, root, r.protectRepository(dirs.Common, mainRoot))
	}
	return dirs
}

// grantOutside opens the git directory of a linked worktree or a submodule.
// The workspace's .git proves nothing, as an earlier run may have written it:
// the git directory has to point back.
func (r *Repo) grantOutside(dirs gitfile.Dirs) {
	if !r.pointsBack(dirs) || access.Within(r.site.Home, dirs.Common) {
		r.Notices = append(r.Notices, fmt.Sprintf(
			"the workspace's .git leads to %s, which does not point back to it and so stays closed; if it is yours, run git worktree repair or pass --allow-write %s",
			dirs.Own, text.ShellQuote(dirs.Common)))
		return
	}
	// A run can make any directory that it can write look like a bare repository
	// that points back, and so open the denied files in it to this workspace.
	if !strings.Contains(dirs.Common+"/", "/.git/") && r.paths.Planted(dirs.Common) {
		r.Notices = append(r.Notices, fmt.Sprintf(
			"the workspace's .git leads to %s, which an earlier run may have made and so stays closed; if it is yours, pass --allow-write %s",
			dirs.Own, text.ShellQuote(dirs.Common)))
		return
	}
	r.add(access.Rule{Path: dirs.Common, Effect: r.grantEffect(), Class: access.Builtin, Origin: "built-in: the workspace's git directory"})
	r.reach = r.reach.With(access.Rule{Path: dirs.Common, Effect: access.AllowWrite, Class: access.Named})
	if dirs.Own != dirs.Common {
		r.protect(dirs.Common+"/HEAD", "state of the main checkout")
		r.protect(dirs.Common+"/index", "state of the main checkout")
	}
}

// reopen grants a path that is protected. Only a Named grant lifts that protection.
func (r *Repo) reopen(path string) {
	if r.inReach(path) {
		r.add(access.Rule{Path: path, Effect: r.grantEffect(), Class: access.Named, Origin: "built-in: the workspace's git directory"})
	}
}

func (r *Repo) grantEffect() access.Effect {
	if r.site.ReadOnly {
		return access.AllowRead
	}
	return access.AllowWrite
}

func (r *Repo) pointsBack(dirs gitfile.Dirs) bool {
	root := r.site.Workspace
	if access.Within(dirs.Own, root) || !isGitDir(dirs.Common) {
		return false
	}
	if dirs.Own != dirs.Common {
		return filepath.Dir(dirs.Own) == dirs.Common+"/worktrees" && gitfile.CheckoutOf(r.paths, dirs.Own) == root
	}
	// git takes core.worktree from these two files only, never from an include.
	var named []string
	for _, name := range []string{"/config", "/config.worktree"} {
		named = append(named, values(r.readConfig(dirs.Own+name, r.fail)[0].entries, "core.worktree")...)
	}
	return len(named) > 0 && gitfile.Vouched(r.paths, join(dirs.Own, named[len(named)-1])) == root
}

// holdsRun reports whether the command works in the checkout at root.
func (r *Repo) holdsRun(root string) bool {
	return root != "" && slices.ContainsFunc([]string{r.site.Workspace, r.site.Dir}, func(dir string) bool {
		return access.Within(dir, root)
	})
}
