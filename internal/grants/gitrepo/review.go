package gitrepo

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// Baseline is how git's files stood before a run. It is plain data, so that a
// later sbx can review a run that was killed.
type Baseline struct {
	Site          Site `json:"site"`
	HasRepository bool `json:"hasRepository"`
	// ConfigGranted says that the policy lets the command write the config of the
	// workspace's repository, and so make git run anything.
	ConfigGranted bool `json:"configGranted,omitempty"`
	// Indexes are by git directory.
	Indexes map[string]*index `json:"indexes,omitempty"`
	// Steps are the commands that unfinished rebases had yet to run, and Links the
	// symbolic links in the git directories.
	Steps []string `json:"steps,omitempty"`
	Links []string `json:"links,omitempty"`
	// Settings stands for the harmful settings of the user and of the workspace's
	// repository, which the command cannot change.
	Settings string `json:"settings"`
}

// Baseline must be taken before the command starts.
func (r *Repo) Baseline() Baseline {
	b := Baseline{Site: r.site, HasRepository: r.hasRepository, Indexes: r.indexes, Settings: r.harmfulSettings()}
	b.ConfigGranted = r.own != "" && slices.Contains(r.site.Granted, filepath.Dir(r.hooks)+"/config")
	for _, gitDir := range r.gitDirs {
		for _, step := range pendingSteps(gitDir) {
			b.Steps = append(b.Steps, step.key())
		}
		b.Links = append(b.Links, linksIn(gitDir)...)
	}
	return b
}

func (r *Repo) harmfulSettings() string {
	var parts []string
	for _, e := range r.withGlobal(r.local) {
		if !isHarmless(e) {
			parts = append(parts, e.name(), e.subsection, e.value)
		}
	}
	return safefile.RecordName(parts...)
}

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
	suffix       string // of the files that are set aside
	told         map[string]bool
	warnings     []aftermath.Warning
	// changed is set when a file has been disarmed, which calls for a new look.
	changed bool
}

// maxRounds bounds how often disarming one thing can uncover another.
const maxRounds = 6

// Review disarms what a plain git command would now run that the command could
// have put there, and says what it did. No process of the run may be left.
func Review(before Baseline, run aftermath.Run) []aftermath.Warning {
	v := &review{Run: run, before: before, suffix: newAsideSuffix(), told: map[string]bool{}}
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
	v.reviewTouched()
	return v.warnings
}

func (v *review) inspect() { v.Repo, _ = Inspect(v.before.Site, v.NewResolver()) } // the faults are reviewed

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
	if !entry.Exists || !v.CouldWrite(at) || v.Names(at) {
		return false
	}
	return entry.ChangedSince(v.Started) || v.paths.Planted(at) || !v.inReach(at)
}

// culprit returns what to disarm for a harmful file: the file, or the link or
// pointer that leads git to it, or "" if the command had no hand in any of them.
func (v *review) culprit(path string, way way) string {
	to, _ := v.paths.Follow(path)
	for _, link := range to.Links {
		if v.isSuspect(link.Path) {
			return link.Path
		}
	}
	switch {
	case v.isSuspect(to.Path):
		return to.Path
	case way.pointer != "" && v.isSuspect(way.pointer) && !v.CouldWrite(to.Path) && !v.Protected(to.Path):
		return v.place(way.pointer)
	}
	return ""
}

func (v *review) reviewConfigs() {
	for _, o := range v.obeyed {
		if o.role == roleConfig {
			v.reviewConfig(o, v.isHarmful)
		}
	}
}

func (v *review) reviewConfig(o obeyed, harmful func(e entry, gitDir string) bool) {
	culprit := v.culprit(o.path, o.way)
	if culprit == "" {
		return
	}
	content, err := safefile.ReadFollowing(o.path, maxConfigSize)
	entries, errSyntax := parseConfig(string(content))
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !harmful(e, filepath.Dir(o.path)) })
	switch {
	case safefile.Absent(err):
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

// isHarmful adds to the list of harmless settings one that depends on its place:
// a submodule's git directory names its checkout, which points back.
func (v *review) isHarmful(e entry, gitDir string) bool {
	if e.name() == "core.worktree" {
		checkout := v.resolve(join(gitDir, e.value))
		dirs, _ := gitfile.FindDirs(v.paths, checkout)
		return checkout == "" || dirs.Own != v.resolve(gitDir)
	}
	return !isHarmless(e)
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
		if i := slices.IndexFunc(candidates, func(path string) bool { return path != "" && v.isSuspect(path) }); i >= 0 {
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
			v.reviewProgram(o.path, o.way)
		case roleHooks:
			for _, hook := range v.hooksIn(o) {
				v.reviewProgram(hook, o.way)
			}
		case roleRemotes:
			if culprit := v.culprit(o.path, o.way); culprit != "" && len(safefile.Names(o.path)) > 0 {
				v.setAside(culprit, "unreviewed git remotes", nil)
			}
		case roleConfig:
		}
	}
}

func (v *review) reviewProgram(path string, way way) {
	if culprit := v.culprit(path, way); culprit != "" && safefile.Exists(path) && !v.isFromTemplate(path) && !v.isTrackedProgram(path) {
		v.setAside(culprit, "an unreviewed program for git to run", nil)
	}
}

// hooksIn returns the hooks in a directory that was not protected. It asks for
// each name, since git needs no right to list the directory.
func (v *review) hooksIn(dir obeyed) (hooks []string) {
	if to, _ := v.paths.Follow(dir.path); !to.Is(unix.S_IFDIR) || len(to.Links) == 0 && (v.Protected(to.Path) || slices.Contains(v.Granted, to.Path)) {
		return nil
	}
	for _, name := range hookNames {
		if safefile.Exists(dir.path + "/" + name) {
			hooks = append(hooks, dir.path+"/"+name)
		}
	}
	return hooks
}

// isFromTemplate recognises a hook that "git init" copied from the user's templates.
func (v *review) isFromTemplate(hook string) bool {
	content, err := safefile.ReadFollowing(hook, maxConfigSize)
	return err == nil && slices.ContainsFunc(values(v.global, "init.templatedir"), func(dir string) bool {
		template, err := safefile.ReadFollowing(v.expand(dir, "/")+"/hooks/"+filepath.Base(hook), maxConfigSize)
		return err == nil && string(template) == string(content)
	})
}

// isTrackedProgram recognises a checkout, as in a new worktree, of a program that
// the workspace's index held before the run.
func (v *review) isTrackedProgram(path string) bool {
	own := v.before.Indexes[v.own]
	return own != nil && v.indexes[v.own] != nil && slices.ContainsFunc(own.Staged, func(s staged) bool {
		return s.ByGit && !s.Skipped && s.Type != gitfile.TypeSymlink && strings.HasSuffix(path, "/"+s.Path) && v.isCheckedOut(path, s, v.indexes[v.own].hashSize)
	})
}

// reviewNewPointer names a .git that gives the workspace another's repository.
func (v *review) reviewNewPointer() {
	dotGit := v.site.Workspace + "/.git"
	if !v.before.HasRepository && v.hasRepository && v.own != "" && !access.Within(v.own, v.site.Workspace) {
		v.tell(dotGit, fmt.Sprintf("the command created .git, an unreviewed pointer to %s: git here now works on that repository", v.own))
	}
}
