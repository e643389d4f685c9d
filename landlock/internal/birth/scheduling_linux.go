package birth

import "golang.org/x/sys/unix"

// slackenTimers quiets the runtime's monitor thread, which would wake every 70 µs
// throughout start-up. Threads inherit the setting.
//
//go:nosplit
//go:norace
func slackenTimers() {
	const nanoseconds = 500_000
	call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, nanoseconds, 0)
}

// The monitor exists by now. The command, which the main thread forks, gets the usual timers.
func init() { call(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, 0, 0) }
