// Package warden runs a command below a small helper process, the warden, which
// reports on it and ends everything that it leaves running. The warden confines
// nothing. It serves on macOS, where sandbox-exec has confined it, and inside
// another sbx sandbox, which has.
//
// It is a process of its own so that it can wait for any child, and end every
// descendant, without touching the other children of the program that started it.
// It also ends them if that program is killed.
package warden

import (
	"syscall"

	"github.com/sbx-run/sbx/sandbox"
)

// The warden's descriptors. Its standard streams lead to sbx, for diagnostics.
const (
	controlFD = 3
	// FirstOwnFD is where the warden finds Config.OwnFiles. The command's follow.
	FirstOwnFD = 4
)

// sbx and the warden exchange gob values on the control socket. Each request
// gets one reply, in order, and events come in between:
//
//	sbx                     warden
//	                  ←     reply: it is ready, or why not
//	request, start    →
//	                  ←     reply: the command's pid, or why it did not start
//	                  ←     event, for each stop
//	                  ←     event, for its exit, if its other processes linger
//	                  ←     event, for the end, once the leftovers are gone
//	closes the socket →     ends whatever still runs, and exits
type request struct {
	Verb   verb
	Start  *startRequest
	Signal syscall.Signal
	Scope  sandbox.Scope
	Path   string
}

type verb uint8

const (
	verbStart verb = iota + 1
	verbSignal
	verbForeground
	verbEnd  // end every process now
	verbList // list them
	verbStat // try to stat Path
	verbOpen // try to open Path
)

// startRequest carries the environment too. As the warden's own it would act on
// the warden, and sandbox-exec would drop its DYLD_ variables.
type startRequest struct {
	Args, Env []string
	Dir       string
	// Files maps each of the command's descriptors to the warden's.
	Files      map[int]int
	Foreground bool
	Rlimits    []sandbox.Rlimit
	Umask      *sandbox.Umask
	MayLinger  bool
	// Ignored are the signals that sbx ignores, and so the command must. The
	// warden cannot tell: its Go runtime has replaced what it inherited.
	Ignored []syscall.Signal
}

// message is a reply or, if Event is set, an event.
type message struct {
	Error     string
	ExecErrno syscall.Errno
	PID       int
	Members   []int

	Event     bool
	Status    syscall.WaitStatus
	Leftovers int
	Lingers   bool
}
