package effective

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
	policy *Policy
}

// BeginRun must come before the command starts. After an error it must not start.
func (p *Policy) BeginRun() (*Check, error) { return &Check{policy: p}, nil }

// Finish must come after the last of the run's processes has ended.
func (c *Check) Finish() []Warning {
	var warnings []Warning
	for _, text := range c.policy.repo.AfterRun() {
		warnings = append(warnings, Warning{Kind: "git", Path: c.policy.Profile.Workspace, Text: text})
	}
	return warnings
}
