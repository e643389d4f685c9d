package execute

import (
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/unfinished"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// adviseOnGit says how to go on if git stopped halfway at a protected file.
func (e *execution) adviseOnGit() {
	const fileClockLag = 20 * time.Millisecond
	stopped := unfinished.Run{Words: effective.Words(e.Args), Checkout: e.profile.Workspace, Started: e.started.Add(-fileClockLag)}
	denied := unfinished.NamedIn(e.printed.Content, stopped.Checkout) // for a host that reports no denial
	for _, d := range e.result.Denials {
		if d.Kind == sandbox.KindWrite {
			denied = append(denied, d.Target)
		}
	}
	slices.Sort(denied)
	for _, path := range slices.Compact(denied) {
		verdict := e.profile.Files.Decide(access.Write, path)
		if !verdict.Allowed && verdict.Rule.Class == access.Builtin && verdict.Rule.Purpose != access.Preset && unfinished.IsInCheckout(path, stopped.Checkout) {
			stopped.Protected = append(stopped.Protected, path)
		}
	}
	if advice := unfinished.Advice(stopped, effective.Paths(e.profile)); advice != "" {
		e.say(advice)
	}
}
