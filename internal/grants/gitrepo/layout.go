package gitrepo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// maxPointerSize bounds .git, gitdir and commondir files, which hold one path.
const maxPointerSize = 8 << 10

// inspectRoot handles the repository whose root is the workspace, and reports
// whether there is one.
func (r *Repo) inspectRoot(root string) bool {
	dotGit := root + "/.git"
	info, err := os.Lstat(dotGit)
	switch {
	case err == nil:
		// If the command broke .git, git would next try the root itself as a
		// bare repository, with a config of the command's making.
		r.guard(root+"/HEAD", "bare repository marker")
	case isGitDir(root):
		r.guard(dotGit, "pointer")
		r.local = r.guardRepository(root, "")
		return true
	default:
		r.fail(err)
		return false
	}
	gitDir, common := r.guardCheckout(root, info)
	if gitDir != "" {
		r.index, r.hooks = gitDir+"/index", common+"/hooks"
		r.indexBefore, _ = os.Stat(r.index)
	}
	if !info.IsDir() && gitDir != "" && !access.Within(common, root) {
		r.grantOutside(gitDir, common)
	}
	return true
}

// guardEnclosingRepository covers a workspace that is only part of a checkout.
// That checkout's hooks may lie in the workspace. Nothing is granted: to git,
// every file outside the workspace would look deleted.
func (r *Repo) guardEnclosingRepository() {
	for dir := access.Parent(r.options.Workspace); dir != "" && !access.Within(r.options.Home, dir); dir = access.Parent(dir) {
		if info, err := os.Lstat(dir + "/.git"); err == nil && ownedByUser(info) {
			r.guardCheckout(dir, info)
			return
		}
	}
}

// guardCheckout guards the repository that root/.git is or points to. It
// returns that git directory and the one it shares with other worktrees.
func (r *Repo) guardCheckout(root string, dotGitInfo os.FileInfo) (gitDir, common string) {
	dotGit := root + "/.git"
	switch {
	case dotGitInfo.IsDir():
		gitDir = dotGit // root has no links
	case safefile.IsDir(dotGit):
		gitDir = r.resolve(dotGit)
		// A guard that passes through a link also holds the link in place.
		r.guardConfigFile(dotGit + "/config")
	default:
		r.guard(dotGit, "pointer")
		gitDir = r.resolve(r.readPointer(dotGit, "gitdir: "))
	}
	if gitDir == "" || gitDir == "/" {
		return "", ""
	}
	common = gitDir
	if shared := r.resolve(r.readPointer(gitDir+"/commondir", "")); shared != "" && shared != "/" {
		common = shared
	}
	if common == gitDir {
		r.local = r.guardRepository(common, root)
		return gitDir, common
	}
	var mainRoot string
	if filepath.Base(common) == ".git" {
		mainRoot = filepath.Dir(common)
	}
	r.local = r.guardRepository(common, mainRoot)
	r.guardWorktree(gitDir, root, r.local)
	return gitDir, common
}

// readPointer returns the path that a pointer file holds, or "/" if it holds none.
func (r *Repo) readPointer(file, prefix string) string {
	path, err := gitfile.ReadPointer(file)
	if err != nil {
		if !errors.Is(err, gitfile.ErrNoPointer) {
			r.fail(err)
		}
		return "/"
	}
	return path
}

// grantOutside opens the git directory of a linked worktree or a submodule.
// The workspace's .git proves nothing, as an earlier run may have written it:
// the git directory has to point back.
func (r *Repo) grantOutside(gitDir, common string) {
	if !r.pointsBack(gitDir, common) || access.Within(r.options.Home, common) {
		r.Notices = append(r.Notices, fmt.Sprintf(
			"the workspace's .git leads to %s, which does not point back to it and so stays closed; if it is yours, run git worktree repair or pass --allow-write %s",
			gitDir, text.ShellQuote(common)))
		return
	}
	r.add(access.Rule{Path: common, Effect: r.grantEffect(), Class: access.Builtin, Origin: "built-in: the workspace's git directory"})
	if gitDir != common {
		r.guard(common+"/HEAD", "state of the main checkout")
		r.guard(common+"/index", "state of the main checkout")
	}
}

func (r *Repo) grantEffect() access.Effect {
	if r.options.ReadOnly {
		return access.AllowRead
	}
	return access.AllowWrite
}

func (r *Repo) pointsBack(gitDir, common string) bool {
	root := r.options.Workspace
	if access.Within(gitDir, root) || !isGitDir(common) {
		return false
	}
	if gitDir != common {
		return filepath.Dir(gitDir) == common+"/worktrees" && r.worktreeRoot(gitDir) == root
	}
	// git takes core.worktree from these two files only, never from an include.
	var named []string
	for _, name := range []string{"/config", "/config.worktree"} {
		named = append(named, values(r.readConfig(gitDir+name, r.fail)[0].entries, "core.worktree")...)
	}
	return len(named) > 0 && r.resolveFromOutside(join(gitDir, named[len(named)-1])) == root
}

// worktreeRoot returns the checkout that a worktree's git directory names, or "".
func (r *Repo) worktreeRoot(gitDir string) string {
	root, ok := strings.CutSuffix(r.readPointer(gitDir+"/gitdir", ""), "/.git")
	if !ok {
		return ""
	}
	return r.resolveFromOutside(root)
}

// resolveFromOutside is resolve for a pointer that vouches for the workspace,
// and so must owe nothing to the links in it.
func (r *Repo) resolveFromOutside(path string) string {
	return gitfile.Vouched(r.paths, path)
}

// holdsRun reports whether the command works in the checkout at root.
func (r *Repo) holdsRun(root string) bool {
	return root != "" && slices.ContainsFunc([]string{r.options.Workspace, r.options.Dir}, func(dir string) bool {
		return access.Within(dir, root)
	})
}
