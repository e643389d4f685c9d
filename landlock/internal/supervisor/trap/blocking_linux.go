package trap

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Restart is the kernel's ERESTARTSYS: the call is restarted or fails with EINTR, as
// the caller's signal handler asks.
const Restart = unix.Errno(512)

// maxBlocked bounds the calls that wait at once, each of which takes a thread.
const maxBlocked = 1024

// wakeSignal breaks a receiver out of a blocked call. The Go runtime has a
// handler for it that does nothing.
const wakeSignal = unix.Signal(40)

var allowWaking = sync.OnceFunc(func() {
	action := sys.SignalAction(wakeSignal, nil)
	action.Flags &^= sys.FlagRestart
	sys.SignalAction(wakeSignal, &action)
})

// Blocking performs a call that may wait for a long time, such as opening a FIFO,
// while other receivers serve other calls. The caller sleeps through signals once its
// call has been received, so the attempt ends with Restart when it has one pending.
func (c *Call) Blocking(attempt func() error) error {
	l := c.listener
	defer l.blocked.Add(-1)
	if l.blocked.Add(1) > maxBlocked {
		l.budget.notify(fmt.Sprintf("refused a call with ENFILE: %d others were already waiting to open a FIFO or to connect", maxBlocked))
		return unix.ENFILE
	}
	descriptors := len(c.held) + 3 // with procDir, the attempt's and the one that interrupted reads
	if err := l.budget.take(descriptors, l.budget.total); err != nil {
		return err
	}
	defer l.budget.give(descriptors)
	if l.available.Add(-1) == 0 {
		l.addReceiver()
	}
	defer l.available.Add(1)

	allowWaking()
	done, receiver := make(chan struct{}), unix.Gettid()
	go c.wakeIfInterrupted(receiver, done)
	defer func() { done <- struct{}{} }() // after which no signal is sent
	for {
		if err := attempt(); !errors.Is(err, unix.EINTR) {
			return err
		}
		if c.interrupted() {
			return Restart
		}
	}
}

// wakeIfInterrupted has to keep looking, since the kernel does not say when the
// caller gets a signal. The more calls wait, the less often it looks for each.
func (c *Call) wakeIfInterrupted(receiver int, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(10 * time.Millisecond * time.Duration(1+c.listener.blocked.Load()/32)):
			if c.interrupted() {
				_ = unix.Tgkill(unix.Getpid(), receiver, wakeSignal)
			}
		}
	}
}
