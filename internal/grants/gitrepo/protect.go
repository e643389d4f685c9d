package gitrepo

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// How git gets from one repository to its files, and to other repositories.

const (
	// fewWorktrees is how many linked worktrees are protected file by file. Each
	// such file costs a mount, so more than that are protected as a whole.
	fewWorktrees = 16
	// maxGitDirs bounds the repositories, and the submodules of each.
	maxGitDirs = 4096
)

// protectRepository protects a git directory with all that it leads to, and
// returns its settings. root is a checkout of it, or "".
func (r *Repo) protectRepository(gitDir, root string) []entry {
	found, seen := r.repositories[gitDir+"/config"]
	if !seen {
		info, err := os.Lstat(gitDir)
		if err == nil && len(r.repositories) == maxGitDirs {
			err = fmt.Errorf("%s: more than %d repositories", gitDir, maxGitDirs)
		}
		if err != nil {
			r.fail(gitDir, err)
			return nil
		}
		found = &repository{info: info, settings: r.protectConfig(gitDir + "/config")}
		r.repositories[gitDir+"/config"] = found
	}
	settings := slices.Concat(found.settings, r.protectConfig(gitDir+"/config.worktree"))
	if !seen {
		r.gitDirs = append(r.gitDirs, gitDir)
		r.protect(gitDir+"/"+stagingName, "config")
		r.protectHooks(gitDir + "/hooks")
		// Hooks that a push triggers start in the git directory.
		r.protectHooksPath(gitDir, settings)
		r.protectObeyed(gitDir+"/remotes", roleRemotes)
		r.protectObeyed(gitDir+"/branches", roleRemotes)
		r.protectCommonDir(gitDir, root)
		r.protectAlternates(gitDir)
		for _, named := range values(settings, "core.worktree") {
			// A submodule's checkout may be absent, and git writes no links in its path.
			if checkout := filepath.Clean(join(gitDir, named)); checkout != root {
				r.protectCheckoutFiles(gitDir, checkout, settings)
				r.protectNested(checkout)
			}
		}
		r.protectWorktrees(gitDir, found.settings)
		r.protectModules(gitDir)
	}
	r.protectCheckoutFiles(gitDir, root, settings)
	return found.settings
}

// protectConfig protects a configuration file and its includes, and returns
// their settings.
func (r *Repo) protectConfig(path string) []entry {
	var settings []entry
	for _, file := range r.readConfig(path, r.fail) {
		if file.by == nil {
			r.protectObeyed(file.path, roleConfig)
		} else {
			r.protectObeyed(file.path, roleInclude)
		}
		settings = append(settings, file.entries...)
	}
	return settings
}

// protectCommonDir covers a commondir in a git directory that should have none.
// git would take the config and the hooks from where it leads.
func (r *Repo) protectCommonDir(gitDir, root string) {
	pointer := gitDir + "/commondir"
	r.protect(pointer, "pointer")
	dirs, err := gitfile.DirsAt(r.paths, gitDir)
	if r.fail(pointer, err); dirs.Common != dirs.Own {
		defer r.through(way{pointer: pointer})()
		r.protectRepository(dirs.Common, root)
	}
}

// protectAlternates covers the repositories that lend objects. A fetch runs git
// in each, to list its references.
func (r *Repo) protectAlternates(gitDir string) {
	list := gitDir + "/objects/info/alternates"
	r.protect(list, "pointer")
	content, err := safefile.ReadFollowing(list, maxConfigSize)
	r.fail(list, err)
	defer r.through(way{pointer: list})()
	for line := range strings.Lines(string(content)) {
		if strings.HasPrefix(line, `"`) && r.inReach(list) {
			r.fail(list, fmt.Errorf("%s: a path is quoted", list))
		}
		if lender, ok := strings.CutSuffix(r.resolve(join(gitDir+"/objects", strings.TrimSuffix(line, "\n"))), "/objects"); ok && r.isTainted(lender) {
			r.protectRepository(lender, "")
		}
	}
}

// isTainted reports whether this run or another may have written in dir.
func (r *Repo) isTainted(dir string) bool { return r.inReach(dir) || r.paths.Tainted(dir) }

