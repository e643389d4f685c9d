package effective

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/internal/grants/autorun"
	"github.com/sbx-run/sbx/internal/grants/gitrepo"
	"github.com/sbx-run/sbx/profile/access"
)

// Warning is something that a command left behind, which may run outside the sandbox.
type Warning = aftermath.Warning

// maxWarnings bounds what one run can make sbx print and log, of each kind.
const maxWarnings = 20

// Check keeps one run from opening the way for later ones. It records the run in
// the history of writable directories, and looks at what the run leaves behind.
type Check struct {
	// Notices say what could not be recorded.
	Notices []string

	// mu guards all that follows, since a review may come while the command runs.
	mu       sync.Mutex
	before   baseline
	run      *safefile.Run
	release  func()
	touched  map[string]bool
	watches  bool // with a supervisor, every write in the workspace is seen
	warnings []Warning
}

// baseline is all that the check after a run needs from before it. It is stored
// while the run lasts, since a command could otherwise plant something and then
// hang until whoever started sbx kills it.
type baseline struct {
	Workspace string        `json:"workspace"`
	Cache     string        `json:"cache"`
	Rules     []access.Rule `json:"rules"`
	FoldCase  bool          `json:"foldCase,omitempty"`
	// Absent are the built-in denials in writable places at which nothing was.
	Absent  []string         `json:"absent,omitempty"`
	Git     gitrepo.Baseline `json:"git"`
	AutoRun autorun.Baseline `json:"autoRun"`
	Masked  []checkout       `json:"masked,omitempty"`
}

// BeginRun must come before the command starts, and Finish must follow it.
func (p *Policy) BeginRun() *Check {
	c := &Check{release: func() {}, touched: map[string]bool{}, watches: p.Profile.ProtectAbsent && !p.derived.Site.Darwin}
	if !p.options.Run {
		return c // only sbx's own probes run under such a policy
	}
	state, paths := p.Profile.Dirs.State, p.derived.Site.Paths
	c.warnings = reviewKilledRuns(state)
	p.rewriter.InstallLFSHook()
	if p.cache != "" {
		if release, err := p.cache.Use(p.Profile.Workspace); err == nil {
			c.release = release
		}
	}
	c.before = baseline{Workspace: p.Profile.Workspace, Cache: p.Profile.Dirs.Cache, FoldCase: p.Profile.Files.FoldsCase(), Git: p.derived.Repo.Baseline()}
	var writable []string
	for _, rule := range p.Profile.Files.All() {
		switch {
		case rule.Effect == access.AllowRead:
			continue
		case rule.Effect != access.AllowWrite:
			if rule.Class == access.Builtin && !paths.Lstat(rule.Path).Exists {
				c.before.Absent = append(c.before.Absent, rule.Path)
			}
		// paths may not know of a directory that was made for this run.
		case safefile.IsDir(rule.Path) && !access.Within(rule.Path, p.Profile.Dirs.Cache): // no link in the cache is ever trusted
			writable = append(writable, rule.Path)
		}
		c.before.Rules = append(c.before.Rules, access.Rule{Path: rule.Path, Effect: rule.Effect, Class: rule.Class})
	}
	c.before.AutoRun = p.derived.AutoRun.Baseline(c.before.describe(state, true), paths)
	c.before.Masked = p.maskedCheckouts()
	note, err := json.Marshal(c.before)
	if err == nil {
		c.run, err = paths.BeginRun(writable, note)
	}
	if err != nil {
		c.Notices = append(c.Notices, fmt.Sprintf("later runs may trust links that this one makes, since it cannot be recorded: %v; set XDG_STATE_HOME to a writable directory", err))
	}
	return c
}

// describe takes whether the host could protect paths that did not exist.
func (b baseline) describe(state string, protectedAbsent bool) aftermath.Run {
	run := aftermath.Run{
		Files: access.NewRules(b.Rules, b.FoldCase), Granted: b.Git.Site.Granted, Unenforced: map[string]bool{},
		State: state, Workspace: b.Workspace, Cache: b.Cache,
	}
	for _, path := range b.Absent {
		run.Unenforced[path] = !protectedAbsent
	}
	return run
}

func (b baseline) review(run aftermath.Run) []Warning {
	return slices.Concat(b.atMost(gitrepo.Review(b.Git, run)), b.atMost(autorun.Review(b.AutoRun, run, b.Git.Tracked())), b.atMost(reviewMasked(b.Masked)))
}

func (b baseline) atMost(warnings []Warning) []Warning {
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(warnings[:maxWarnings], Warning{Kind: warnings[maxWarnings].Kind, Path: b.Workspace, Text: fmt.Sprintf(
			"the command left %d more such files; the name of each that sbx set aside ends in %s and eight characters", more, gitrepo.AsideMark)})
	}
	return warnings
}

// reviewKilledRuns does the check that their sbx did not live to do.
func reviewKilledRuns(state string) (warnings []Warning) {
	for _, killed := range safefile.KilledRuns(state) {
		var before baseline
		if json.Unmarshal(killed.Note, &before) == nil && len(before.AutoRun.Site.Projects) > 0 {
			run := before.describe(state, false)
			run.Started, run.Ended = killed.Started, killed.Ended
			for _, warning := range before.review(run) {
				warning.Text = "after an earlier run that was killed: " + warning.Text
				warnings = append(warnings, warning)
			}
		}
		killed.End()
	}
	return warnings
}

// WatchNames and Touched are for sandbox.Options.
func (c *Check) WatchNames() []string { return slices.Concat(gitrepo.WatchNames, autorun.WatchNames) }

// Touched notes a path that the command wrote, or with "" that some were lost.
func (c *Check) Touched(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.touched[path] = true
}

// Finish must come after the last of the run's processes has ended. It takes
// whether the host could protect paths that did not exist.
func (c *Check) Finish(protectedAbsent bool) []Warning {
	defer c.release()
	warnings := c.Review(protectedAbsent)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run != nil {
		c.run.End()
		c.run = nil
	}
	return warnings
}

// Review is Finish's look, for a run that goes on. A process could hide something
// from it, so it is no substitute. After Finish it finds nothing new.
func (c *Check) Review(protectedAbsent bool) (warnings []Warning) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if warnings, c.warnings = c.warnings, nil; c.run == nil {
		return warnings
	}
	run := c.before.describe(c.before.Git.Site.State, protectedAbsent)
	run.Started, run.SawAll = c.run.Started, protectedAbsent && c.watches && !c.touched[""]
	for path := range c.touched {
		if strings.HasPrefix(path, "/") {
			run.Touched = append(run.Touched, path)
		}
	}
	slices.Sort(run.Touched)
	if c.touched[""] {
		warnings = append(warnings, Warning{Kind: aftermath.Git, Path: run.Workspace, Text: "the command wrote to too many nested git repositories and agents' settings for sbx to check them all"})
	}
	return append(warnings, c.before.review(run)...)
}
