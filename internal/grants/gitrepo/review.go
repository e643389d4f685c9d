package gitrepo

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// review is the state of one call of Review.
type review struct {
	aftermath.Run
	before Baseline
	*Repo
	// onlyTell is set where what git now obeys may well be what the user wants.
	onlyTell bool
	// reconfigured says that the user changed a config outside during the run. The
	// hooks that it names are then likely to be theirs too.
	reconfigured bool
	told         map[string]bool
	known        map[string]bool // the baseline's Obeyed
	warnings     []aftermath.Warning
	// changed is set when a file has been disarmed, which calls for a new look.
	changed bool
}

// maxRounds bounds how often disarming one thing can uncover another.
const maxRounds = 6

// Review disarms what a plain git command would now run that the command could
// have put there, and says what it did. No process of the run may be left.
func Review(before Baseline, run aftermath.Run) []aftermath.Warning {
	v := &review{Run: run, before: before, told: map[string]bool{}, known: map[string]bool{}}
	for _, path := range before.Obeyed {
		v.known[path] = true
	}
	v.inspect()
	v.onlyTell = before.ConfigGranted
	v.reconfigured = before.HasRepository && v.harmfulSettings() != before.Settings && !v.isSuspect(v.own+"/commondir") &&
		!slices.ContainsFunc(v.obeyed, func(o obeyed) bool { return (o.role == roleConfig || o.role == roleInclude) && v.isSuspect(o.path) })
	// Configs come first. One that was planted could name any file as a hook, and
	// those files are harmless again once it is disarmed.
	steps := []func(){v.reviewConfigs, v.reviewFaults, v.reviewObeyed, v.reviewGitDirs, v.reviewIndexes}
	for range maxRounds * len(steps) {
		if v.changed = false; !slices.ContainsFunc(steps, func(step func()) bool { step(); return v.changed }) {
			break
		}
		v.inspect()
	}
	if v.changed {
		v.tell(before.Site.Workspace, "sbx could not finish disarming what the command left for git to run; do not run git here outside the sandbox")
	}
	v.reviewNewPointer()
	v.reviewDestinations()
	v.reviewTouched()
	return v.warnings
}

func (v *review) inspect() {
	v.Repo, _ = Inspect(v.before.Site, v.NewResolver()) // the faults are reviewed
	// The user may still work in a worktree that git no longer lists.
	for _, root := range v.before.Removable {
		if !v.entered[root] && v.resolve(root) == root && v.paths.Lstat(root).Exists {
			v.tell(root, "the command left "+root+" in place, but it is no longer a worktree of this repository; check it before you run git there outside the sandbox")
			v.protectRepositoryAt(root)
		}
	}
}

// place returns where a name is, without following it if it is a link itself.
func (v *review) place(path string) string {
	dir, name := filepath.Split(path)
	return v.resolve(dir) + "/" + name
}

// isSuspect reports whether the command, in this run or an earlier one, could
// have put something at path without the user's leave.
func (v *review) isSuspect(path string) bool {
	at := v.place(path)
	entry := v.paths.Lstat(at)
	if !entry.Exists || !v.CouldWrite(at) || v.Names(at) || v.before.Stamps[at] == entry.Stamp() {
		return false
	}
	if !v.Ended.IsZero() && entry.ChangedSince(v.Ended) {
		return false
	}
	return entry.ChangedSince(v.Started) || v.paths.ChangedDuringARun(at) || !v.inReach(at)
}

// culprit returns what to disarm for a harmful file: the file, or the link or
// pointer that leads git to it, or "" if the command had no hand in any of them.
func (v *review) culprit(path string, by obeyed) string {
	to, _ := v.paths.Follow(path)
	for _, link := range to.Links {
		if v.isSuspect(link.Path) {
			return link.Path
		}
	}
	switch {
	case v.isSuspect(to.Path):
		return to.Path
	case v.known[by.path]:
	case by.pointer != "" && v.isSuspect(by.pointer):
		return v.place(by.pointer)
	case by.index != "" && v.isSuspect(by.index) && v.paths.ChangedDuringARun(to.Path) && !v.Names(to.Path):
		return v.place(by.index)
	}
	return ""
}

// mention is for a harmful file that seems to be the user's own. If git did not obey
// it before the run, the command may still have moved it there, or led git to it.
func (v *review) mention(path string, by obeyed, what string) {
	if !v.known[by.path] && !v.Names(v.place(path)) && (by.index != "" && v.isSuspect(by.index) || v.isMoved(path)) {
		v.tell(path, fmt.Sprintf("git now obeys %s in %s; if that is not yours, remove it before you run git here outside the sandbox", what, path))
	}
}

// isMoved reports whether the run may have renamed a directory on the way to path.
func (v *review) isMoved(path string) bool {
	for dir := filepath.Dir(v.place(path)); v.inReach(dir) && dir != v.site.Workspace && dir != "/"; dir = filepath.Dir(dir) {
		if v.paths.Lstat(dir).ChangedSince(v.Started) {
			return true
		}
	}
	return false
}

func (v *review) reviewConfigs() {
	for _, o := range v.obeyed {
		if o.role == roleConfig {
			v.reviewConfig(o, v.isHarmful)
		}
	}
}

