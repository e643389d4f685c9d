package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// harmlessKeys is the one list of settings that a sandboxed command may leave in
// a repository's config: none makes git start a program, or use a file of the
// command's choosing. They are written section.key, whatever the subsection, and
// section.* stands for a whole section. Anything else counts as harmful, since
// git and the tools around it keep adding keys.
var harmlessKeys = strings.Fields(`
	user.name user.email user.useconfigonly author.* committer.*
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.precomposeunicode
	core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath core.abbrev core.whitespace
	core.compression core.longpaths core.preloadindex core.untrackedcache core.splitindex core.commitgraph
	core.multipackindex core.trustctime core.checkstat core.fscache
	extensions.objectformat extensions.worktreeconfig extensions.relativeworktrees extensions.preciousobjects
	index.* feature.* init.defaultbranch
	remote.fetch remote.push remote.mirror remote.prune remote.prunetags remote.tagopt remote.skipfetchall
	remote.skipdefaultupdate remote.promisor remote.partialclonefilter remote.followremotehead remote.gh-resolved
	branch.merge branch.rebase branch.description branch.sort branch.autosetupmerge branch.autosetuprebase
	branch.vscode-merge-base branch.gh-merge-base
	submodule.active submodule.branch submodule.ignore submodule.shallow submodule.recurse submodule.fetchjobs
	push.default push.autosetupremote push.followtags pull.rebase pull.ff pull.autostash fetch.prune fetch.prunetags
	fetch.parallel fetch.writecommitgraph merge.ff merge.conflictstyle merge.renames merge.renamelimit merge.log
	rebase.autostash rebase.autosquash rebase.updaterefs rerere.* commit.gpgsign commit.verbose commit.cleanup
	tag.gpgsign tag.sort tag.forcesignannotated diff.renames diff.renamelimit diff.algorithm diff.context
	diff.colormoved diff.mnemonicprefix diff.noprefix status.short status.branch status.showuntrackedfiles
	log.date log.decorate log.follow color.* column.* advice.* i18n.* gc.auto gc.autodetach maintenance.auto
	maintenance.autodetach lfs.repositoryformatversion lfs.locksverify lfs.access`)

// harmlessValues are settings that are harmless with exactly these values.
var harmlessValues = map[string][]string{
	"core.fsmonitor":        {"false", "true"},                          // git's own monitor
	"core.commentchar":      strings.Fields("auto # ; @ ! $ % ^ & | :"), // it starts lines in a rebase's list of commands
	"core.hookspath":        {"/dev/null"},
	"extensions.refstorage": {"files", "reftable"},
	"submodule.update":      {"checkout", "rebase", "merge", "none"},
	"filter.clean":          {"git-lfs clean -- %f"},
	"filter.smudge":         {"git-lfs smudge -- %f", "git-lfs smudge --skip -- %f"},
	"filter.process":        {"git-lfs filter-process", "git-lfs filter-process --skip"},
	"filter.required":       {"true", "false"},
}

// isHarmless reports whether a setting can make git run nothing. A remote on this
// machine passes, since [Inspect] follows it and looks at that repository too.
func isHarmless(e entry) bool {
	// git passes a remote's name to "git fetch" as it is, and takes it for the URL if there is none.
	if _, known := parseRemote(e.subsection); e.section == "remote" && e.key != "" && !known {
		return false
	}
	if matchesKey(remoteKeys, e) {
		_, known := parseRemote(e.value)
		return known
	}
	return e.key == "" || matchesKey(harmlessKeys, e) || slices.Contains(harmlessValues[e.name()], e.value)
}

// makesBare reports whether a setting can take a checkout for a bare repository. git
// then stays in a subdirectory, and looks for a relative core.hooksPath from there.
func makesBare(e entry) bool { return e.name() == "core.bare" && e.value != "false" }

func matchesKey(keys []string, e entry) bool {
	return e.key != "" && (slices.Contains(keys, e.name()) || slices.Contains(keys, e.section+".*"))
}

// isOwnCheckout is the one test that depends on a setting's place: a submodule's
// git directory may name its checkout, which points back and is no git directory.
func isOwnCheckout(e entry, gitDir string, paths *safefile.Resolver) bool {
	checkout, err := paths.Follow(join(gitDir, e.value))
	if e.name() != "core.worktree" || err != nil || !checkout.Exists {
		return false
	}
	for dir := checkout.Path; dir != ""; dir = access.Parent(dir) {
		if isGitDir(dir) && (dir == checkout.Path || fold(filepath.Base(dir)) == ".git") {
			return false
		}
	}
	own, _ := paths.Follow(gitDir)
	dirs, _ := gitfile.FindDirs(paths, checkout.Path)
	return dirs.Own == own.Path
}
