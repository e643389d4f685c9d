// Package trap receives the system calls that the seccomp filter traps, reads their
// arguments from the caller, and answers them. It knows nothing of the policy.
package trap

import (
	"errors"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Handler answers one call. It returns nil if the call worked, Continue, or an
// error whose errno the caller gets.
type Handler func(*Call) error

// Continue is the answer that lets the kernel run the call itself, on arguments
// that another thread may have changed since they were read. It is safe only where
// the kernel's own rules give the right verdict, or the answer is advisory.
const Continue = continuation("let the call continue")

type continuation string

func (c continuation) Error() string { return string(c) }

// Listener serves a seccomp listener with a pool of threads, the receivers. Each
// performs the calls that it receives: handing a call to another thread would cost
// more than performing it.
type Listener struct {
	fd     int
	budget *Budget
	handle Handler

	umasks umasks
	// available counts the receivers that are not in Call.Blocking, and blocked the others.
	available, blocked atomic.Int32
}

// busyReceivers is how many receivers serve a command that has many busy threads.
const busyReceivers = 4

// Serve answers the calls that arrive on fd until the process exits.
func Serve(fd int, budget *Budget, handle Handler) {
	// From Linux 6.6 the kernel can switch straight between caller and receiver.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	(&Listener{fd: fd, budget: budget, handle: handle}).addReceiver()
}

func (l *Listener) addReceiver() {
	l.available.Add(1)
	go l.receive()
}

func (l *Listener) receive() {
	c := &Call{listener: l, thread: dedicateThread(), procDir: -1}
	defer func() { sys.Close(c.procDir) }()
	// A signal during SendFD would leave a call answered with no descriptor.
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^sys.SignalBit(wakeSignal)}}, nil)
	var load crowding
	for {
		c.notification, c.value, c.answered = notification{}, 0, false
		_, err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification))
		if errors.Is(err, unix.ENOENT) && l.deserted() {
			select {} // until the process exits, which ending this thread would only delay
		}
		if err != nil {
			continue // interrupted, or the caller was
		}
		if load.crowded(c.tid) && int(l.available.Load()) < min(busyReceivers, runtime.NumCPU()) {
			l.addReceiver()
		}
		c.reply(l.handle(c))
		if n := l.available.Load(); n > 2*busyReceivers && l.available.CompareAndSwap(n, n-1) {
			return
		}
	}
}

// crowding notices when several threads compete for a receiver. One busy thread is
// served fastest by one receiver, since each call wakes all that are idle.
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
func (l *Listener) deserted() bool {
	state := []unix.PollFd{{Fd: int32(l.fd)}}
	_, _ = unix.Poll(state, 0) // a failure reports no event
	return state[0].Revents&unix.POLLHUP != 0
}

func (l *Listener) ioctl(request uintptr, arg unsafe.Pointer) (int, error) {
	value, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg))
	return int(value), sys.Check(0, 0, errno)
}
