package pump

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// idleFlows lets a flow with nothing to read give up its goroutine, whose stack
// would be most of the memory that an idle tunnel takes. One epoll instance
// watches the sources of all such parked flows, and one goroutine waits on it.
type idleFlows struct {
	mu      sync.Mutex
	epoll   *os.File
	epollFD int
	// Events carry a descriptor. It may have been closed and reused by the time
	// the event is handled; that only wakes a flow with nothing to do.
	bySource map[int32]*flow
	closed   bool
}

// park arranges for f.run to be called once its source is readable or broken.
func (i *idleFlows) park(f *flow) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.closed || (i.epoll == nil && !i.startLocked()) {
		return false
	}
	parked := false
	_ = f.source.Control(func(fd uintptr) {
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
		parked = unix.EpollCtl(i.epollFD, unix.EPOLL_CTL_MOD, int(fd), &event) == nil ||
			unix.EpollCtl(i.epollFD, unix.EPOLL_CTL_ADD, int(fd), &event) == nil
		if parked {
			i.bySource[event.Fd], f.parkedOn = f, event.Fd
		}
	})
	return parked
}

func (i *idleFlows) startLocked() bool {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return false
	}
	// Only a non-blocking descriptor joins the runtime's poller, and only one
	// that has joined it accepts a deadline.
	_ = unix.SetNonblock(fd, true)
	epoll := os.NewFile(uintptr(fd), "epoll")
	raw, err := epoll.SyscallConn()
	if err != nil || epoll.SetReadDeadline(time.Time{}) != nil {
		_ = epoll.Close()
		return false
	}
	i.epoll, i.epollFD, i.bySource = epoll, fd, map[int32]*flow{}
	go func() { _ = raw.Read(i.wakeReady) }()
	return true
}

// wakeReady runs every flow that has an event. It returns false so as to be
// called again, until the instance is closed.
func (i *idleFlows) wakeReady(epollFD uintptr) bool {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(epollFD), events[:], 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		i.mu.Lock()
		for _, event := range events[:max(n, 0)] {
			if f := i.bySource[event.Fd]; f != nil {
				delete(i.bySource, event.Fd)
				go f.run()
			}
		}
		i.mu.Unlock()
	}
}

// forget drops a flow whose source has been closed.
func (i *idleFlows) forget(f *flow) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.bySource[f.parkedOn] == f {
		delete(i.bySource, f.parkedOn)
	}
}

func (i *idleFlows) close() {
	i.mu.Lock()
	epoll := i.epoll
	i.epoll, i.closed = nil, true
	i.mu.Unlock()
	// Close waits for wakeReady, which takes the lock.
	if epoll != nil {
		_ = epoll.Close()
	}
}
