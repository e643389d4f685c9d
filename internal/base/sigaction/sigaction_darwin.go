package sigaction

import (
	"syscall"
	"unsafe"
)

// sigaction is large enough for the kernel's structures in both directions,
// which start with the handler; its zero value is the default action.
type sigaction struct {
	handler, trampoline uintptr
	mask, flags         uint32
}

const handlerIgnore = 1

// IsIgnored asks the kernel, which also knows of signals that signal.Ignored does not.
func IsIgnored(sig syscall.Signal) bool {
	var current sigaction
	_, _, _ = syscall.RawSyscall(syscall.SYS_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&current)))
	return current.handler == handlerIgnore
}

// SetDefault gives sig the kernel's default action. Call signal.Ignore first, so
// that a later signal.Notify installs the runtime's handler again.
func SetDefault(sig syscall.Signal) {
	var action sigaction
	_, _, _ = syscall.RawSyscall(syscall.SYS_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0)
}
