// Package sockets answers the calls that make, bind and connect sockets. Where the
// kernel would let a command reach the host's network or Unix sockets, it performs
// each of them itself, on the caller's socket and a copy of the address.
package sockets

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/decide"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Config is what a Server works with.
type Config struct {
	Plan   *plan.Supervision
	Policy *decide.Policy
	Log    *report.Log
	// Ask puts a question to sbx, and Consult one whose answer is more than yes or no.
	Ask     func(*wire.Question) bool
	Consult func(*wire.Question) *wire.Answer
	Budget  *trap.Budget
}

// Server holds what all calls share.
type Server struct {
	Config
	// performsAll: a call that continued could reach what it must not. Descriptor
	// and address can both change after a check, so then none continues.
	performsAll bool
	copies      copies
	bound       bound
	// placing is held while a slot is chosen, and sendingUDP during each such send.
	placing, sendingUDP sync.Mutex
}

// New prepares to serve calls.
func New(config Config) *Server {
	s := &Server{
		Config: config, performsAll: config.Plan.EnforceIP || config.Plan.EnforceUnix || config.Plan.KeepSockets,
		copies: copies{budget: config.Budget, byInode: map[uint64]int{}},
		bound:  bound{budget: config.Budget, byInode: map[uint64]*binding{}, byName: map[name]map[uint64]*binding{}},
	}
	// In this order, since a copy keeps a bound socket open.
	s.Budget.OnShortage(s.copies.tidy)
	s.Budget.OnShortage(s.bound.tidy)
	return s
}

// Files deals with the paths of Unix sockets. files.Request implements it.
type Files interface {
	FindSocket(text string) (resolve.File, error)
	PlaceSocket(text string) (resolve.Entry, error)
	MakeSocket(e resolve.Entry, text string, bind func(text string) error) (resolve.ID, error)
}

// Request is one call, with the means to answer it.
type Request struct {
	*Server
	call  *trap.Call
	files Files
}

// For begins the handling of a call.
func (s *Server) For(c *trap.Call, files Files) Request { return Request{s, c, files} }

// socket is the supervisor's hold on one of the caller's sockets.
type socket struct {
	fd           int
	inode        uint64
	family, kind int
	// twin is nil unless the socket is muted.
	twin *twin
}

func (s socket) isIP() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }

// kindMask takes the flags off a socket's type.
const kindMask = 0xf

// take gets hold of one of the caller's sockets.
func (r Request) take(fd int) (s socket, err error) {
	var stat unix.Stat_t
	switch {
	case !r.Plan.KeepSockets:
		if s.fd, err = r.call.Borrow(fd); err == nil {
			err = unix.Fstat(s.fd, &stat)
		}
	case unix.Stat(r.call.Proc("fd/"+strconv.Itoa(fd)), &stat) != nil:
		err = unix.EBADF
	case stat.Mode&unix.S_IFMT != unix.S_IFSOCK:
		err = unix.ENOTSOCK
	default:
		s.fd, err = r.call.Hold(r.copies.get(stat.Ino))
	}
	if s.inode = stat.Ino; err == nil {
		s.family, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	}
	if err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err == nil && s.kind == unix.SOCK_DGRAM {
		s.twin = r.bound.twinOf(s.inode)
	}
	return s, err
}

// takeWithAddress reads the arguments of bind or connect. noCopy is the error for a
// socket that listens or is connected already.
func (r Request) takeWithAddress(fd int, pointer uint64, size int, noCopy unix.Errno) (socket, address, error) {
	s, err := r.take(fd)
	switch {
	case errors.Is(err, errNoCopy):
		return s, nil, noCopy
	case err != nil:
		return s, nil, err
	case size < 0 || size > maxAddress:
		return s, nil, unix.EINVAL
	}
	a := make(address, size, maxAddress)
	if err := r.call.Read(pointer, a); err != nil {
		return s, nil, err
	}
	return s, r.withoutTmp(a), r.call.Alive()
}

