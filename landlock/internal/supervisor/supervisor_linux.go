// Package supervisor answers the system calls that the filter hands to it.
//
// Another thread of the caller can change a call's memory or descriptors after
// they were checked. So a call is passed back to the kernel only where the
// kernel's own rules give the right verdict, or where the answer is advisory.
// Every other call is refused, or performed here on a copy of its arguments and
// relative to descriptors that were checked.
package supervisor

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Parent is sbx, outside the sandbox. Both methods may be called concurrently.
type Parent interface {
	Ask(*wire.Question) bool
	Report(*wire.Denied)
}

// Supervisor serves one listener.
type Supervisor struct {
	*plan.Supervision
	listener int
	parent   Parent
	// ownFDs is /proc/self/fd, through which descriptors are named and reopened.
	ownFDs int

	files   files
	sockets sockets
	ptys    ptys
	denials denials

	// names is held for reading while a name is moved, removed or linked, and
	// for writing by the one call that cannot be made relative to a descriptor.
	names sync.RWMutex

	// handingOver is held for reading while the supervisor has a new file open
	// for writing, during which the kernel would refuse to execute the file.
	handingOver sync.RWMutex

	receivers, unblocked atomic.Int32
}

// Receivers each perform the calls they receive: handing a call to another
// thread costs more than performing it.
const (
	steadyReceivers = 4
	maxReceivers    = 2048
)

// Start serves the listener until the process exits. ownFDs is an open
// /proc/self/fd, and inherited are the files that the command was given.
func Start(listener, ownFDs int, supervision *plan.Supervision, inherited []int, parent Parent) *Supervisor {
	s := &Supervisor{Supervision: supervision, listener: listener, parent: parent, ownFDs: ownFDs}
	s.files.supervision, s.files.inheritedFDs = supervision, inherited
	// Switch straight between caller and receiver. Kernels before 6.6 cannot.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	s.addReceiver()
	return s
}

func (s *Supervisor) addReceiver() {
	if s.receivers.Load() < maxReceivers {
		s.receivers.Add(1)
		s.unblocked.Add(1)
		go s.receive()
	}
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id      uint64
	tid     uint32
	_       uint32
	number  int32
	_       uint32
	_       uint64
	rawArgs [6]uint64
}

func (s *Supervisor) receive() {
	// The thread gets a directory and a umask of its own, so it is never unlocked.
	runtime.LockOSThread()
	c := &call{Supervisor: s, ownContext: unix.Unshare(unix.CLONE_FS) == nil, threadUmask: -1}
	defer c.last.forget()
	for served := 0; ; served++ {
		c.notification = notification{}
		err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification))
		if errors.Is(err, unix.ENOENT) && s.deserted() {
			return
		}
		if err != nil {
			continue // interrupted, or the caller was
		}
		// Short commands, which make few calls, do not pay for more threads.
		if served == 64 && s.unblocked.Load() < int32(min(steadyReceivers, runtime.NumCPU())) {
			s.addReceiver()
		}
		c.reply(c.handle())
		c.release()
		if s.unblocked.Load() > 2*steadyReceivers {
			s.unblocked.Add(-1)
			s.receivers.Add(-1)
			return
		}
	}
}

// deserted reports whether no process is left that could make a call.
func (s *Supervisor) deserted() bool {
	state := []unix.PollFd{{Fd: int32(s.listener)}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&unix.POLLHUP != 0
}

func (s *Supervisor) ioctl(request uintptr, arg unsafe.Pointer) error {
	return sys.Check(unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(arg)))
}
