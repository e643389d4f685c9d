package supervisor

import (
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Calls that act on other processes. Their targets are in registers, which no other
// thread can change, so a call on one process may continue once it is checked.

// onProcess lets a call continue if its target is the caller, is in the sandbox, or is not valid.
func onProcess(c *trap.Call, pid int) error {
	if pid <= 0 || pid == c.TID() || sys.IsDescendant(pid) {
		return trap.Continue
	}
	if _, exists := sys.ReadProcess(pid); !exists {
		return unix.ESRCH
	}
	return unix.EPERM
}

// onPriority handles setpriority and ioprio_set, which can also name a whole
// group or user. Those may include outside processes.
func onPriority(c *trap.Call, oneProcess bool, pid int) error {
	if !oneProcess {
		return unix.EPERM
	}
	return onProcess(c, pid)
}

// setOwner handles F_SETOWN, which names who gets a descriptor's signals. A
// negative owner is a process group, which counts as its leader does.
func setOwner(c *trap.Call, owner int) error { return onProcess(c, max(owner, -owner)) }

// kill performs a signal to many processes on those in the sandbox. A process
// can join a group that outside ones belong to, so none of these may continue.
func kill(c *trap.Call, pid int, sig unix.Signal) error {
	if pid > 0 {
		return onProcess(c, pid)
	}
	caller, _ := sys.ReadProcess(c.TID())
	self, err := c.PID()
	if err != nil {
		return err
	}
	group := -pid
	if pid == 0 {
		group = caller.Group
	}
	err = unix.ESRCH
	for _, process := range sys.Descendants(unix.Getpid()) {
		if pid == -1 && process.PID != self || pid != -1 && process.Group == group {
			if failure := sys.Signal(process, sig); err != nil { // one success is enough
				err = failure
			}
		}
	}
	return err
}

// signalByDescriptor performs pidfd_send_signal, whose descriptor could be swapped.
func (s *Supervisor) signalByDescriptor(c *trap.Call, fd int, sig unix.Signal, siginfo uint64, flags int) error {
	info, err := os.ReadFile(c.Proc("fdinfo/" + strconv.Itoa(fd)))
	if err != nil {
		return unix.EBADF
	}
	number, isPidfd := sys.Field(string(info), "Pid", 10)
	pid := int(number)
	if !isPidfd { // a directory in /proc serves too
		dir, _ := os.Readlink(c.Proc("fd/" + strconv.Itoa(fd)))
		pid, _ = resolve.ProcOwner(dir)
	}
	plain := siginfo == 0 && flags == 0
	if !plain || pid < 0 {
		pid = 0
	}
	return s.signal(pid, sig, func() error {
		switch process, ok := sys.ReadProcess(pid); {
		case !plain:
			return unix.EINVAL
		case !ok:
			return unix.ESRCH
		case !sys.IsDescendant(pid):
			return unix.EPERM
		default:
			return sys.Signal(process, sig)
		}
	})
}

// restartAfterChildren adds SA_RESTART to a handler for SIGCHLD. A signal
// that arrives before a call is received interrupts it, and shells with
// background jobs do not expect EINTR from open. Doing this for other signals
// would stop them from interrupting calls that they should.
func restartAfterChildren(c *trap.Call, address uint64) error {
	var action sys.Sigaction
	if c.Read(address, trap.BytesOf(&action)) == nil && action.Handler > sys.HandlerIgnore && action.Flags&sys.FlagRestart == 0 {
		action.Flags |= sys.FlagRestart
		_ = c.Write(address+uint64(unsafe.Offsetof(action.Flags)), trap.BytesOf(&action.Flags)) // read-only memory stays as it is
	}
	return trap.Continue
}
