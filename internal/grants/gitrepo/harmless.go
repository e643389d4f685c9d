package gitrepo

import (
	"regexp"
	"slices"
	"strings"
)

// harmlessKeys is the one list of settings that a sandboxed command may leave in
// a repository's config: none makes git start a program, or use a file of the
// command's choosing. They are written section.key, whatever the subsection, and
// section.* stands for a whole section. Anything else counts as harmful, since
// git and the tools around it keep adding keys.
var harmlessKeys = strings.Fields(`
	user.name user.email user.useconfigonly author.* committer.*
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.precomposeunicode
	core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath core.abbrev core.commentchar core.whitespace
	core.compression core.longpaths core.preloadindex core.untrackedcache core.splitindex core.commitgraph
	core.multipackindex core.sparsecheckout core.sparsecheckoutcone core.trustctime core.checkstat core.fscache
	extensions.objectformat extensions.worktreeconfig extensions.relativeworktrees extensions.preciousobjects
	extensions.partialclone index.* feature.* init.defaultbranch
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
	"core.fsmonitor":        {"false", "true"}, // git's own monitor
	"core.hookspath":        {"/dev/null"},
	"extensions.refstorage": {"files", "reftable"},
	"submodule.update":      {"checkout", "rebase", "merge", "none"},
	"filter.clean":          {"git-lfs clean -- %f"},
	"filter.smudge":         {"git-lfs smudge -- %f", "git-lfs smudge --skip -- %f"},
	"filter.process":        {"git-lfs filter-process", "git-lfs filter-process --skip"},
	"filter.required":       {"true", "false"},
}

// remoteKeys are the settings whose value is a remote's name, URL or path.
var remoteKeys = []string{"remote.url", "remote.pushurl", "remote.pushdefault", "branch.remote", "branch.pushremote", "submodule.url"}

// isHarmless reports whether a setting can make git run nothing. A remote on this
// machine passes, since [Inspect] follows it and looks at that repository too.
func isHarmless(e entry) bool {
	if matchesKey(remoteKeys, e) {
		_, known := parseRemote(e.value)
		return known
	}
	return e.key == "" || matchesKey(harmlessKeys, e) || slices.Contains(harmlessValues[e.name()], e.value)
}

func matchesKey(keys []string, e entry) bool {
	return e.key != "" && (slices.Contains(keys, e.name()) || slices.Contains(keys, e.section+".*"))
}

var (
	// networkRemote matches git's own transports. Any other scheme, and the form
	// NAME::ADDRESS, starts the program git-remote-NAME.
	networkRemote = regexp.MustCompile(`^((https?|ssh|git)://[^-\s][^\s]*|[\w][\w.@-]*:[^:/\s-][^\s]*|[\w][\w.@-]*:/[^/\s][^\s]*)$`)
	helperRemote  = regexp.MustCompile(`^[^/]*:|^-`)
)

// parseRemote returns the path of a remote on this machine, or "" for one on
// the network. It reports false for any other kind.
func parseRemote(remote string) (path string, known bool) {
	if path, ok := strings.CutPrefix(remote, "file://"); ok {
		return path, strings.HasPrefix(path, "/") && !strings.Contains(path, "%")
	}
	if networkRemote.MatchString(remote) {
		return "", true
	}
	otherHome := strings.HasPrefix(remote, "~") && !strings.HasPrefix(remote, "~/")
	return remote, !helperRemote.MatchString(remote) && !otherHome
}

// localRemotes returns the paths of the remotes on this machine.
func localRemotes(settings []entry) (paths []string) {
	named := map[string]bool{".": true}
	for _, e := range settings {
		if e.name() == "remote.url" {
			named[e.subsection] = true
		}
	}
	for _, e := range settings {
		// A submodule's URL is only ever fetched from, which runs nothing there.
		if !matchesKey(remoteKeys, e) || e.section == "submodule" || named[e.value] && !strings.HasSuffix(e.key, "url") {
			continue
		}
		if path, known := parseRemote(e.value); known && path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}
