package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Clone is Fork for a process whose runtime has started. The child runs in this
// process's memory, on a stack of its own. Copying the memory instead would make
// both processes fault on every page that they write next, which is a tenth of
// sbx's start-up.
//
//go:nosplit
//go:norace
func (t *Thread) Clone(flags uintptr, body Body, argument unsafe.Pointer) (uintptr, syscall.Errno) {
	t.body, t.argument = body, argument
	t.prepare()
	pid, errno := cloneOnStack(flags|unix.CLONE_VM|uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&t.stack[len(t.stack)-1]))&^15, t)
	t.forked(pid, syscall.Errno(errno))
	return pid, syscall.Errno(errno)
}

// cloneOnStack returns in the parent only. The child calls runChild(t).
func cloneOnStack(flags, stack uintptr, t *Thread) (pid, errno uintptr)
