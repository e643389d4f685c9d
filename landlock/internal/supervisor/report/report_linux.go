// Package report tells sbx what the supervisor refused. No verdict depends on it.
package report

import (
	"strings"
	"sync"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/decide"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// maxRemembered bounds the memory that a flood of distinct denials can take.
const maxRemembered = 1024

// Log sends each denial when it first happens, and counts the repeats.
type Log struct {
	send   func(*wire.Denied)
	policy *decide.Policy
	// hidesFiles: mounts make what the command may not read look absent.
	hidesFiles bool

	mu      sync.Mutex
	repeats map[wire.Denied]int
}

// New returns a log that reports to send.
func New(send func(*wire.Denied), policy *decide.Policy, hidesFiles bool) *Log {
	return &Log{send: send, policy: policy, hidesFiles: hidesFiles, repeats: map[wire.Denied]int{}}
}

// Add reports any denial.
func (l *Log) Add(denied wire.Denied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, seen := l.repeats[denied]; seen {
		l.repeats[denied]++
		return
	}
	if len(l.repeats) >= maxRemembered {
		l.flushLocked()
	}
	l.repeats[denied] = 0
	denied.Count = 1
	l.send(&denied)
}

// Flush reports the repeats that were only counted so far.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
}

func (l *Log) flushLocked() {
	for denied, count := range l.repeats {
		if denied.Count = count; count > 0 {
			l.send(&denied)
		}
	}
	clear(l.repeats)
}

// How says what a call wanted with a file. sbx chooses its hint by that.
type How uint8

// The kinds of use. sandbox.Denial explains them.
const (
	Plain How = iota
	Incidental
	MakingDirectory
	RemovingName
)

// File reports a verdict against a path.
func (l *Log) File(op access.Op, path string, verdict access.Verdict, how How) {
	l.Add(wire.Denied{
		Kind: op.String(), Target: strings.TrimSuffix(path, decide.DeletedSuffix), Rule: verdict.Rule.String(),
		Incidental: how == Incidental, Directory: how == MakingDirectory, Entry: how == RemovingName,
	})
}

// Missing reports a name that led nowhere, if the policy denies it. Under namespaces
// that is how a hidden file looks, and only sbx can tell whether the host has one.
func (l *Log) Missing(op access.Op, path string, how How) {
	if !l.hidesFiles || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/proc/") {
		return
	}
	verdict := l.policy.Path(op, path)
	if op == access.Read && verdict.Allowed {
		verdict = l.policy.Rules.Decide(op, path) // a private directory hides the host's
	}
	if !verdict.Allowed {
		l.File(op, path, verdict, how)
	}
}
