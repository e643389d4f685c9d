package birth

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inheritedFileLimit is the limit on open files from before withholdFiles, or zero if that has not run.
var inheritedFileLimit syscall.Rlimit

// withholdFiles keeps the runtime from opening any file as it starts. It would
// read the whole mount table to find a CPU quota, of no use to a process that
// mostly waits, and does without if it cannot.
//
//go:nosplit
//go:norace
func withholdFiles() {
	if _, _, errno := syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, 0, uintptr(unsafe.Pointer(&inheritedFileLimit)), 0, 0); errno == 0 {
		none := syscall.Rlimit{Max: inheritedFileLimit.Max}
		_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&none)), 0, 0, 0)
	}
}

// RaiseFileLimit returns the limit on open files that this process was started
// with, and leaves it with the most that it may have. It must be called once,
// from an init function.
func RaiseFileLimit() (inherited syscall.Rlimit) {
	if inherited = inheritedFileLimit; inherited.Max == 0 {
		// Package syscall has raised the limit. It tells nobody the old value, but
		// restores it before any exec, so an exec that is bound to fail reveals it.
		_ = syscall.Exec("", nil, nil)
		_ = syscall.Getrlimit(unix.RLIMIT_NOFILE, &inherited)
	}
	// This also keeps package syscall from handing withholdFiles' limit to a child.
	_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: inherited.Max, Max: inherited.Max})
	return inherited
}
