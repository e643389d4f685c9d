package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// clone starts the child in this process's memory, on a stack of its own.
// Copying the memory instead would make both processes fault on every page
// that they write next, which is a tenth of sbx's start-up.
//
//go:nosplit
//go:norace
func (p *Program) clone(flags uintptr) (uintptr, syscall.Errno) {
	pid, errno := cloneOnStack(flags|unix.CLONE_VM, uintptr(unsafe.Pointer(&p.stack[len(p.stack)-1]))&^15, p)
	return pid, syscall.Errno(errno)
}

// cloneOnStack returns in the parent only. The child calls runChild(p).
func cloneOnStack(flags, stack uintptr, p *Program) (pid, errno uintptr)

var _ = runChild // only the assembly calls it