func (v *review) reviewConfig(o obeyed, harmful func(e entry, gitDir string) bool) {
	culprit := v.culprit(o.path, o)
	if culprit == "" && v.known[o.path] {
		return
	}
	content, err := safefile.ReadFollowing(o.path, maxConfigSize)
	entries, errSyntax := parseConfig(string(content))
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !harmful(e, filepath.Dir(o.path)) })
	switch {
	case safefile.Absent(err):
	case culprit == "":
		if err != nil || errSyntax != nil || len(entries) > 0 {
			v.mention(o.path, o, "settings that can start a program")
		}
	case err != nil || errSyntax != nil:
		v.setAside(culprit, "a git config that sbx cannot read", nil)
	case len(entries) == 0:
	case culprit != v.resolve(o.path):
		// The file may be one that the command cannot read, so none of it is copied or shown.
		v.setAside(culprit, "a way for git to an unreviewed config", nil)
	default:
		v.setAside(culprit, "unreviewed git settings ("+keysOf(entries)+")", without(string(content), entries))
	}
}

func (v *review) isHarmful(e entry, gitDir string) bool {
	ofCheckout := strings.Contains(gitDir, "/.git/") // a submodule's or a worktree's
	return !isHarmless(e) && !isOwnCheckout(e, gitDir, v.paths) || ofCheckout && makesBare(e)
}

func keysOf(entries []entry) string {
	names := map[string]bool{}
	for _, e := range entries {
		names[e.name()[:min(len(e.name()), 60)]] = true
	}
	list := slices.Sorted(maps.Keys(names))
	if len(list) > 5 {
		list = append(list[:5], "and more")
	}
	return strings.Join(list, ", ")
}

// without returns a config's text with some of its variables left out.
func without(text string, entries []entry) []byte {
	kept, at := []byte{}, 0
	for _, e := range entries {
		kept, at = append(append(kept, strings.TrimRight(text[at:e.start], " \t")...), '\n'), e.end
	}
	return append(kept, text[at:]...)
}

// reviewFaults fails closed: where sbx cannot see what git would do, it takes
// away git's way there.
func (v *review) reviewFaults() {
	for _, f := range v.faults {
		what := "something that sbx cannot examine (" + f.err.Error() + ")"
		candidates := []string{f.path, f.pointer, f.index}
		if i := slices.IndexFunc(candidates, func(path string) bool { return path != "" && v.isSuspect(path) && !v.Shelters(v.place(path)) }); i >= 0 {
			v.setAside(v.place(candidates[i]), what, nil)
		} else {
			v.tell(f.path, "git's files now hold "+what+"; repair it before you run git here outside the sandbox")
		}
	}
}

func (v *review) reviewObeyed() {
	defer func(onlyTell bool) { v.onlyTell = onlyTell }(v.onlyTell)
	v.onlyTell = v.onlyTell || v.reconfigured
	for _, o := range v.obeyed {
		switch o.role {
		case roleInclude:
			v.reviewConfig(o, v.isHarmful)
		case roleProgram:
			v.reviewProgram(o.path, o)
		case roleHooks:
			if to, _ := v.paths.Follow(o.path); len(to.Links) > 0 || !v.known[o.path] || !v.Protected(to.Path) && !slices.Contains(v.Granted, to.Path) {
				for _, hook := range hooksIn(o) {
					v.reviewProgram(hook, o)
				}
			}
		case roleRemotes:
			if culprit := v.culprit(o.path, o); culprit != "" && len(safefile.Names(o.path)) > 0 {
				v.setAside(culprit, "unreviewed git remotes", nil)
			}
		case roleConfig:
		}
	}
}

func (v *review) reviewProgram(path string, by obeyed) {
	switch culprit := v.culprit(path, by); {
	case culprit == "" && v.known[by.path], !safefile.Exists(path), v.isFromTemplate(path), v.isTrackedProgram(path):
	case culprit == "":
		v.mention(path, by, "a program")
	default:
		v.setAside(culprit, "an unreviewed program for git to run", nil)
	}
}

// hooksIn asks for each name, since git needs no right to list the directory.
func hooksIn(dir obeyed) (hooks []string) {
	if dir.role != roleHooks || !safefile.IsDir(dir.path) {
		return nil
	}
	for _, name := range hookNames {
		if safefile.Exists(dir.path + "/" + name) {
			hooks = append(hooks, dir.path+"/"+name)
		}
	}
	return hooks
}

// isFromTemplate recognises a hook that "git init" copied from the user's templates,
// or that Git LFS installed.
func (v *review) isFromTemplate(hook string) bool {
	content, err := safefile.ReadFollowing(hook, maxConfigSize)
	return err == nil && lfsHook().Match(content) || err == nil && slices.ContainsFunc(values(v.global, "init.templatedir"), func(dir string) bool {
		template, err := safefile.ReadFollowing(v.expand(dir, "/")+"/hooks/"+filepath.Base(hook), maxConfigSize)
		return err == nil && string(template) == string(content)
	})
}

// isTrackedProgram recognises a checkout, as in a new worktree, of a program that
// the workspace's index held before the run.
func (v *review) isTrackedProgram(path string) bool {
	key := indexKey(v.before.Own, v.site.Workspace)
	own := v.before.Indexes[key]
	return own != nil && slices.ContainsFunc(own.Staged, func(s staged) bool {
		return s.ByGit && !s.Skipped && s.Type != gitfile.TypeSymlink && strings.HasSuffix(path, "/"+s.Path) && v.isCheckedOut(path, s)
	})
}

// reviewNewPointer names a .git that gives the workspace another's repository.
func (v *review) reviewNewPointer() {
	dotGit := v.site.Workspace + "/.git"
	if !v.before.HasRepository && v.hasRepository && v.own != "" && !access.Within(v.own, v.site.Workspace) {
		v.tell(dotGit, fmt.Sprintf("the command created .git, an unreviewed pointer to %s: git here now works on that repository", v.own))
	}
}
