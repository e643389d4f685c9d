package sigaction

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction on amd64 and arm64. Its zero value is the default action.
type action struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

// exchange cannot fail for a signal that can be caught. next may be nil.
func exchange(sig syscall.Signal, next *action) (previous action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(previous.mask), 0, 0)
	return previous
}

const handlerIgnore = 1

// IsIgnored asks the kernel, which also knows of signals that signal.Ignored does not.
func IsIgnored(sig syscall.Signal) bool { return exchange(sig, nil).handler == handlerIgnore }

// SetDefault gives sig the kernel's default action. Call signal.Ignore first, so
// that a later signal.Notify installs the runtime's handler again.
func SetDefault(sig syscall.Signal) { exchange(sig, &action{}) }
