package execute

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile/access"
)

// Session keeps account of what the runs of one agent session leave running. What
// those processes are denied or leave behind is logged under the command that
// started them, and told at the end of the session's next run.
//
// The zero value is ready, and is safe for concurrent use.
type Session struct {
	Shared run.Shared

	mu sync.Mutex
	// lingering are the runs that have returned and still have processes.
	lingering map[*execution]bool
	// notices and warnings wait for the next run. told holds the warnings that need no repeating.
	notices, warnings []string
	told              map[string]bool
}

// maxTold bounds the memory of a long session, at the price of a repeated warning.
const maxTold = 10000

// End kills what still runs. It returns the warnings that nobody has seen yet.
func (s *Session) End(reason string) (warnings []string) {
	s.Shared.End(reason)
	for s.HasBackground() { // each is being taken down and reviewed
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	warnings, s.warnings = s.warnings, nil
	return warnings
}

// Tell has the next run say something.
func (s *Session) Tell(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.notices) < maxNotices && !slices.Contains(s.notices, line) {
		s.notices = append(s.notices, line)
	}
}

// HasBackground reports whether any run has left processes that still live.
func (s *Session) HasBackground() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lingering) > 0
}

// isNews reports whether a text is one that the session has not told before.
func (s *Session) isNews(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.told[text] {
		return false
	}
	if s.told == nil || len(s.told) >= maxTold {
		s.told = map[string]bool{}
	}
	s.told[text] = true
	return true
}

// finish comes last in each run of the session.
func (s *Session) finish(e *execution) {
	for _, warning := range e.result.Warnings {
		s.isNews(warning.Text)
	}
	s.mu.Lock()
	earlier := slices.Collect(maps.Keys(s.lingering))
	s.mu.Unlock()
	for _, other := range earlier {
		s.account(other, other.background.Review())
		s.compare(other, e)
	}

	s.mu.Lock()
	notices, warnings := s.notices, s.warnings
	s.notices, s.warnings = nil, nil
	s.mu.Unlock()
	e.say(notices...)
	for _, line := range warnings {
		e.warn(line)
	}
	e.mu.Lock()
	e.returned = true
	e.mu.Unlock()
	if e.background != nil {
		s.follow(e)
	}
}

func (s *Session) follow(e *execution) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lingering == nil {
		s.lingering = map[*execution]bool{}
	}
	s.lingering[e] = true
	go func() {
		s.account(e, e.background.Wait())
		e.dropPending()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.lingering, e)
	}()
}

// account logs what a run's processes have done since it was last called.
func (s *Session) account(e *execution, warnings []effective.Warning) {
	warnings = slices.DeleteFunc(warnings, func(w effective.Warning) bool { return !s.isNews(w.Text) })
	denials, omitted := e.later.Swap(new(denial.Collector)).Explain(e.profile, false)
	if records := append(e.findings(warnings, denials), e.observedRecords(e.takeObservation(denials))...); len(records) > 0 {
		_ = e.author().Append(e.profile.Dirs, records...) // as for a run, a full disk stops nothing
	}
	for _, line := range denial.Summary(denial.Telling(denials, false, true), omitted, e.profile.Dirs.Home) {
		if line = e.inBackground() + line; s.isNews(line) {
			s.Tell(line)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, warning := range warnings {
		s.warnings = append(s.warnings, "warning: "+warning.Text)
	}
	s.warnings = s.warnings[max(0, len(s.warnings)-maxNotices):] // the log has them all
}

// compare tells of a file that sbx has come to hide by itself, such as a new one
// that matches a pattern. That ends nothing, so earlier processes can still read it.
func (s *Session) compare(earlier, latest *execution) {
	// Without the patterns, which a sandbox is not sure to apply to a file that is newer than itself.
	enforced := access.NewRules(earlier.profile.Files.All(), earlier.profile.Files.FoldsCase())
	for _, rule := range latest.profile.Files.All() {
		if rule.Effect != access.DenyRead || rule.Class != access.Named || !enforced.Decide(access.Read, rule.Path).Allowed {
			continue
		}
		line := fmt.Sprintf(`%s is hidden from new commands, but what earlier ones left running may still read it; "sbx sessions end" ends that`, rule.Path)
		if s.isNews(line) {
			s.Tell(line)
		}
	}
}

// inBackground starts a line about a run that has returned.
func (e *execution) inBackground() string {
	const longest = 40
	command := []rune(audit.Redact(e.Line, e.Environ...))
	if e.Line == "" {
		command = []rune(audit.Redact(text.ShellJoin(e.Args), e.Environ...))
	}
	if len(command) > longest {
		command = append(command[:longest], '…')
	}
	return "in the background (" + string(command) + "): "
}
