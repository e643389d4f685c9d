package stage

import (
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// inheritedIgnored is read before sbx handles any signal itself. The Go runtime
// has by then replaced the dispositions of all but HUP, INT and the job-control
// signals.
var inheritedIgnored uint64

// IgnoredSignals returns the set of signals that sbx inherited as ignored.
func IgnoredSignals() uint64 { return inheritedIgnored }

func readIgnoredSignals() (set uint64) {
	for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		if sys.SignalAction(sig, nil).Handler == sys.HandlerIgnore {
			set |= sys.SignalBit(sig)
		}
	}
	return set
}

// FileLimit returns the limit on open files that sbx was started with. From the
// first call on, package syscall no longer gives that back to sbx's other children.
func FileLimit() unix.Rlimit { return inheritedFileLimit() }

var inheritedFileLimit = sync.OnceValue(readFileLimit)

// readFileLimit recovers the limit that package syscall raised for this
// process. It tells nobody the old value, but restores it before any exec, so
// an exec that is bound to fail reveals it.
func readFileLimit() (original unix.Rlimit) {
	var raised unix.Rlimit
	if unix.Prlimit(0, unix.RLIMIT_NOFILE, nil, &raised) != nil {
		return original
	}
	_ = syscall.Exec("", nil, nil)
	_ = unix.Prlimit(0, unix.RLIMIT_NOFILE, &raised, &original)
	return original
}
