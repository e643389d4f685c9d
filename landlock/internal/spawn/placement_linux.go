package spawn

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// placement moves a new child off its parent's processor. In a virtual machine
// the kernel takes a sleeping processor for a busy one, and has parent and child
// take turns until it next balances the load, which can be a fifth of start-up.
type placement struct {
	// others is zero if there is nowhere to move to, or over 64 processors.
	allowed, others uint64
}

const cpuSetSize = 8

//go:nosplit
//go:norace
func (p *placement) choose() {
	var cpu uint32
	// These take less stack than syscall.RawSyscall6, and return an errno negated.
	unknown, _ := unix.RawSyscallNoError(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	size, _ := unix.RawSyscallNoError(unix.SYS_SCHED_GETAFFINITY, 0, cpuSetSize, uintptr(unsafe.Pointer(&p.allowed)))
	if unknown == 0 && size == cpuSetSize {
		p.others = p.allowed &^ (1 << cpu)
	}
}

// apply leaves the child's affinity as it was. Parent or child may run first, so both call it.
//
//go:nosplit
//go:norace
func (p *placement) apply(child uintptr) {
	p.allow(child, &p.others)
	p.allow(child, &p.allowed)
}

//go:nosplit
//go:norace
func (p *placement) allow(child uintptr, cpus *uint64) {
	if p.others != 0 {
		_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_SETAFFINITY, child, cpuSetSize, uintptr(unsafe.Pointer(cpus)))
	}
}

// WakeApart calls wake, which is to wake a child, so that the child goes on
// beside this thread rather than in its place.
func WakeApart(child int, wake func()) {
	var p placement
	p.choose()
	p.allow(uintptr(child), &p.others)
	wake()
	p.allow(uintptr(child), &p.allowed)
}