// Socket handles socket.
func (r Request) Socket(family, kind, protocol int) error {
	muted := r.mustMute(socket{family: family, kind: kind & kindMask})
	if !muted && !r.Plan.KeepSockets {
		return trap.Continue
	}
	fd, err := r.call.Hold(unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol))
	if err == nil && muted {
		err = r.mute(socket{fd: fd, family: family})
	}
	if err != nil {
		return err
	}
	install := func() error { return r.call.Install(fd, kind&unix.SOCK_CLOEXEC != 0) }
	if muted {
		install = func() error { return r.installInSlot(fd, kind&unix.SOCK_CLOEXEC != 0) }
	}
	if r.Plan.KeepSockets {
		return r.copies.add(fd, install)
	}
	return install()
}

// DatagramPair handles a socketpair call for datagrams by making a SEQPACKET pair.
// That keeps message boundaries too, but cannot send to any socket other than its peer.
func (r Request) DatagramPair(family, kind, protocol int, result uint64) error {
	pair, err := unix.Socketpair(family, kind&^kindMask|unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	defer sys.Close(pair[:]...)
	return r.call.InstallPair(pair, kind&unix.SOCK_CLOEXEC != 0, result)
}

// Bind handles bind.
func (r Request) Bind(fd int, pointer uint64, size int) error {
	s, a, err := r.takeWithAddress(fd, pointer, size, unix.EINVAL)
	switch {
	case err != nil:
		return err
	case s.family == unix.AF_UNIX && a.unixPath() != "":
		return r.bindPath(s, a.unixPath())
	case !r.performsAll:
		return trap.Continue
	case s.family == unix.AF_UNIX:
		return r.bindAbstract(s, a)
	case r.mustMute(s):
		return r.bindUDP(s, a)
	case s.isIP():
		return r.bindIP(s, a)
	}
	return a.bind(s.fd)
}

// Listen handles listen.
func (r Request) Listen(fd, backlog int) error {
	s, err := r.take(fd)
	switch {
	case errors.Is(err, errNoCopy) && r.bound.isListening(s.inode):
		return nil // a second listen would only change the backlog
	case errors.Is(err, errNoCopy):
		return unix.EINVAL
	case err != nil:
		return err
	case s.isIP():
		err = r.listenIP(s, backlog)
	case !r.performsAll:
		return trap.Continue // clients then see the caller's process, not the supervisor's
	default:
		err = unix.Listen(s.fd, backlog)
	}
	if err != nil {
		return err
	}
	r.bound.markListening(s.inode)
	r.copies.drop(s.inode)
	r.advertise(s)
	return nil
}

// Connect handles connect.
func (r Request) Connect(fd int, pointer uint64, size int) error {
	s, a, err := r.takeWithAddress(fd, pointer, size, unix.EISCONN)
	retract, mustPerform := func() {}, false
	switch {
	case err != nil:
	case s.family == unix.AF_UNIX && s.twin != nil:
		return r.connectLocal(s, a)
	case s.family == unix.AF_UNIX:
		a, err = r.checkUnix(s, a, &mustPerform)
	case r.mustMute(s):
		return r.connectUDP(s, a)
	case s.isIP() && !r.Plan.OpenNetwork:
		a, retract, err = r.checkIP(s, a, &mustPerform)
	}
	if !r.performsAll && !mustPerform {
		return trap.Continue // the checks only reported
	}
	if err != nil {
		return err
	}
	// The caller could clear O_NONBLOCK meanwhile, but would only stall itself.
	if flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); flags&unix.O_NONBLOCK != 0 {
		err = a.connect(s.fd)
	} else {
		err = r.call.Blocking(func() error { return a.connect(s.fd) })
	}
	// After these errors the kernel goes on connecting.
	pending := errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) || errors.Is(err, trap.Restart)
	switch {
	case err == nil && s.kind != unix.SOCK_DGRAM, errors.Is(err, unix.EINPROGRESS) && isEstablished(s.fd):
		r.copies.drop(s.inode)
	case err != nil && !pending:
		retract()
	}
	return err
}

func isEstablished(fd int) bool {
	_, err := unix.Getpeername(fd)
	return err == nil
}
