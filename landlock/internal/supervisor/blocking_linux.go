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
		if c.interrupted() {
			return errRestart
		}
	}
}

// interrupted reports whether the caller is gone or has a signal to handle. A
// signal for the whole process counts for its main thread, which the kernel
// picks whenever it can.
func (c *call) interrupted() bool {
	status, _ := sys.ReadFile(c.proc("status"))
	field := func(name string, base int) uint64 {
		value, _ := sys.Field(status, name, base)
		return value
	}
	pending := field("SigPnd", 16)
	if field("Tgid", 10) == uint64(c.tid) {
		pending |= field("ShdPnd", 16)
	}
	return pending&^field("SigBlk", 16) != 0 || !c.waiting()
}
