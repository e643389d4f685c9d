package sockets

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Muted Unix datagram sockets. A receiver answers to the name that it sees, which is the
// twin's, so that name must lead to the muted socket.

// twinSuffix ends the name of an abstract socket's twin, since no two can have the same.
const twinSuffix = "\x00twin"

func newTwinSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
}

// bindWithTwin binds first the twin and then the socket to a path. A socket keeps its
// name when its entry is removed.
func (r Request) bindWithTwin(s socket, e resolve.Entry, a address) error {
	fd, err := r.Budget.Keep(newTwinSocket)
	if err != nil {
		return err
	}
	node := -1
	if err = a.bind(fd); err == nil {
		node, err = r.Budget.Keep(func() (int, error) {
			return unix.Openat(e.Dir.FD, e.Base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		})
		err = errors.Join(err, unix.Unlinkat(e.Dir.FD, e.Base, 0))
	}
	if err == nil {
		err = a.bind(s.fd)
	}
	if err != nil {
		(&twin{fd: fd, node: node, peerNode: -1}).close(r.Budget)
		return err
	}
	s.twin.mu.Lock()
	defer s.twin.mu.Unlock()
	s.twin.fd, s.twin.node = fd, node
	return nil
}

// nameTwin gives a socket with an abstract name its twin. Without one it seems to have no name.
func (r Request) nameTwin(s socket, abstract string) {
	r.bound.tidy() // the twin of an earlier socket of that name may be left
	fd, err := r.Budget.Keep(newTwinSocket)
	if err != nil {
		return
	}
	s.twin.mu.Lock()
	defer s.twin.mu.Unlock()
	if s.twin.fd = fd; unixAddress(abstract+twinSuffix).bind(fd) != nil {
		replace(r.Budget, &s.twin.fd, -1)
	}
}

// checkReceiver is checkUnix for an address that may be a twin's.
func (r Request) checkReceiver(s socket, a address) (address, error) {
	if a.abstractName() != "" {
		a = bytes.TrimSuffix(a, []byte(twinSuffix))
	}
	return r.checkUnix(s, a, new(bool))
}

// connectLocal remembers the peer. A connected socket hears from nobody else, so in the
// kernel it is connected to the peer's twin, if there is one.
func (r Request) connectLocal(s socket, a address) error {
	a, err := r.checkReceiver(s, a)
	if err != nil {
		return err
	}
	peer, node := name{abstract: a.abstractName(), kind: s.kind}, -1
	if path := a.unixPath(); path != "" { // one of this process's descriptors
		if node, err = r.Budget.Keep(func() (int, error) { return unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0) }); err != nil {
			return err
		}
		var stat unix.Stat_t
		_ = unix.Fstat(node, &stat) // the zero name finds nothing
		peer = name{node: resolve.IDOf(&stat)}
	}
	if !r.bound.has(peer, func(b *binding) bool { return b.twin != nil && b.twin.accept(s, peer.abstract) }) {
		if err := a.connect(s.fd); err != nil {
			replace(r.Budget, &node, -1)
			return err
		}
	}
	s.twin.mu.Lock()
	defer s.twin.mu.Unlock()
	if replace(r.Budget, &s.twin.peerNode, node); peer.abstract == "" {
		a = nil
	}
	s.twin.peer = a
	return nil
}

// accept connects a socket to this twin, and reports whether that worked.
func (t *twin) accept(client socket, abstract string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := abstract + twinSuffix
	if abstract == "" {
		at = sys.FDPath(t.node)
	}
	return t.fd >= 0 && unixAddress(at).connect(client.fd) == nil
}

// routeLocal returns a socket to send from, and the checked address to send to.
func (r Request) routeLocal(s socket, to address) (fd int, _ address, err error) {
	t, checked := s.twin, false
	t.mu.Lock()
	if t.fd >= 0 {
		fd, err = r.call.Hold(duplicate(t.fd))
	} else {
		fd, err = r.call.Hold(newTwinSocket())
	}
	if len(to) == 0 && t.peerNode >= 0 && err == nil {
		var node int
		node, err = r.call.Hold(duplicate(t.peerNode))
		to, checked = unixAddress(sys.FDPath(node)), true
	} else if len(to) == 0 {
		to = t.peer // whose name the host may have taken since
	}
	t.mu.Unlock()
	if err == nil && !checked {
		to, err = r.checkReceiver(s, to)
	}
	return fd, to, err // with no address the kernel says ENOTCONN
}

func (r Request) sendLocal(s socket, d datagram) error {
	fd, to, err := r.routeLocal(s, d.to)
	if err != nil {
		return err
	}
	rights, err := r.borrowRights(d.control)
	if err != nil {
		return err
	}
	if err = to.sendFrom(fd, d.data, rights, unix.MSG_DONTWAIT); !errors.Is(err, unix.EAGAIN) {
		return err
	}
	if mode, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); mode&unix.O_NONBLOCK == 0 && d.flags&unix.MSG_DONTWAIT == 0 {
		return r.call.Blocking(func() error { return to.sendFrom(fd, d.data, rights, 0) })
	}
	// The kernel will not tell the muted socket when the receiver has room. Shutting it
	// down again wakes whoever polls it, to try once more.
	time.Sleep(time.Millisecond)
	shutDown(s.fd)
	return err
}

// borrowRights returns a control message with the descriptors that the caller wants to pass.
func (r Request) borrowRights(messages []unix.SocketControlMessage) ([]byte, error) {
	var borrowed []int
	for _, m := range messages {
		numbers, _ := unix.ParseUnixRights(&m) // any other kind is left out
		for _, number := range numbers {
			if r.Plan.KeepSockets {
				return nil, unix.EOPNOTSUPP
			}
			fd, err := r.call.Borrow(number)
			if err != nil {
				return nil, err
			}
			borrowed = append(borrowed, fd)
		}
	}
	if len(borrowed) == 0 {
		return nil, nil
	}
	return unix.UnixRights(borrowed...), nil
}
