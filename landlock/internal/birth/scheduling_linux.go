package birth

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// inheritedSlack is the timer slack from before slackenTimers, or 0 if that has not run.
var inheritedSlack uintptr

// slackenTimers quiets the runtime's monitor thread, which would wake every 70 µs
// throughout start-up. Threads and children inherit the setting.
//
//go:nosplit
//go:norace
func slackenTimers() {
	const nanoseconds = 500_000
	if slack, _, errno := syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_GET_TIMERSLACK, 0, 0, 0, 0, 0); errno == 0 && slack != 0 {
		inheritedSlack = slack
		call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, nanoseconds, 0)
	}
}

// restoreTimers undoes that for the calling thread.
//
//go:nosplit
//go:norace
func restoreTimers() {
	if inheritedSlack != 0 {
		call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, inheritedSlack, 0)
	}
}

// The monitor exists by now, and it is this thread of the stage that forks the command.
func init() { restoreTimers() }
