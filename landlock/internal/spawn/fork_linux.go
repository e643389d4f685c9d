package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// The child is one thread that the Go runtime knows nothing of. It must not
// allocate, grow its stack, write a pointer or run a signal handler, so everything
// here is nosplit and makes raw calls only.

//go:nosplit
//go:norace
func (p *Program) fork(flags uintptr) (uintptr, syscall.Errno) {
	all := ^uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&p.mask)), sys.SigsetSize, 0, 0)
	pid, errno := p.clone(flags)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&p.mask)), 0, sys.SigsetSize, 0, 0)
	return pid, errno
}

//go:nosplit
//go:norace
func runChild(p *Program) {
	status := p.run()
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
func (p *Program) run() (status uintptr) {
	var last syscall.Errno
	for i, s := range p.steps {
		if s.script && last != unix.ENOEXEC {
			continue
		}
		var result uintptr
		result, _, last = syscall.RawSyscall6(s.call, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5])
		for _, place := range s.results {
			*place = int32(result)
		}
		if last == 0 || s.optional || s.search && last == unix.ENOEXEC {
			continue
		}
		elsewhere := s.search && (last == unix.ENOENT || last == unix.ENOTDIR || last == unix.EACCES)
		if !elsewhere || p.report.errno != uint32(unix.EACCES) {
			p.report = failure{step: uint32(i + 1), errno: uint32(last)}
		}
		if !elsewhere {
			break
		}
	}
	if p.report.step == 0 {
		return 0
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, uintptr(p.childEnd), uintptr(unsafe.Pointer(&p.report)), unsafe.Sizeof(p.report), 0, 0, 0)
	return 127
}
