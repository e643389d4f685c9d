package spawn

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// clone starts the child in a copy of this process's memory.
//
//go:nosplit
//go:norace
func (p *Program) clone(flags uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		runChild(p)
	}
	return pid, errno
}
