package supervisor

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Calls that act on other processes. Their targets are in registers, which no
// other thread can change, so a call on one process may pass once it is checked.

// onProcess passes a call whose target is the caller, is in the sandbox, or is not valid.
func (c *call) onProcess(pid int) outcome {
	if pid <= 0 || pid == int(c.tid) || sys.IsDescendant(pid) {
		return pass
	}
	if _, exists := sys.ReadProcess(pid); !exists {
		return fail(unix.ESRCH)
	}
	return fail(unix.EPERM)
}

// onPriority handles setpriority and ioprio_set, which can also name a whole
// group or user. Those may include outside processes.
func (c *call) onPriority(oneProcess int) outcome {
	if c.intArg(0) != oneProcess {
		return fail(unix.EPERM)
	}
	return c.onProcess(c.intArg(1))
}

// kill performs a signal to many processes on those in the sandbox. A process
// can join a group that outside ones belong to, so none of these may pass.
func (c *call) kill(pid int, sig unix.Signal) outcome {
	if pid > 0 {
		return c.onProcess(pid)
	}
	caller, _ := sys.ReadProcess(int(c.tid))
	self, err := c.pid()
	if err != nil {
		return result(err)
	}
	group := -pid
	if pid == 0 {
		group = caller.Group
	}
	err = unix.ESRCH
	for _, process := range sys.Descendants(unix.Getpid()) {
		if pid == -1 && process.PID != self || pid != -1 && process.Group == group {
			if failure := sys.Signal(process, sig); err != nil {
				err = failure
			}
		}
	}
	return result(err)
}

// signalByDescriptor performs pidfd_send_signal, whose descriptor could be swapped.
func (c *call) signalByDescriptor() outcome {
	info, err := sys.ReadFile(c.proc("fdinfo/" + strconv.Itoa(c.intArg(0))))
	if err != nil {
		return fail(unix.EBADF)
	}
	if c.arg(2) != 0 || c.intArg(3) != 0 {
		return fail(unix.EINVAL)
	}
	number, isPidfd := sys.Field(info, "Pid", 10)
	pid := int(number)
	if !isPidfd { // a directory in /proc serves too
		dir, _ := c.lookup(name{dirfd: c.intArg(0)}, true)
		pid, _ = procOwner(dir.path)
	}
	process, ok := sys.ReadProcess(pid)
	if !ok {
		return fail(unix.ESRCH)
	}
	if !sys.IsDescendant(process.PID) {
		return fail(unix.EPERM)
	}
	return result(sys.Signal(process, unix.Signal(c.intArg(1))))
}

// setOwner handles F_SETOWN, which names who gets a descriptor's signals. A
// negative owner is a process group, which counts as its leader does.
func (c *call) setOwner(owner int) outcome { return c.onProcess(max(owner, -owner)) }

// restartAfterChildren adds SA_RESTART to a handler for SIGCHLD. A signal
// that arrives before a call is received interrupts it, and shells with
// background jobs do not expect EINTR from open. Doing this for other signals
// would stop them from interrupting calls that they should.
func (c *call) restartAfterChildren() outcome {
	var action sys.Sigaction
	if c.read(c.arg(1), bytesOf(&action)) == nil && action.Handler > sys.HandlerIgnore && action.Flags&sys.FlagRestart == 0 {
		action.Flags |= sys.FlagRestart
		_ = c.write(c.arg(1)+uint64(unsafe.Offsetof(action.Flags)), bytesOf(&action.Flags)) // read-only memory stays as it is
	}
	return pass
}
