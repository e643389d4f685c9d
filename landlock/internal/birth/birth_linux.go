// Package birth makes the stage's process: it forks, enters new namespaces and
// executes sbx again.
//
// That can happen before the Go runtime has started (see early_linux.go), and
// the child never has a runtime. So the nosplit functions here allocate
// nothing, and call only each other and the kernel.
package birth

import (
	"cmp"
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Mode says which namespaces a stage starts in.
type Mode uint8

// The modes.
const (
	Bare        Mode = iota
	HostNetwork      // enclosed, but with the host's network
	Enclosed
)

// A stage is executed as Name, with its mode's digit and its channel's number
// as arguments. Its environment is these two settings of the runtime, so it has
// no secret to lose.
const (
	Executable = "/proc/self/exe"
	Name       = "sbx-stage"
	Processors = "GOMAXPROCS=4"
	SmallHeap  = "GOGC=50"
)

// Child is a process on its way to being a stage. It may share the caller's
// memory until Wait returns.
type Child struct {
	PID int
	// Channel is the caller's end of a socket pair with the stage.
	Channel int

	mode Mode
	root bool
	// In each pair the child's end is the second. report closes on exec.
	channel, report [2]int32
	failure         failure
	thread          spawn.Thread
}

// failure is a step that went wrong, or zero.
type failure struct {
	step  step
	errno uint32
}

type step uint32

const (
	connecting step = iota + 1
	forking
	unsharing
	privatising
	keepingCapabilities
	executing
)

func (f failure) err() error {
	if f.step == 0 {
		return nil
	}
	return sys.Wrap([...]string{
		connecting: "socketpair", forking: "fork", unsharing: "creating namespaces",
		privatising: "making mounts private in new namespaces", keepingCapabilities: "keeping capabilities", executing: "execve",
	}[f.step], unix.Errno(f.errno))
}

// Fork returns the child that was made in that mode before the runtime started,
// or else a new one. The caller must Wait for it, close its Channel and reap it.
func Fork(mode Mode) (*Child, error) {
	c := &Child{mode: mode}
	if c.prepare() {
		c.forked(c.thread.Clone(c.cloneFlags(), run, unsafe.Pointer(c)))
	}
	if c.PID == 0 {
		return nil, c.failure.err()
	}
	return c, nil
}

// Wait returns once the child has executed the stage, or says why it could not.
func (c *Child) Wait() error {
	defer sys.Close(int(c.report[0]))
	return c.receive(0)
}

// FailedYet says why the child could not execute the stage, if that is known by now.
func (c *Child) FailedYet() error {
	if err := c.receive(unix.MSG_PEEK | unix.MSG_DONTWAIT); !errors.Is(err, unix.EAGAIN) {
		return err
	}
	return nil
}

func (c *Child) receive(flags int) error {
	var f failure
	for {
		_, _, err := unix.Recvfrom(int(c.report[0]), (*[unsafe.Sizeof(f)]byte)(unsafe.Pointer(&f))[:], flags)
		if !errors.Is(err, unix.EINTR) {
			return cmp.Or(err, f.err())
		}
	}
}

//go:nosplit
//go:norace
func (c *Child) prepare() bool {
	uid, _, _ := syscall.RawSyscall6(unix.SYS_GETEUID, 0, 0, 0, 0, 0, 0)
	c.root, c.thread.Apart = uid == 0, true
	const kind = unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	_, _, errno := syscall.RawSyscall6(unix.SYS_SOCKETPAIR, unix.AF_UNIX, kind, 0, uintptr(unsafe.Pointer(&c.channel)), 0, 0)
	if errno == 0 {
		if _, _, errno = syscall.RawSyscall6(unix.SYS_SOCKETPAIR, unix.AF_UNIX, kind, 0, uintptr(unsafe.Pointer(&c.report)), 0, 0); errno != 0 {
			closeBoth(c.channel[0], c.channel[1])
		}
	}
	if errno != 0 {
		c.failure = failure{connecting, uint32(errno)}
	}
	return errno == 0
}

// cloneFlags are the namespaces that only a fork can enter. The child makes the
// others, which take longer, while its parent goes on.
//
//go:nosplit
//go:norace
func (c *Child) cloneFlags() uintptr {
	if c.mode == Bare {
		return 0
	}
	return unix.CLONE_NEWUSER | unix.CLONE_NEWPID
}

// forked is the parent's part after the fork.
//
//go:nosplit
//go:norace
func (c *Child) forked(pid uintptr, errno syscall.Errno) {
	closeBoth(c.channel[1], c.report[1])
	if errno == 0 {
		c.PID, c.Channel = int(pid), int(c.channel[0])
		return
	}
	closeBoth(c.channel[0], c.report[0])
	if c.failure = (failure{unsharing, uint32(errno)}); c.mode == Bare {
		c.failure.step = forking
	}
}

//go:nosplit
//go:norace
func closeBoth(a, b int32) {
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, uintptr(a), 0, 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, uintptr(b), 0, 0, 0, 0, 0)
}
