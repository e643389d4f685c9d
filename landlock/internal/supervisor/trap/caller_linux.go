package trap

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// TID is the calling thread.
func (c *Call) TID() int { return int(c.tid) }

// PID is the calling thread's process.
func (c *Call) PID() (int, error) { return c.statusField("Tgid", 10) }

// Proc names an entry in the caller's directory in /proc.
func (c *Call) Proc(entry string) string { return sys.ProcPath(c.TID(), entry) }

// inProc runs look in the caller's directory in /proc. That stays open for the next
// call, which is usually the same thread's. Lookups in it fail once the thread has
// ended, so it never speaks for a later thread of the same number.
func (c *Call) inProc(look func(dir int) error) (err error) {
	if c.procTID == c.tid && look(c.procDir) == nil {
		return nil
	}
	sys.Close(c.procDir)
	c.procTID = c.tid
	if c.procDir, err = unix.Open(c.Proc(""), unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	return look(c.procDir)
}

// openProc opens and holds an entry in that directory.
func (c *Call) openProc(entry string, flags int) (fd int, err error) {
	err = c.inProc(func(dir int) (err error) {
		fd, err = c.Hold(unix.Openat(dir, entry, flags|unix.O_CLOEXEC, 0))
		return err
	})
	return fd, err
}

func statDescriptor(procDir, fd int) (link unix.Stat_t, err error) {
	err = unix.Fstatat(procDir, "fd/"+strconv.Itoa(fd), &link, unix.AT_SYMLINK_NOFOLLOW)
	return link, err
}

// statusField returns one of the first fields of the caller's status in /proc.
func (c *Call) statusField(name string, base int) (int, error) {
	fd, err := c.openProc("status", unix.O_RDONLY)
	if err != nil {
		return 0, unix.ESRCH
	}
	defer c.Drop(fd)
	size, _ := unix.Read(fd, c.buffer[:256])
	value, ok := sys.Field(string(c.buffer[:max(size, 0)]), name, base)
	if !ok {
		return 0, unix.ESRCH
	}
	return int(value), nil
}

// Handle opens, with O_PATH, what one of the caller's descriptors or AT_FDCWD refers to.
func (c *Call) Handle(fd int) (int, error) {
	link := "cwd"
	if fd != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(fd)
	}
	handle, err := c.openProc(link, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return handle, err
}

// IsOpen reports whether the caller has a descriptor open other than with O_PATH.
func (c *Call) IsOpen(fd int) bool {
	return c.inProc(func(dir int) error {
		// The link to an O_PATH descriptor has no permission bits.
		if link, err := statDescriptor(dir, fd); err != nil || link.Mode&0o600 == 0 {
			return unix.EBADF
		}
		return nil
	}) == nil
}

// IsFree reports whether the caller has no descriptor of that number.
func (c *Call) IsFree(fd int) bool {
	return errors.Is(c.inProc(func(dir int) error {
		_, err := statDescriptor(dir, fd)
		return err
	}), unix.ENOENT)
}

// Borrow returns a copy of one of the caller's descriptors. Docker refuses this.
func (c *Call) Borrow(fd int) (int, error) {
	// The main thread may have exited; kernels from 6.9 can name this one.
	const pidfdThread = unix.O_EXCL
	pidfd, err := c.Hold(unix.PidfdOpen(c.TID(), pidfdThread))
	if err != nil {
		var pid int
		if pid, err = c.PID(); err == nil {
			pidfd, err = c.Hold(unix.PidfdOpen(pid, 0))
		}
	}
	if err != nil {
		return -1, err
	}
	return c.Hold(unix.PidfdGetfd(pidfd, fd, 0))
}

// NeedRoom fails with EMFILE unless the caller can take n more descriptors. The
// kernel finds that out before it opens anything, and so must a handler whose open
// has an effect. Another thread can still take the room before Install.
func (c *Call) NeedRoom(n int) error {
	var limit unix.Rlimit
	if unix.Prlimit(c.TID(), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return c.Alive()
	}
	return c.inProc(func(dir int) error {
		// Numbers are given out from the bottom, so the first one tried is nearly always free.
		for fd, free := int(limit.Cur)-1, 0; fd >= 0; fd-- {
			if _, err := statDescriptor(dir, fd); err != nil {
				if free++; free == n {
					return nil
				}
			}
		}
		return unix.EMFILE
	})
}

// interrupted reports whether the caller is gone or has a signal to handle. A
// signal for the whole process counts for its main thread, which the kernel
// picks whenever it can.
func (c *Call) interrupted() bool {
	status, _ := os.ReadFile(c.Proc("status")) // a caller that is gone has none
	field := func(name string, base int) uint64 {
		value, _ := sys.Field(string(status), name, base)
		return value
	}
	pending := field("SigPnd", 16)
	if field("Tgid", 10) == uint64(c.tid) {
		pending |= field("ShdPnd", 16)
	}
	return pending&^field("SigBlk", 16) != 0 || c.Alive() != nil
}
