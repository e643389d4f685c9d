package transcript

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// relay stands between a command and the pipe or socket that it was to write to.
// Its descriptors are not the Go runtime's to poll, which would make them
// non-blocking for every process that shares them.
type relay struct {
	// inlet is the command's end, and outlet the relay's.
	inlet, outlet *os.File
	destination   *os.File
	// Closing stop makes stopped readable.
	stop, stopped *os.File
	kept          excerpt
	done          chan struct{}
}

func startRelay(destination *os.File, info os.FileInfo) (r *relay, err error) {
	pair := pipe
	if info.Mode()&os.ModeSocket != 0 && isUnixStream(int(destination.Fd())) {
		pair = socketPair
	} else if info.Mode()&os.ModeNamedPipe == 0 {
		return nil, errors.ErrUnsupported
	}
	// The relay may outlast the caller's file.
	copied, err := unix.FcntlInt(destination.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	r = &relay{destination: os.NewFile(uintptr(copied), destination.Name()), done: make(chan struct{})}
	if r.outlet, r.inlet, err = newFiles(pair); err != nil {
		return nil, errors.Join(err, r.destination.Close())
	}
	if r.stopped, r.stop, err = newFiles(pipe); err != nil {
		return nil, errors.Join(err, r.destination.Close(), r.outlet.Close(), r.inlet.Close())
	}
	go r.run()
	return r, nil
}

func isUnixStream(fd int) bool {
	address, _ := unix.Getsockname(fd)
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	_, isUnix := address.(*unix.SockaddrUnix)
	return isUnix && kind == unix.SOCK_STREAM
}

func pipe() (fds [2]int, err error) {
	err = unix.Pipe(fds[:])
	return fds, err
}

func socketPair() ([2]int, error) { return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0) }

// newFiles returns the two ends, which no other child of this process inherits.
func newFiles(pair func() ([2]int, error)) (reader, writer *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := pair()
	if err != nil {
		return nil, nil, err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "relay"), os.NewFile(uintptr(fds[1]), "relay"), nil
}

// run closes the outlet when the reader has gone, so that the command gets SIGPIPE.
func (r *relay) run() {
	defer r.outlet.Close()
	c := copier{from: int(r.outlet.Fd()), to: int(r.destination.Fd()), kept: &r.kept}
	held := c.copyUntil(int(r.stopped.Fd())) && c.copyWaiting()
	_, _ = r.stopped.Close(), r.destination.Close()
	close(r.done)
	if held { // a background process would die of SIGPIPE at its next line
		_, _ = io.Copy(io.Discard, r.outlet)
	}
}

func (r *relay) finish(ctx context.Context) *excerpt {
	_ = r.inlet.Close()
	_ = r.stop.Close()
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	return &r.kept
}

// copier moves bytes between two descriptors. Each method reports whether both
// are still open.
type copier struct {
	from, to int
	kept     *excerpt
	buffer   [64 << 10]byte
}

// copyUntil copies until the descriptor stop is readable.
func (c *copier) copyUntil(stop int) (open bool) {
	for {
		// The destination is there for its errors, which poll reports unasked.
		fds := []unix.PollFd{{Fd: int32(stop), Events: unix.POLLIN}, {Fd: int32(c.to)}, {Fd: int32(c.from), Events: unix.POLLIN}}
		switch _, err := unix.Poll(fds, -1); {
		case errors.Is(err, unix.EINTR):
		case err != nil || fds[1].Revents != 0:
			return false
		case fds[0].Revents != 0:
			return true
		case c.copyOnce() == 0:
			return false
		}
	}
}

// copyWaiting copies what has been written by now, and at most one buffer more:
// a background process may never pause.
func (c *copier) copyWaiting() (open bool) {
	waiting, _ := unix.IoctlGetInt(c.from, bytesWaiting)
	for waiting > 0 {
		n := c.copyOnce()
		if n == 0 {
			return false
		}
		waiting -= n
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.from), Events: unix.POLLIN}}, 0)
	return ready <= 0 || c.copyOnce() > 0
}

// copyOnce returns how much one read gave, or 0 if either side is closed.
func (c *copier) copyOnce() int {
	n, err := unix.Read(c.from, c.buffer[:])
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(c.from, c.buffer[:])
	}
	if err != nil {
		return 0
	}
	c.kept.add(c.buffer[:n])
	for rest := c.buffer[:n]; len(rest) > 0; {
		switch written, err := unix.Write(c.to, rest); {
		case err == nil:
			rest = rest[written:]
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.to), Events: unix.POLLOUT}}, -1)
		case !errors.Is(err, unix.EINTR):
			return 0
		}
	}
	return n
}
