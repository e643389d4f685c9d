package supervisor

import (
	"bytes"
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// caller is what a receiver remembers of the thread that it served last, which
// is usually the next one too.
type caller struct {
	tid uint32
	// dir is its directory in /proc. That goes stale when the thread ends, so it
	// never speaks for a later thread of the same number.
	dir int
	// umask was read at umaskRead.
	umask     int
	umaskRead time.Duration
}

func (last *caller) forget() {
	if last.tid != 0 {
		sys.Close(last.dir)
	}
	*last = caller{}
}

func (c *call) proc(entry string) string { return sys.ProcPath(int(c.tid), entry) }

// inProc runs look in the caller's directory in /proc.
func (c *call) inProc(look func(dir int) error) error {
	if c.last.tid == c.tid && look(c.last.dir) == nil {
		return nil
	}
	c.last.forget()
	dir, err := unix.Open(c.proc(""), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.last = caller{tid: c.tid, dir: dir}
	return look(dir)
}

func (c *call) statusField(name string, base int) (int, error) {
	var size int
	err := c.inProc(func(dir int) error {
		fd, err := c.hold(unix.Openat(dir, "status", unix.O_RDONLY|unix.O_CLOEXEC, 0))
		if err == nil {
			size, err = unix.Read(fd, c.buffer[:256])
		}
		return err
	})
	value, ok := sys.Field(string(c.buffer[:max(size, 0)]), name, base)
	if err != nil || !ok {
		return 0, unix.ESRCH
	}
	return int(value), nil
}

// pid is the caller's process, as opposed to its thread.
func (c *call) pid() (int, error) { return c.statusField("Tgid", 10) }

// callerLifetime is how long anything is remembered of a caller: less time than
// thread numbers take to come round.
const callerLifetime = 50 * time.Millisecond

// Reading a umask costs half as much as creating a file, so it is remembered, but
// only if it was read well after the last umask call, which takes effect some
// time after it passes.
const umaskSettles = 10 * time.Millisecond

var started = time.Now().Add(-time.Second)

func (c *call) noteUmaskCall() outcome {
	c.umaskCalled.Store(int64(time.Since(started)))
	return pass
}

func (c *call) umask() (int, error) {
	now, last := time.Since(started), &c.last
	if last.tid == c.tid && now < last.umaskRead+callerLifetime && last.umaskRead > time.Duration(c.umaskCalled.Load())+umaskSettles {
		return last.umask, nil
	}
	mask, err := c.statusField("Umask", 8)
	if err == nil {
		last.umask, last.umaskRead = mask, now
	}
	return mask, err
}

// sharedContext serialises receivers that could not get a umask of their own.
var sharedContext sync.Mutex

// withUmask runs create under the caller's umask. Masking the mode by hand
// would be wrong in a directory with a default ACL.
func (c *call) withUmask(create func() error) error {
	mask, err := c.umask()
	if err != nil {
		return err
	}
	if !c.ownContext {
		sharedContext.Lock()
		defer sharedContext.Unlock()
	}
	if !c.ownContext || c.threadUmask != mask {
		unix.Umask(mask)
		c.threadUmask = mask
	}
	return create()
}

// procLink names the link to one of the caller's descriptors, or to AT_FDCWD.
func procLink(fd int) string {
	if fd == unix.AT_FDCWD {
		return "cwd"
	}
	return "fd/" + strconv.Itoa(fd)
}

// callerFD opens, as an O_PATH descriptor, what one of the caller's descriptors
// or AT_FDCWD refers to.
func (c *call) callerFD(fd int) (handle int, err error) {
	err = c.inProc(func(dir int) (err error) {
		handle, err = c.hold(unix.Openat(dir, procLink(fd), unix.O_PATH|unix.O_CLOEXEC, 0))
		return err
	})
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return handle, err
}

// directoryOf returns the path of one of the caller's directories, unless it has
// been removed. It asks each time, since anybody may move a directory.
func (c *call) directoryOf(dirfd int) (string, bool) {
	var size int
	err := c.inProc(func(dir int) (err error) {
		size, err = unix.Readlinkat(dir, procLink(dirfd), c.buffer[:])
		return err
	})
	if err != nil || bytes.HasSuffix(c.buffer[:size], []byte(deletedSuffix)) {
		return "", false
	}
	return string(c.buffer[:size]), true
}
