package run

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's structure; its zero value is the default action.
type sigaction struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

const (
	sigsetSize    = 8
	handlerIgnore = 1
)

func isIgnored(sig syscall.Signal) bool {
	var current sigaction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&current)), sigsetSize, 0, 0)
	return current.handler == handlerIgnore
}

func setDefaultAction(sig syscall.Signal) {
	var action sigaction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, sigsetSize, 0, 0)
}

// forbidCoreDump does not use RLIMIT_CORE, which a piped core_pattern ignores.
func forbidCoreDump() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
