package spawn

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// resetSignals is the number of a step that stands for ResetSignals.
const resetSignals = ^uintptr(0)

// runSteps is the Body of a *Program.
//
//go:nosplit
//go:norace
func runSteps(program unsafe.Pointer) (status uintptr) {
	p := (*Program)(program)
	var last syscall.Errno
	for i, s := range p.steps {
		if s.script && last != unix.ENOEXEC {
			continue
		}
		if s.call == resetSignals {
			ResetSignals(uint64(s.args[0]))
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
