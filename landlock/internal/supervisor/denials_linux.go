package supervisor

import (
	"strings"
	"sync"

	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// maxRemembered bounds the memory that a flood of distinct denials can take.
const maxRemembered = 1024

// denials sends each denial when it first happens and counts the repeats.
type denials struct {
	mu      sync.Mutex
	repeats map[wire.Denied]int
}

func (s *Supervisor) report(denied wire.Denied) {
	d := &s.denials
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, seen := d.repeats[denied]; seen {
		d.repeats[denied]++
		return
	}
	if len(d.repeats) >= maxRemembered || d.repeats == nil {
		s.flushLocked()
	}
	d.repeats[denied] = 0
	denied.Count = 1
	s.parent.Report(&denied)
}

// Flush reports the repeats that were only counted so far.
func (s *Supervisor) Flush() {
	s.denials.mu.Lock()
	defer s.denials.mu.Unlock()
	s.flushLocked()
}

func (s *Supervisor) flushLocked() {
	for denied, count := range s.denials.repeats {
		if denied.Count = count; count > 0 {
			s.parent.Report(&denied)
		}
	}
	s.denials.repeats = map[wire.Denied]int{}
}

func fileDenial(op access.Op, path string, verdict access.Verdict) wire.Denied {
	return wire.Denied{Kind: op.String(), Target: strings.TrimSuffix(path, deletedSuffix), Rule: verdict.Rule.String()}
}

// reportMissing covers a name that led nowhere. In the enclosure that is how a
// hidden file looks, and only sbx can tell whether the host has one.
func (s *Supervisor) reportMissing(op access.Op, path string, how wire.Denied) {
	if !s.Enclosed || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/proc/") {
		return
	}
	verdict := s.decide(op, path)
	if op == access.Read && verdict.Allowed {
		verdict = s.files.index().rules.Decide(op, path) // a private directory hides the host's
	}
	if !verdict.Allowed {
		s.reportFile(op, path, verdict, how)
	}
}

// reportFile reports a file denial; how gives its flags.
func (s *Supervisor) reportFile(op access.Op, path string, verdict access.Verdict, how wire.Denied) {
	denied := fileDenial(op, path, verdict)
	denied.Directory, denied.Entry, denied.Incidental = how.Directory, how.Entry, how.Incidental
	s.report(denied)
}

// The ways in which a file access is denied.
var (
	plainly      = wire.Denied{}
	incidentally = wire.Denied{Incidental: true}
	makingDir    = wire.Denied{Directory: true}
	removingName = wire.Denied{Entry: true}
)
