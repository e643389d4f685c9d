package run

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is large enough for the kernel's structures in both directions,
// which start with the handler; its zero value is the default action.
type sigaction struct {
	handler, trampoline uintptr
	mask, flags         uint32
}

const handlerIgnore = 1

func isIgnored(sig syscall.Signal) bool {
	var current sigaction
	_, _, _ = syscall.RawSyscall(syscall.SYS_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&current)))
	return current.handler == handlerIgnore
}

func setDefaultAction(sig syscall.Signal) {
	var action sigaction
	_, _, _ = syscall.RawSyscall(syscall.SYS_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0)
}

func forbidCoreDump() { _ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) }
