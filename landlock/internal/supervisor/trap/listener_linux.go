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
	l := &Listener{fd: fd, budget: budget, handle: handle}
	l.adapt(0)
	l.addReceiver()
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
		if switches, full := load.count(c.tid); full {
			l.adapt(switches)
		}
		c.reply(l.handle(c))
		if n := l.available.Load(); n > 2*busyReceivers && l.available.CompareAndSwap(n, n-1) {
			return
		}
	}
}

// crowding counts how often a receiver's caller changes in each window of calls.
type crowding struct {
	previous        uint32
	calls, switches int
}

const window = 128

func (c *crowding) count(tid uint32) (switches int, full bool) {
	if tid != c.previous {
		c.previous, c.switches = tid, c.switches+1
	}
	c.calls++
	if switches, full = c.switches, c.calls == window; full {
		c.calls, c.switches = 0, 0
	}
	return switches, full
}

// adapt suits the listener to one busy caller or to several. It changes no answer.
func (l *Listener) adapt(switches int) {
	// From Linux 6.6 caller and receiver can take turns on one processor. That is
	// fastest for one caller, but gathers several on that processor.
	var flags int
	if switches <= window/16 {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_ = unix.IoctlSetInt(l.fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
	// Each call wakes all receivers that are idle, so one caller gets only one.
	if switches > window/2 && int(l.available.Load()) < min(busyReceivers, runtime.NumCPU()) {
		l.addReceiver()
	}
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
