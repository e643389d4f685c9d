package birth

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/spawn"
)

// run is the whole life of a *Child. It returns only if that could not execute.
//
//go:nosplit
//go:norace
func run(child unsafe.Pointer) uintptr {
	c := (*Child)(child)
	// In a group of its own the stage misses the signals meant for sbx's job.
	call(unix.SYS_SETPGID, 0, 0, 0)
	call(unix.SYS_FCNTL, uintptr(c.channel[1]), unix.F_SETFD, 0)
	// Growing the descriptor table stalls a process with threads for milliseconds
	// at each doubling. Now there is only one thread, and the table survives exec.
	call(unix.SYS_FCNTL, uintptr(c.channel[1]), unix.F_DUPFD_CLOEXEC, 1000)
	var f failure
	if c.mode != Bare {
		if f = c.enclose(); f.errno == 0 {
			f = failure{keepingCapabilities, c.keepCapabilities()}
		}
	}
	if f.errno == 0 {
		spawn.ResetSignals(0)
		c.thread.Unblock()
		f = failure{executing, c.execute()}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, uintptr(c.report[1]), uintptr(unsafe.Pointer(&f)), unsafe.Sizeof(f), 0, 0, 0)
	return 127
}

// call makes a system call that takes no address, and returns its errno.
//
//go:nosplit
//go:norace
func call(number, a, b, c uintptr) uint32 {
	_, _, errno := syscall.RawSyscall6(number, a, b, c, 0, 0, 0)
	return uint32(errno)
}

//go:nosplit
//go:norace
func cString(terminated string) uintptr {
	return uintptr(unsafe.Pointer(unsafe.StringData(terminated)))
}

//go:nosplit
//go:norace
func (c *Child) enclose() failure {
	if errno := call(unix.SYS_UNSHARE, unix.CLONE_NEWNS, 0, 0); errno != 0 {
		return failure{unsharing, errno}
	}
	// No mount of the stage's may propagate to the host. This comes before the slow
	// network namespace, since some hosts let namespaces be made but not used.
	if _, _, errno := syscall.RawSyscall6(unix.SYS_MOUNT, 0, cString("/\x00"), 0, unix.MS_REC|unix.MS_PRIVATE, 0, 0); errno != 0 {
		return failure{privatising, uint32(errno)}
	}
	others := uintptr(unix.CLONE_NEWIPC)
	if c.mode == Enclosed {
		others |= unix.CLONE_NEWNET
	}
	if errno := call(unix.SYS_UNSHARE, others, 0, 0); errno != 0 {
		return failure{unsharing, errno}
	}
	return failure{}
}

// keepCapabilities carries what the set-up needs across exec, which would
// otherwise take it all from a process that is not root in its namespace.
//
//go:nosplit
//go:norace
func (c *Child) keepCapabilities() (errno uint32) {
	needed := uint32(1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_SETPCAP)
	if c.root {
		needed |= plan.ForOthersFiles
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: needed, Permitted: needed, Inheritable: needed}}
	if _, _, errno := syscall.RawSyscall6(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0, 0, 0, 0); errno != 0 {
		return uint32(errno)
	}
	for capability := uintptr(0); capability < 32 && errno == 0; capability++ {
		if needed&(1<<capability) != 0 {
			errno = call(unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
		}
	}
	return errno
}

//go:nosplit
//go:norace
func (c *Child) execute() uint32 {
	var digits [11]byte
	first := len(digits) - 1
	for number := uint32(c.channel[1]); first > 0 && (number > 0 || first == len(digits)-1); number /= 10 {
		first--
		digits[first] = '0' + byte(number%10)
	}
	mode := [2]byte{'0' + byte(c.mode)}
	// This stack never moves, so the addresses hold.
	args := [4]uintptr{cString(Name + "\x00"), uintptr(unsafe.Pointer(&mode)), uintptr(unsafe.Pointer(&digits[first]))}
	env := [3]uintptr{cString(Processors + "\x00"), cString(SmallHeap + "\x00")}
	_, _, errno := syscall.RawSyscall6(unix.SYS_EXECVE, cString(Executable+"\x00"), uintptr(unsafe.Pointer(&args)), uintptr(unsafe.Pointer(&env)), 0, 0, 0)
	runtime.KeepAlive(&mode)
	runtime.KeepAlive(&digits)
	return uint32(errno)
}
