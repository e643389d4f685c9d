// Package aftermath describes a run to the code that checks what it left behind.
package aftermath

import (
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Kind says which program would act on what a run left.
type Kind string

// The kinds, as reports and the audit log spell them.
const (
	Git     Kind = "git"
	AutoRun Kind = "auto-run"
)

// Warning is something that a command left behind, which may run outside the
// sandbox later. No flag hides it, and it is written to the audit log.
type Warning struct {
	Kind Kind   `json:"kind"`
	Path string `json:"path"`
	// Text says what happened and what to do. It is not yet escaped.
	Text string `json:"text"`
}

// Run is what a command was able to do. Its methods take resolved paths.
type Run struct {
	// Ended is zero unless the run was killed, and is reviewed later.
	Started, Ended time.Time
	Files          *access.Rules
	// Granted are the paths that the policy itself grants for writing.
	Granted []string
	// Unenforced are the denied paths that the host could not protect, since
	// nothing was there.
	Unenforced map[string]bool
	// Touched are paths that the supervisor saw the command write, up to a watched name.
	Touched []string
	// SawAll says that the command cannot have written a watched name unseen.
	SawAll bool

	State, Workspace, Cache string
}

// NewResolver returns one that has seen nothing yet.
func (r Run) NewResolver() *safefile.Resolver {
	return safefile.NewResolver(r.State, r.Workspace, r.Cache)
}

// CouldWrite reports whether the command was able to write at path.
func (r Run) CouldWrite(path string) bool {
	verdict := r.Files.Decide(access.Write, path)
	return verdict.Allowed || r.Unenforced[verdict.Rule.Path]
}

// Protected reports whether a rule of its own kept the command from path, which
// is more than that nothing granted it.
func (r Run) Protected(path string) bool {
	return !r.CouldWrite(path) && r.Files.Decide(access.Write, path).Rule.Class > access.Baseline
}

// Shelters reports whether a denied path lies below a directory. Renaming the
// directory would take that path out from under its rule.
func (r Run) Shelters(dir string) bool {
	return slices.ContainsFunc(r.Files.All(), func(rule access.Rule) bool {
		denies := rule.Effect == access.DenyRead || rule.Effect == access.DenyWrite
		return denies && rule.Path != dir && access.Within(rule.Path, dir) && !r.Unenforced[rule.Path]
	})
}

// Names reports whether the policy grants path by name, or something in it.
func (r Run) Names(path string) bool {
	return slices.ContainsFunc(r.Granted, func(granted string) bool { return access.Within(granted, path) })
}
