package supervisor

import (
	"encoding/binary"
	"errors"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// sockets is what the supervisor remembers of the command's sockets.
type sockets struct {
	own  ownSockets
	kept keptSockets
}

// socket is the supervisor's hold on one of the caller's sockets.
type socket struct {
	fd           int
	inode        uint64
	family, kind int
}

func (s socket) isIP() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }

// errNotKept: the socket is one that has finished binding and connecting.
var errNotKept = errors.New("no copy of the socket")

// takeSocket gets hold of the caller's socket in the first argument.
func (c *call) takeSocket() (s socket, err error) {
	var stat unix.Stat_t
	if c.KeepSockets {
		if unix.Stat(c.proc("fd/"+strconv.Itoa(c.intArg(0))), &stat) != nil {
			return s, unix.EBADF
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
			return s, unix.ENOTSOCK
		}
		s.fd, err = c.hold(c.sockets.kept.copy(stat.Ino))
	} else if s.fd, err = c.borrow(c.intArg(0)); err == nil {
		err = unix.Fstat(s.fd, &stat)
	}
	s.inode = stat.Ino
	if err == nil {
		s.family, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	}
	if err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	return s, err
}

func (c *call) borrow(fd int) (int, error) {
	pid, err := c.pid()
	if err != nil {
		return -1, err
	}
	// The main thread may have exited; kernels from 6.9 can name this one.
	const pidfdThread = unix.O_EXCL
	pidfd, err := c.hold(unix.PidfdOpen(int(c.tid), pidfdThread))
	if err != nil {
		if pidfd, err = c.hold(unix.PidfdOpen(pid, 0)); err != nil {
			return -1, err
		}
	}
	return c.hold(unix.PidfdGetfd(pidfd, fd, 0))
}

// address is a copy of a struct sockaddr.
type address []byte

func (a address) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(a))
}

func (c *call) readAddress() (address, error) {
	const maxSize = 128
	size := c.intArg(2)
	if size < 0 || size > maxSize {
		return nil, unix.EINVAL
	}
	a := make(address, size, maxSize)
	err := c.read(c.arg(1), a)
	return c.withoutTmp(a), err
}

// use makes a bind or connect call with the address.
func (a address) use(call uintptr, fd int) error {
	return sys.Check(unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a))))
}

// guardsSockets reports whether a call that passes could reach what it must not.
// Family, descriptor and address can all change after a check, so then none passes.
func (c *call) guardsSockets() bool { return c.GuardIP || c.GuardUnix || c.KeepSockets }

func (c *call) socket(family, kind, protocol int) outcome {
	muted := c.isMuted(socket{family: family, kind: kind & 0xf})
	if !muted && !c.KeepSockets {
		return pass
	}
	fd, err := c.hold(unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol))
	if err == nil && muted {
		c.report(wire.Denied{Kind: "connect", Target: "udp", Rule: directRule, Incidental: true})
		err = mute(fd)
	}
	if err == nil && c.KeepSockets {
		err = c.sockets.kept.add(fd)
	}
	if err != nil {
		return result(err)
	}
	return c.returnFD(fd, kind&unix.SOCK_CLOEXEC != 0)
}

// datagramPair gives the caller a SEQPACKET pair instead. It keeps message
// boundaries too, but cannot send to any socket other than its peer.
func (c *call) datagramPair() outcome {
	kind := c.intArg(1)
	pair, err := unix.Socketpair(c.intArg(0), kind&^0xf|unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, c.intArg(2))
	if err != nil {
		return result(err)
	}
	defer sys.Close(pair[:]...)
	var numbers [2]int32
	for i, fd := range pair {
		number, err := c.install(fd, kind&unix.SOCK_CLOEXEC != 0, 0)
		if err != nil {
			return result(err)
		}
		numbers[i] = int32(number)
	}
	return result(c.write(c.arg(3), bytesOf(&numbers)))
}

// finish answers a socket call. The supervisor's references go first, so that
// the caller's close takes effect at once.
func (c *call) finish(err error) outcome {
	c.release()
	return result(err)
}

func (c *call) bind() outcome {
	s, err := c.takeSocket()
	if errors.Is(err, errNotKept) {
		return fail(unix.EINVAL)
	}
	var a address
	if err == nil {
		a, err = c.readAddress()
	}
	switch {
	case err != nil:
	case s.family == unix.AF_UNIX:
		return c.bindUnix(s, a)
	case !c.guardsSockets():
		c.release()
		return pass
	case c.isMuted(s):
		err = bindMuted(s, a)
	case s.isIP():
		err = c.bindIP(s, a)
	default:
		err = a.use(unix.SYS_BIND, s.fd)
	}
	return c.finish(err)
}

func (c *call) listen() outcome {
	s, err := c.takeSocket()
	if errors.Is(err, errNotKept) && c.sockets.own.some(func(o *ownSocket) bool { return o.inode == s.inode && o.listening }) {
		return outcome{} // a second listen only changes the backlog
	}
	switch {
	case errors.Is(err, errNotKept):
		err = unix.EINVAL
	case err != nil:
	case s.isIP():
		err = c.listenIP(s)
	case !c.guardsSockets():
		c.release()
		return pass // clients then see the caller's process, not the supervisor's
	default:
		if err = unix.Listen(s.fd, c.intArg(1)); err == nil {
			c.sockets.own.markListening(s.inode)
		}
	}
	if err == nil {
		c.sockets.kept.drop(s.inode)
	}
	return c.finish(err)
}

func (c *call) connect() outcome {
	s, err := c.takeSocket()
	if errors.Is(err, errNotKept) {
		return fail(unix.EISCONN)
	}
	var a address
	if err == nil {
		a, err = c.readAddress()
	}
	undo := func() {}
	switch {
	case err != nil:
	case s.family == unix.AF_UNIX:
		a, err = c.checkUnix(s, a)
	case c.isMuted(s):
		err = unix.ENETUNREACH
	case s.isIP() && !c.OpenNetwork:
		a, undo, err = c.checkIP(s, a)
	}
	if !c.guardsSockets() {
		c.release()
		return pass
	}
	if err != nil {
		return c.finish(err)
	}
	err = c.performConnect(s, a)
	switch {
	case err == nil && s.kind != unix.SOCK_DGRAM, errors.Is(err, unix.EINPROGRESS) && isEstablished(s.fd):
		c.sockets.kept.drop(s.inode)
	case err != nil && !errors.Is(err, unix.EINPROGRESS):
		undo()
	}
	return c.finish(err)
}

func (c *call) performConnect(s socket, a address) error {
	attempt := func() error { return a.use(unix.SYS_CONNECT, s.fd) }
	// The caller could clear O_NONBLOCK meanwhile, but would only stall itself.
	if flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); err == nil && flags&unix.O_NONBLOCK != 0 {
		return attempt()
	}
	return c.blocking(attempt)
}

func isEstablished(fd int) bool {
	_, err := unix.Getpeername(fd)
	return err == nil
}
