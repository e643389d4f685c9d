package birth

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mostFiles is the hard limit on open files, or 0 if withholdFiles has not run.
var mostFiles uint64

// withholdFiles keeps a stage's runtime from opening any file as it starts. It
// would read the whole mount table to find a CPU quota that the stage overrides
// anyway, and does without if it cannot. sbx itself must not do this: with the
// user's GOMEMLIMIT its runtime may need a descriptor for its timers that early.
//
//go:nosplit
//go:norace
func withholdFiles() {
	var limit syscall.Rlimit
	if _, _, errno := syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, 0, uintptr(unsafe.Pointer(&limit)), 0, 0); errno == 0 {
		mostFiles, limit.Cur = limit.Max, 0
		_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	}
}

// Package syscall has raised the limit by now, but would restore it before an exec.
func init() {
	if mostFiles != 0 {
		_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: mostFiles, Max: mostFiles})
	}
}
