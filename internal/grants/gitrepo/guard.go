package gitrepo

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	// fewWorktrees is how many linked worktrees are guarded file by file. Each
	// such file costs a mount, so more than that share one guard.
	fewWorktrees = 16
	// maxGitDirs bounds the search for submodules.
	maxGitDirs = 4096
)

// hookNames are the programs that git looks for in a hooks directory.
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
	post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`

// guardRepository guards a git directory with its worktrees and submodules, and
// returns its settings. root is its main checkout, or "" if that is unknown.
func (r *Repo) guardRepository(gitDir, root string) []entry {
	config := gitDir + "/config"
	if _, seen := r.gitDirs[config]; seen {
		return nil
	}
	info, err := os.Lstat(gitDir)
	if err != nil {
		r.fail(err)
		return nil
	}
	r.gitDirs[config] = info

	shared := r.guardConfig(config)
	r.guardConfigFile(gitDir + "/" + stagingName)
	r.guard(gitDir+"/commondir", "pointer")
	r.guardHooks(gitDir + "/hooks")
	settings := slices.Concat(shared, r.guardConfig(gitDir+"/config.worktree"))
	for _, named := range values(settings, "core.worktree") {
		// A submodule's checkout may be absent, and git writes no links in its path.
		if checkout := filepath.Clean(join(gitDir, named)); checkout != root {
			r.guardPointer(checkout)
			r.guardCheckoutFiles(checkout, settings)
		}
	}
	r.guardCheckoutFiles(root, settings)
	// Hooks that a push triggers start in the git directory.
	r.guardHooksPath(gitDir, settings)
	r.guardWorktrees(gitDir, shared)
	r.guardModules(gitDir+"/modules", new(maxGitDirs))
	return shared
}

// guardConfig guards a configuration file and its includes, and returns their
// settings.
func (r *Repo) guardConfig(path string) []entry {
	var settings []entry
	for _, file := range r.readConfig(path, r.fail) {
		r.guardConfigFile(file.path)
		settings = append(settings, file.entries...)
	}
	return settings
}

// guardHooks guards a hooks directory and the scripts that its links lead to.
func (r *Repo) guardHooks(dir string) {
	r.guard(dir, "hooks")
	hooks, _ := os.ReadDir(dir) // core.hooksPath is often /dev/null
	for _, hook := range hooks {
		if hook.Type()&fs.ModeSymlink != 0 {
			r.guard(dir+"/"+hook.Name(), "hooks")
		}
	}
}

// guardHooksPath guards every directory that core.hooksPath names, starting
// relative ones at base.
func (r *Repo) guardHooksPath(base string, settings []entry) {
	for _, named := range slices.Concat(values(r.global, "core.hookspath"), values(settings, "core.hookspath")) {
		dir := r.expand(named, base)
		switch resolved := r.resolve(dir); {
		case dir == "" || dir == "/dev/null":
		case resolved == base || resolved != "" && access.Within(r.options.Workspace, resolved):
			for name := range strings.FieldsSeq(hookNames) {
				r.guard(resolved+"/"+name, "hooks")
			}
		default:
			r.guardHooks(dir)
			// husky keeps stubs in .husky/_, which run the scripts in .husky.
			if parent := filepath.Dir(dir); filepath.Base(dir) == "_" && parent != base {
				r.guard(parent, "hooks")
			}
		}
	}
}

// guardCheckoutFiles guards what git runs from a checkout that the command can
// write to.
func (r *Repo) guardCheckoutFiles(root string, settings []entry) {
	if root == "" || !access.Within(root, r.options.Workspace) && !access.Within(r.options.Workspace, root) {
		return
	}
	r.guardHooksPath(root, settings)
	for _, program := range values(settings, "core.fsmonitor") {
		if strings.Contains(program, "/") && !strings.ContainsAny(program, " \t") {
			r.guard(join(root, program), "hooks")
		}
	}
	// This finds the submodules that have no directory under .git/modules. The
	// command may edit the file, so a fault in it is no reason to refuse a run.
	content, _ := safefile.ReadFollowing(root+"/.gitmodules", maxConfigSize)
	listed, _ := parseConfig(string(content))
	paths := values(listed, "submodule.path")
	for _, path := range paths[:min(len(paths), maxGitDirs)] {
		if checkout := filepath.Join(root, path); filepath.IsLocal(path) && checkout != root && cmp.Or(r.resolve(checkout), checkout) == checkout {
			r.guardPointer(checkout)
		}
	}
}

// guardPointer guards the .git of a submodule or a worktree in the workspace.
func (r *Repo) guardPointer(checkout string) {
	if !access.Within(checkout, r.options.Workspace) {
		return
	}
	dotGit := checkout + "/.git"
	if info, err := os.Lstat(dotGit); err == nil && info.IsDir() {
		r.guardRepository(dotGit, checkout)
	} else {
		r.guard(dotGit, "pointer")
	}
}

func (r *Repo) guardWorktrees(common string, shared []entry) {
	dir := common + "/worktrees"
	worktrees, err := os.ReadDir(dir)
	r.fail(err)
	crowded := len(worktrees) > fewWorktrees
	if crowded {
		r.guard(dir, "worktrees")
	}
	for _, worktree := range worktrees {
		gitDir := dir + "/" + worktree.Name()
		root := r.worktreeRoot(gitDir)
		switch {
		case !crowded:
			r.guardWorktree(gitDir, root, shared)
		case r.holdsRun(root) && worktree.IsDir() && r.isOwnWorktree(gitDir, root):
			// Only a Named grant lifts the guard on the directory.
			r.add(access.Rule{Path: gitDir, Effect: r.grantEffect(), Class: access.Named, Origin: "built-in: the workspace's git directory"})
			r.guardWorktree(gitDir, root, shared)
		case root != "":
			r.guardPointer(root)
			r.guardCheckoutFiles(root, shared)
		}
		// A bare repository may hold its checkouts, which its grant must not open.
		if access.Within(root, common) && !access.Within(root, r.options.Workspace) && !r.holdsRun(root) {
			r.add(access.Rule{Path: root, Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: another git worktree"})
		}
	}
}

// isOwnWorktree reports whether a checkout in the workspace and a git directory,
// reached without links, point to each other.
func (r *Repo) isOwnWorktree(gitDir, root string) bool {
	return access.Within(root, r.options.Workspace) && !safefile.IsDir(root+"/.git") &&
		r.resolve(r.readPointer(root+"/.git", "gitdir: ")) == gitDir
}

// guardWorktree guards one linked worktree. root is "" if its checkout is gone.
func (r *Repo) guardWorktree(gitDir, root string, shared []entry) {
	r.guard(gitDir+"/commondir", "pointer")
	r.guard(gitDir+"/gitdir", "pointer")
	own := r.guardConfig(gitDir + "/config.worktree")
	if root != "" {
		r.guardPointer(root)
		r.guardCheckoutFiles(root, slices.Concat(shared, own))
	}
	r.guardModules(gitDir+"/modules", new(maxGitDirs))
}

// guardModules guards the submodules' git directories below dir. A name may
// hold slashes, so they lie at any depth. One is known by its config, which,
// unlike its HEAD, an earlier run could not have moved aside.
func (r *Repo) guardModules(dir string, budget *int) {
	names, err := os.ReadDir(dir)
	r.fail(err)
	for _, name := range names {
		if !name.IsDir() {
			continue
		}
		if *budget--; *budget < 0 {
			r.fail(fmt.Errorf("%s: more than %d directories of submodules", dir, maxGitDirs))
			return
		}
		path := dir + "/" + name.Name()
		if info, err := os.Lstat(path + "/config"); err == nil && !info.IsDir() {
			r.guardRepository(path, "")
			continue
		}
		// A config planted here would hide the submodules below from the next run.
		if !safefile.Exists(path + "/config") {
			r.guardConfigFile(path + "/config")
		}
		r.guardModules(path, budget)
	}
}

func ownedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && (int(stat.Uid) == os.Geteuid() || os.Geteuid() == 0)
}
