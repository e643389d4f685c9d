package effective

import (
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Warning is something that a command left behind, which may run outside the
// sandbox later. No flag hides it, and it is written to the audit log.
type Warning struct {
	// Kind is "git" or "auto-run".
	Kind string `json:"kind"`
	Path string `json:"path"`
	// Text says what happened and what to do. It is not yet escaped.
	Text string `json:"text"`
}

// Check looks at what one run leaves behind.
type Check struct {
	policy  *Policy
	run     *safefile.Run
	release func()
}

// BeginRun must come before the command starts. After an error it must not start.
func (p *Policy) BeginRun() (*Check, error) {
	c := &Check{policy: p, release: func() {}}
	if !p.options.Run {
		return c, nil // only sbx's own probes run under such a policy
	}
	if p.cache != "" {
		if release, err := p.cache.Use(p.Profile.Workspace); err == nil {
			c.release = release
		}
	}
	var dirs []string
	for _, rule := range p.Profile.Files.All() {
		if rule.Effect == access.AllowWrite && !access.Within(rule.Path, p.Profile.Dirs.Cache) && !access.Within(rule.Path, "/dev") && safefile.IsDir(rule.Path) {
			dirs = append(dirs, rule.Path)
		}
	}
	c.run, _ = p.derived.Site.Paths.BeginRun(dirs, nil)
	return c, nil
}

// Finish must come after the last of the run's processes has ended.
func (c *Check) Finish() []Warning {
	if c.run == nil {
		return nil
	}
	defer c.release()
	defer c.run.End()
	var warnings []Warning
	for _, text := range c.policy.derived.Repo.AfterRun() {
		warnings = append(warnings, Warning{Kind: "git", Path: c.policy.Profile.Workspace, Text: text})
	}
	return warnings
}
