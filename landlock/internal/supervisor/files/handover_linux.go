package files

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// handOver opens the very file that was checked, and gives it to the caller.
func (r Request) handOver(handle int, kind uint32, o *opening) error {
	fd, err := r.reopen(handle, kind, o)
	if err != nil {
		return err
	}
	if kind != unix.S_IFIFO && !o.writes() {
		return r.call.SendFD(fd, o.has(unix.O_CLOEXEC))
	}
	// O_TRUNC takes effect last, once the caller has its descriptor. The kernel lets
	// nobody truncate a file that is append-only, which opening plainly finds out.
	truncates, writer := kind == unix.S_IFREG && o.has(unix.O_TRUNC), fd
	if mode := o.flags & unix.O_ACCMODE; truncates && (o.has(unix.O_APPEND) || mode != unix.O_WRONLY && mode != unix.O_RDWR) {
		if writer, err = r.reopen(handle, kind, &opening{flags: unix.O_WRONLY}); err != nil {
			return err
		}
	}
	if err := r.call.Install(fd, o.has(unix.O_CLOEXEC)); err != nil || !truncates {
		return err
	}
	return unix.Ftruncate(writer, 0)
}

// reopen opens an O_PATH descriptor as the call asks, except that it does not truncate.
func (r Request) reopen(handle int, kind uint32, o *opening) (fd int, err error) {
	// Others can notice an open that is closed at once: a FIFO's reader gets the end of the file.
	if o.writes() || kind != unix.S_IFREG && kind != unix.S_IFDIR {
		if err := r.call.NeedRoom(1); err != nil {
			return -1, err
		}
	}
	flags := o.flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_NOCTTY | unix.O_CLOEXEC
	if kind == unix.S_IFREG {
		flags &^= unix.O_TRUNC
	}
	attempt := func() (err error) {
		fd, err = r.call.Hold(unix.Openat(r.OwnFDs, strconv.Itoa(handle), flags, o.mode))
		return err
	}
	switch {
	case o.has(tmpfileBit):
		err = r.call.WithUmask(o.mode, attempt)
	case kind == unix.S_IFIFO && !o.has(unix.O_NONBLOCK|unix.O_RDWR):
		err = r.call.Blocking(attempt)
	default:
		err = attempt()
	}
	return fd, err
}
