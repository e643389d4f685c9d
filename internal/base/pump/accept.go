package pump

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Acceptor takes the connections of one listener.
type Acceptor struct {
	listener  net.Listener
	stopped   atomic.Bool
	accepting sync.WaitGroup
}

// Accept calls handle, which must not block, with each connection, and failed
// with each error that it will try again after. It returns at once.
func Accept(listener net.Listener, handle func(net.Conn), failed func(error)) *Acceptor {
	a := &Acceptor{listener: listener}
	a.accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			switch {
			case err == nil:
				handle(conn)
			case errors.Is(err, net.ErrClosed) || a.stopped.Load():
				return
			default:
				// Typically descriptors have run out, and will come back.
				failed(err)
				time.Sleep(50 * time.Millisecond)
			}
		}
	})
	return a
}

// Stop closes the listener, once the connections that wait on it have been
// handled or the deadline has passed.
func (a *Acceptor) Stop(deadline time.Time) {
	waitUntil(deadline, func() bool { return !hasBacklog(a.listener) })
	a.stopped.Store(true)
	_ = a.listener.Close()
	a.accepting.Wait()
}

// hasBacklog reports whether a connection waits to be accepted.
func hasBacklog(listener net.Listener) bool {
	socket, ok := listener.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	waiting := false
	_ = raw.Control(func(fd uintptr) {
		watched := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(watched, 0)
		waiting = errors.Is(err, unix.EINTR) || watched[0].Revents == unix.POLLIN
	})
	return waiting
}
