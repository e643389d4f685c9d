package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sigaction is the kernel's struct sigaction on amd64 and arm64.
type Sigaction struct {
	Handler  uintptr
	Flags    uint64
	Restorer uintptr
	Mask     uint64
}

// Values for Sigaction and the calls that take it.
const (
	HandlerIgnore = 1
	FlagRestart   = 0x10000000
)

// SignalAction reads a signal's disposition and, if next is not nil, replaces
// it behind the back of the Go runtime. It cannot fail for a catchable signal.
func SignalAction(sig unix.Signal, next *Sigaction) (previous Sigaction) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(previous.Mask), 0, 0)
	return previous
}

// SignalBit is a signal's bit in a signal set.
func SignalBit(sig unix.Signal) uint64 { return 1 << (sig - 1) }
