package sockets

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// isMuted reports whether a socket is a UDP one on the host's network. Refusing to
// make one breaks programs that send nothing: .NET concludes that there is no IP,
// the JVM cannot list the interfaces, and Gradle wants a port to name in its locks.
func (s *Server) isMuted(udp socket) bool {
	return s.Plan.EnforceIP && udp.isIP() && udp.kind == unix.SOCK_DGRAM
}

// mute makes a new UDP socket unable to send or receive, for good.
func mute(fd int) error {
	if !mutingWorks() {
		return unix.EPROTONOSUPPORT
	}
	return shutDown(fd)
}

// mutingWorks tries it on a socket that sends to itself. No manual promises that
// a UDP socket which is shut down stays silent.
var mutingWorks = sync.OnceValue(func() bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer sys.Close(fd)
	if shutDown(fd) != nil || unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}) != nil {
		return false
	}
	self, err := unix.Getsockname(fd)
	return err == nil && errors.Is(unix.Sendto(fd, []byte{0}, unix.MSG_NOSIGNAL, self), unix.EPIPE)
})

func shutDown(fd int) error {
	// On an unconnected socket this reports ENOTCONN, and takes effect all the same.
	_ = unix.Shutdown(fd, unix.SHUT_WR)
	dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll}); err != nil {
		return err
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_LOCK_FILTER, 1); err != nil {
		return err
	}
	return unix.BindToDevice(fd, "lo")
}

// bindMuted lets the kernel choose the port. A named one could be a host
// service's, whose datagrams the socket would swallow.
func bindMuted(s socket, a address) error {
	wanted, err := a.ip(s.family)
	if err != nil {
		return err
	}
	if wanted.Port() != 0 {
		return unix.EACCES
	}
	// With these the kernel may choose a port that a host socket shares.
	for _, option := range []int{unix.SO_REUSEADDR, unix.SO_REUSEPORT} {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, option, 0); err != nil {
			return err
		}
	}
	return a.bind(s.fd)
}