// protectCheckoutFiles protects what git runs from a checkout that the command
// can write to, and the repositories that git enters from there.
func (r *Repo) protectCheckoutFiles(gitDir, root string, settings []entry) {
	if !r.touchesReach(root) {
		return
	}
	r.protectHooksPath(root, settings)
	r.protectPrograms(root, r.withGlobal(settings))
	if r.indexes[gitDir] != nil {
		return
	}
	index := r.readIndex(gitDir, root, settings)
	r.indexes[gitDir] = index

	// A push to a remote on this machine runs that repository's hooks.
	for _, path := range localRemotes(r.withGlobal(settings)) {
		for _, suffix := range []string{"", ".git"} {
			if dir := r.resolve(r.expand(path+suffix, root)); r.inReach(dir) {
				r.protectRepositoryAt(dir)
			}
		}
	}
	// The command may edit this file, so a fault in it is no reason to refuse a run.
	content, _ := safefile.ReadFollowing(root+"/.gitmodules", maxConfigSize)
	listed, _ := parseConfig(string(content))
	paths := values(listed, "submodule.path")
	r.protectSubmodules(root, paths[:min(len(paths), maxGitDirs)])

	// "git status" enters every repository that the index lists, submodule or not.
	defer r.through(way{index: gitDir + "/index"})()
	if len(index.Gitlinks) > maxGitDirs {
		r.fail(gitDir+"/index", fmt.Errorf("%s/index lists more than %d submodules", gitDir, maxGitDirs))
		return
	}
	r.protectSubmodules(root, index.Gitlinks)
}

func (r *Repo) protectSubmodules(root string, paths []string) {
	for _, path := range paths {
		// git enters no submodule through a link.
		if checkout := filepath.Join(root, path); filepath.IsLocal(path) && checkout != root && cmp.Or(r.resolve(checkout), checkout) == checkout {
			r.protectNested(checkout)
		}
	}
}

// protectNested protects the .git of a submodule or a worktree, once.
func (r *Repo) protectNested(checkout string) {
	if !r.inReach(checkout) || r.entered[checkout] {
		return
	}
	r.entered[checkout] = true
	if to, err := r.paths.Follow(checkout + "/.git"); err != nil && len(to.Links) == 0 {
		// A name that cannot be examined is a fault only where git would go.
		if r.way.index != "" {
			r.fail(checkout+"/.git", err)
		}
		return
	}
	r.protectCheckout(checkout)
}

func (r *Repo) protectWorktrees(common string, shared []entry) {
	dir := common + "/worktrees"
	worktrees, err := os.ReadDir(dir)
	r.fail(dir, err)
	crowded := len(worktrees) > fewWorktrees
	if crowded {
		r.protect(dir, "worktrees")
	}
	for _, worktree := range worktrees {
		gitDir := dir + "/" + worktree.Name()
		root := gitfile.CheckoutOf(r.paths, gitDir)
		switch {
		case !crowded:
			r.protectWorktree(gitDir, root, shared)
		case r.holdsRun(root) && worktree.IsDir() && r.isOwnWorktree(gitDir, root):
			r.reopen(gitDir)
			r.protectWorktree(gitDir, root, shared)
		case root != "":
			r.protectNested(root)
		}
		// A bare repository may hold its checkouts, which its grant must not open.
		if access.Within(root, common) && !access.Within(root, r.site.Workspace) && !r.holdsRun(root) && !slices.Contains(r.site.Granted, common) {
			r.add(access.Rule{Path: root, Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: another git worktree"})
		}
	}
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

// protectModules protects the submodules' git directories. "git submodule update"
// takes over one that it finds, hooks and all, so none may be added.
func (r *Repo) protectModules(gitDir string) {
	// Whoever grants the config, as setting up a submodule needs, has opened git anyway.
	whole := !slices.Contains(r.site.Granted, gitDir+"/config")
	if whole {
		r.protect(gitDir+"/modules", "submodules")
	}
	r.findModules(gitDir+"/modules", whole, new(maxGitDirs))
}

// findModules looks at any depth, since a submodule's name may hold slashes.
func (r *Repo) findModules(dir string, reopen bool, budget *int) {
	names, err := os.ReadDir(dir)
	r.fail(dir, err)
	for _, name := range names {
		path := dir + "/" + name.Name()
		if !safefile.IsDir(path) {
			continue
		}
		if *budget--; *budget < 0 {
			r.fail(dir, fmt.Errorf("%s: more than %d directories of submodules", dir, maxGitDirs))
			return
		}
		config, err := os.Lstat(path + "/config")
		isModule := err == nil && !config.IsDir() || isGitDir(path)
		if !isModule {
			if name.IsDir() {
				r.findModules(path, reopen, budget)
			}
			continue
		}
		resolved := r.resolve(path)
		settings := r.protectRepository(resolved, "")
		inUse := slices.ContainsFunc(values(settings, "core.worktree"), func(named string) bool { return r.inReach(filepath.Clean(join(path, named))) })
		if reopen && resolved == path && inUse {
			r.reopen(path)
		}
	}
}
