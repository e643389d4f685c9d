package launch

import (
	"syscall"

	"github.com/sbx-run/sbx/sandbox"
)

// The warden's descriptors. Its standard streams lead to sbx, for diagnostics.
const (
	controlFD = 3 + iota
	profileFD
	lifelineFD
	// firstInheritedFD and those after it are the command's.
	firstInheritedFD
)

// sbx and the warden exchange JSON values on the control socket. Each request
// gets one reply, in order, and events come in between:
//
//	sbx                     warden
//	                  ←     reply: it is confined, or why not
//	request, start    →
//	                  ←     reply: the command's pid, or why it did not start
//	                  ←     event, for each stop
//	                  ←     event, for the end, once the leftovers are gone
//	closes the socket →     ends whatever still runs, and exits
type request struct {
	Verb   verb
	Start  *startRequest
	Signal syscall.Signal
	Scope  sandbox.Scope
}

type verb uint8

const (
	verbStart verb = iota + 1
	verbSignal
	verbForeground
	verbEnd       // end every process now
	verbMarkStart // be refused a stat of sbpl.Marker
	verbMarkEnd   // be refused an open of it
)

// startRequest holds bytes where JSON would mend invalid UTF-8. The environment
// travels here, not through sandbox-exec, which would drop DYLD_ variables and
// let the rest act on the warden.
type startRequest struct {
	Args, Env  [][]byte
	Dir        []byte
	FDs        []int // the numbers that the inherited descriptors get
	Foreground bool
	Rlimits    []sandbox.Rlimit
	// Ignored are the signals that sbx ignores, and so the command does. The
	// warden's runtime has replaced what it inherited.
	Ignored []syscall.Signal
}

// message is a reply or, if Event is set, an event.
type message struct {
	Error     string
	ExecErrno syscall.Errno
	PID       int

	Event     bool
	Status    syscall.WaitStatus
	Leftovers int
}

func convert[To, From string | []byte](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}
