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
	// maxGitDirs bounds the repositories, and the submodules of each.
	maxGitDirs = 4096
	// maxCheckouts bounds how often one index is read.
	maxCheckouts = 4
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
	if r.fail(pointer, err); dirs.Common != dirs.Own && safefile.Exists(dirs.Common+"/objects") {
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
		if lender, ok := strings.CutSuffix(r.follow(join(gitDir+"/objects", strings.TrimSuffix(line, "\n")), list), "/objects"); ok && r.isTainted(lender) {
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
	if r.indexes[indexKey(gitDir, root)] != nil {
		return
	}
	// A second checkout that points to the same git directory has the same gitlinks.
	if r.checkouts[gitDir]++; r.checkouts[gitDir] > maxCheckouts {
		r.fail(root+"/.git", fmt.Errorf("more than %d checkouts share %s", maxCheckouts, gitDir))
		return
	}
	index := r.readIndex(gitDir, root, settings)
	r.indexes[indexKey(gitDir, root)] = index

	// A push to a remote on this machine runs that repository's hooks.
	for _, path := range localRemotes(r.withGlobal(settings)) {
		for _, suffix := range []string{"", ".git"} {
			if dir := r.follow(r.expand(path+suffix, root), gitDir+"/config"); r.inReach(dir) {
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
	// One that is absent is for "git submodule update" to make.
	if safefile.Exists(checkout + "/.git") {
		r.protectCheckout(checkout)
	}
}

// protectModules protects the submodules' git directories, at any depth, since a
// name may hold slashes. "git submodule update" must be able to add one, hooks
// directory and config included, so new ones are left to the review.
func (r *Repo) protectModules(gitDir string) {
	r.findModules(gitDir+"/modules", new(maxGitDirs))
	// Whoever grants the config has opened git anyway, and git rewrites these along with it.
	for config := range r.repositories {
		if slices.Contains(r.site.Granted, gitDir+"/config") && access.Within(config, gitDir+"/modules") {
			r.reopen(config)
		}
	}
}

func (r *Repo) findModules(dir string, budget *int) {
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
		switch {
		case err == nil && !config.IsDir() || isGitDir(path):
			r.protectRepository(r.resolve(path), "")
		case name.IsDir():
			r.findModules(path, budget)
		}
	}
}
