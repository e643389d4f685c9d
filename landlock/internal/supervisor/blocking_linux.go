package supervisor

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

const (
	// wakeSignal breaks a receiver out of a blocked call. The Go runtime has a
	// handler for it that does nothing.
	wakeSignal = unix.Signal(40)
	// errRestart is the kernel's ERESTARTSYS: restart the call or fail with
	// EINTR, as the caller's handler asks.
	errRestart = unix.Errno(512)

	watchInterval = 10 * time.Millisecond
)

var allowWaking = sync.OnceFunc(func() {
	action := sys.SignalAction(wakeSignal, nil)
	action.Flags &^= sys.FlagRestart
	sys.SignalAction(wakeSignal, &action)
})

// blocking performs a call that may wait for a long time, such as opening a
// FIFO. Other calls go on meanwhile. The caller sleeps through signals once its
// call has been received, so the attempt is given up when it has one pending.
func (c *call) blocking(attempt func() error) error {
	allowWaking()
	if c.unblocked.Add(-1) == 0 {
		c.addReceiver()
	}
	defer c.unblocked.Add(1)

	done, stopped, thread := make(chan struct{}), make(chan struct{}), unix.Gettid()
	go func() {
		defer close(stopped)
		ticks := time.NewTicker(watchInterval)
		defer ticks.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticks.C:
				if c.interrupted() {
					_ = unix.Tgkill(unix.Getpid(), thread, wakeSignal)
				}
			}
		}
	}()
	defer func() {
		close(done)
		<-stopped
	}()
	for {
		if err := attempt(); !errors.Is(err, unix.EINTR) {
			return err
		}
		if certain, likely := c.pendingSignal(); certain {
			return errRestart
		} else if likely || !c.waiting() {
			return unix.EINTR
		}
	}
}

func (c *call) interrupted() bool {
	_, likely := c.pendingSignal()
	return likely || !c.waiting()
}

// pendingSignal reports whether a signal waits for the calling thread. One sent
// to a process with several threads is never taken for this thread's, unless it
// is the main one, which the kernel prefers. Only a signal that is certain to be
// delivered here may turn into a restart; without one the caller would see the
// kernel's private errno.
func (c *call) pendingSignal() (certain, likely bool) {
	status, _ := sys.ReadFile(c.proc("status"))
	field := func(name string, base int) uint64 {
		value, _ := sys.Field(status, name, base)
		return value
	}
	unblocked := ^field("SigBlk", 16)
	shared := field("ShdPnd", 16)&unblocked != 0
	certain = field("SigPnd", 16)&unblocked != 0 || shared && field("Threads", 10) == 1
	return certain, certain || shared && field("Tgid", 10) == uint64(c.tid)
}
