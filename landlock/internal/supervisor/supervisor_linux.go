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
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/watch"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Parent is sbx, outside the sandbox. Both methods may be called concurrently.
type Parent interface {
	Ask(*wire.Question) bool
	Report(*wire.Denied)
}

// Supervisor serves one listener.
type Supervisor struct {
	*plan.Supervision
	capabilities uint32
	// listener is set once serving is closed.
	listener int
	serving  chan struct{}
	parent   Parent
	// ownFDs is /proc/self/fd, through which descriptors are named and reopened.
	ownFDs int

	files   files
	sockets sockets
	ptys    ptys
	denials denials
	watched *watch.Names

	// names is held for reading while a name is moved, removed or linked, and
	// for writing by the one call that cannot be made relative to a descriptor.
	names sync.RWMutex

	// handingOver is held for reading while the supervisor has a new file open
	// for writing, during which the kernel would refuse to execute the file.
	handingOver sync.RWMutex

	// umaskCalled is when anybody last called umask.
	umaskCalled atomic.Int64

	receivers, unblocked atomic.Int32
}

// Receivers each perform the calls they receive: handing a call to another
// thread costs more than performing it.
const (
	steadyReceivers = 4
	maxReceivers    = 2048
)

// New starts the first receiver, which waits for Serve. ownFDs is /proc/self/fd,
// capabilities are the command's, and inherited are the files that it was given.
func New(supervision *plan.Supervision, ownFDs int, capabilities uint32, inherited []int, parent Parent) *Supervisor {
	s := &Supervisor{Supervision: supervision, capabilities: capabilities, parent: parent, ownFDs: ownFDs, serving: make(chan struct{})}
	s.files.supervision, s.files.inheritedFDs = supervision, inherited
	s.watched = watch.New(supervision.WatchNames, access.NewRules(nil, supervision.FoldCase).Key, func(path string) {
		parent.Ask(&wire.Question{Topic: wire.Touched, Path: path})
	})
	s.addReceiver()
	return s
}

// Serve answers the listener's calls until the process exits.
func (s *Supervisor) Serve(listener int) {
	s.listener = listener
	s.shareProcessor(true)
	close(s.serving)
}

// shareProcessor has the kernel switch straight between caller and receiver, or
// leave each where it is. Kernels before 6.6 only do the second.
func (s *Supervisor) shareProcessor(share bool) {
	flags := 0
	if share {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}

// dedicateThread makes the calling goroutine's thread fit to act for the
// command: it has no more privilege, and if it can, a directory and a umask of
// its own. It is never unlocked, so it ends with the goroutine.
func (s *Supervisor) dedicateThread() (ownContext bool) {
	runtime.LockOSThread()
	if err := sys.SetCapabilities(s.capabilities); err != nil {
		panic("dropping capabilities: " + err.Error()) // ends the sandbox
	}
	return unix.Unshare(unix.CLONE_FS) == nil // Docker refuses every unshare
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
	c := &call{Supervisor: s, ownContext: s.dedicateThread(), threadUmask: -1}
	// A signal during sendFD would leave a call answered with no descriptor.
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^sys.SignalBit(wakeSignal)}}, nil)
	<-s.serving
	defer c.last.forget()
	defer c.fresh.drop()
	var load crowding
	for {
		idle := c.poll()
		c.notification = notification{}
		err := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification))
		if errors.Is(err, unix.ENOENT) && s.deserted() {
			_ = unix.Pause() // until the process exits, which ending this thread would only delay
		}
		if err != nil {
			continue // interrupted, or the caller was
		}
		if load.crowded(c.tid) && s.unblocked.Load() < int32(min(steadyReceivers, runtime.NumCPU())) {
			s.addReceiver()
		}
		now := time.Since(started)
		c.pace.note(now, now-idle, hasSpareProcessor)
		c.reply(c.handle())
		c.release()
		c.fresh.expire()
		if s.unblocked.Load() > 2*steadyReceivers {
			s.unblocked.Add(-1)
			s.receivers.Add(-1)
			return
		}
	}
}

// crowding notices when several threads compete for a receiver. One busy thread
// is served fastest by one receiver, whose caches stay warm.
type crowding struct {
	previous        uint32
	calls, switches int
}

func (l *crowding) crowded(tid uint32) bool {
	const window = 128
	if tid != l.previous {
		l.previous, l.switches = tid, l.switches+1
	}
	if l.calls++; l.calls < window {
		return false
	}
	crowded := l.switches > window/2
	l.calls, l.switches = 0, 0
	return crowded
}

// deserted reports whether no process is left that could make a call.
func (s *Supervisor) deserted() bool { return s.events()&unix.POLLHUP != 0 }

// events polls the listener without waiting.
func (s *Supervisor) events() int16 {
	state := [1]unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}
	_, _ = unix.Poll(state[:], 0) // a failure reports no event
	return state[0].Revents
}

func (s *Supervisor) ioctl(request uintptr, arg unsafe.Pointer) error {
	return sys.Check(unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), request, uintptr(arg)))
}
