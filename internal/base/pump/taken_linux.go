package pump

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// awaitTaken waits until end's peer has acknowledged all that was written, or
// is gone. It reports false if it cannot tell.
func awaitTaken(end io.ReadWriteCloser, deadline time.Time) bool {
	socket := rawSocket(end)
	if socket == nil {
		return false
	}
	waitUntil(deadline, func() bool {
		waiting := false
		_ = socket.Control(func(fd uintptr) {
			// The count stays as it was when a connection broke.
			broken, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0)
			queued, err := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ)
			waiting = broken <= 0 && err == nil && queued > 0
		})
		return !waiting
	})
	return true
}
