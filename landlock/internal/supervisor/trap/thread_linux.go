package trap

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// thread is a thread that acts for the command.
type thread struct {
	// private: it has a umask and a working directory of its own. Docker refuses that.
	private bool
	// umask is the private one, or -1 before it is first set.
	umask int
}

// sharedContext is held by a thread that uses the process's umask or working directory.
var sharedContext sync.Mutex

// dedicateThread gives the calling goroutine a thread of its own. That is never
// unlocked, so it ends with the goroutine.
func dedicateThread() thread {
	runtime.LockOSThread()
	return thread{private: unix.Unshare(unix.CLONE_FS) == nil, umask: -1}
}

func (t *thread) withUmask(mask int, run func() error) error {
	if !t.private {
		sharedContext.Lock()
		defer sharedContext.Unlock()
	}
	if !t.private || t.umask != mask {
		unix.Umask(mask)
		t.umask = mask
	}
	return run()
}

// umasks spares most creates the reading of the caller's umask from /proc, which
// costs half as much as the create. The umask call is trapped, so it is known which
// bits any process has ever changed. In all others, every umask is like the first.
type umasks struct {
	first   atomic.Pointer[int]
	changed atomic.Uint32
}

// firstUmask returns the umask that the command started with. No umask call
// continues before it is known, so until then any caller has it.
func (c *Call) firstUmask() (int, error) {
	first := &c.listener.umasks.first
	if first.Load() == nil {
		mask, err := c.statusField("Umask", 8)
		if err != nil {
			return 0, err
		}
		first.CompareAndSwap(nil, &mask)
	}
	return *first.Load(), nil
}

// NoteUmask is the Handler for the umask call.
func (c *Call) NoteUmask() error {
	first, err := c.firstUmask()
	if err != nil {
		return err
	}
	c.listener.umasks.changed.Or(uint32(first^c.Int(0)) & 0o777)
	return Continue
}

// UmaskFor returns a umask that does to mode what the caller's does.
func (c *Call) UmaskFor(mode uint32) (int, error) {
	if mode&c.listener.umasks.changed.Load() == 0 {
		return c.firstUmask()
	}
	return c.statusField("Umask", 8)
}

// WithUmask runs create, which makes a file with the given mode, under the caller's
// umask. Masking the mode by hand would be wrong in a directory with a default ACL.
func (c *Call) WithUmask(mode uint32, create func() error) error {
	mask, err := c.UmaskFor(mode)
	if err != nil {
		return err
	}
	return c.thread.withUmask(mask, create)
}

// OnSpareThread runs a function under the caller's umask, on a thread that then
// ends. The function may confine that thread and change its working directory.
func (c *Call) OnSpareThread(run func() error) error {
	mask, err := c.statusField("Umask", 8)
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		spare := dedicateThread()
		done <- spare.withUmask(mask, run)
	}()
	return <-done
}
