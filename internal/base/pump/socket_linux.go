package pump

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxBulk is how many flows may be in copyBulk at once. io.Copy takes a pipe of
	// 1 MiB for each, and once a user has 64 MiB of pipes the kernel shrinks every
	// new one, the command's included.
	maxBulk = 8
	// bulkTurn is how long a flow keeps its pipe before it has to ask again.
	bulkTurn = 100 * time.Millisecond
)

// copyBulk lets io.Copy move bytes inside the kernel, with splice(2), for one
// turn. It leaves the end of the stream for the next read to find, because splice
// also stops, as if at the end, before TCP urgent data.
func (f *flow) copyBulk() error {
	inBulk := &f.tunnel.pump.inBulk
	defer inBulk.Add(-1)
	if inBulk.Add(1) > maxBulk {
		return nil
	}
	from := f.from.(net.Conn)
	_ = from.SetReadDeadline(time.Now().Add(bulkTurn))
	_, err := io.Copy(f.to, from)
	_ = from.SetReadDeadline(time.Time{})
	switch {
	case err == nil, errors.Is(err, os.ErrDeadlineExceeded):
		return nil
	case errors.Is(err, syscall.EPIPE), isBroken(f.sink): // io.Copy does not say which end failed
		return errSinkGone
	}
	return err
}

func isBroken(socket syscall.RawConn) (broken bool) {
	_ = socket.Control(func(fd uintptr) {
		// With no events asked for, poll reports only errors and hang-ups.
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0)
		broken = n > 0
	})
	return broken
}

// awaitTaken waits until end's peer has acknowledged all that was written, or
// is gone. It reports false if it cannot tell.
func awaitTaken(end io.ReadWriteCloser, deadline time.Time) bool {
	socket := rawSocket(end)
	if socket == nil {
		return false
	}
	waitUntil(deadline, func() bool {
		var unacknowledged uint32
		_ = socket.Control(func(fd uintptr) { unacknowledged, _ = unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ) })
		// The count stays as it was when a connection broke.
		return unacknowledged == 0 || isBroken(socket)
	})
	return true
}
