package pump

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// idleFlows watches the sources of parked flows with one epoll instance, which
// in turn sits in the Go runtime's poller and so occupies no thread.
type idleFlows struct {
	mu      sync.Mutex
	epoll   *os.File
	epollFD int
	// Events carry a descriptor. It may have been closed and reused by the time
	// the event is handled; that only wakes a flow with nothing to do.
	bySource map[int32]*flow
	sources  map[*flow]int32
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
			i.bySource[event.Fd], i.sources[f] = f, event.Fd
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
	i.epoll, i.epollFD = epoll, fd
	i.bySource, i.sources = map[int32]*flow{}, map[*flow]int32{}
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
				delete(i.sources, f)
				go f.run()
			}
		}
		i.mu.Unlock()
		if n == len(events) {
			runtime.Gosched() // so that these are done, and their stacks free, before more start
		}
	}
}

// forget drops a flow whose source has been closed.
func (i *idleFlows) forget(f *flow) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if fd, parked := i.sources[f]; parked && i.bySource[fd] == f {
		delete(i.bySource, fd)
	}
	delete(i.sources, f)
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
