package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Body is all that a child does; it returns the child's exit status.
//
// The child is one thread that the Go runtime knows nothing of. It must not
// allocate, grow its stack, write a pointer or run a signal handler. So a Body
// is a top-level nosplit function that makes raw calls only, and it starts with
// all signals blocked.
type Body func(argument unsafe.Pointer) uintptr

// Thread is what a child needs of its own. It must stay alive until the child
// has executed or ended.
type Thread struct {
	// Apart starts the child on another processor than its parent.
	Apart bool

	placement placement
	body      Body
	argument  unsafe.Pointer
	mask      uint64
	// stack is for a child that shares this memory. The linker holds each chain of
	// nosplit calls to less than half of it, and a Body starts a second chain.
	stack [2048]byte
}

// Fork runs body in a copy of this process, made with the given extra clone flags.
//
//go:nosplit
//go:norace
func (t *Thread) Fork(flags uintptr, body Body, argument unsafe.Pointer) (uintptr, syscall.Errno) {
	t.body, t.argument = body, argument
	t.prepare()
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		runChild(t)
	}
	t.forked(pid, errno)
	return pid, errno
}

//go:nosplit
//go:norace
func (t *Thread) prepare() {
	if t.Apart {
		t.placement.choose()
	}
	all := ^uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&t.mask)), sys.SigsetSize, 0, 0)
}

//go:nosplit
//go:norace
func (t *Thread) forked(pid uintptr, errno syscall.Errno) {
	if errno == 0 {
		t.placement.apply(pid)
	}
	t.Unblock()
}

// Unblock gives the calling thread the signal mask from before the fork.
//
//go:nosplit
//go:norace
func (t *Thread) Unblock() {
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&t.mask)), 0, sys.SigsetSize, 0, 0)
}

//go:nosplit
//go:norace
func runChild(t *Thread) {
	t.placement.apply(0)
	status := t.body(t.argument)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0)
	}
}

// ResetSignals gives every signal its default action, apart from the ignored set.
// The kernel refuses only KILL and STOP, which have no other.
//
//go:nosplit
//go:norace
func ResetSignals(ignored uint64) {
	for sig := uintptr(1); sig <= sys.LastSignal; sig++ {
		var action sys.Sigaction
		if ignored>>(sig-1)&1 != 0 {
			action.Handler = sys.HandlerIgnore
		}
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&action)), 0, sys.SigsetSize, 0, 0)
	}
}
