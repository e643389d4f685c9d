package landlock

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

func addressOf(listener net.Listener) netip.AddrPort {
	address, _ := listener.Addr().(*net.TCPAddr)
	return unmapped(address)
}

func unmapped(address *net.TCPAddr) netip.AddrPort {
	return netip.AddrPortFrom(address.AddrPort().Addr().Unmap(), address.AddrPort().Port())
}

// adoptListener takes over a listening descriptor.
func adoptListener(fd int) (*net.TCPListener, error) {
	file := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = file.Close() }() // the listener has its own copy
	listener, err := net.FileListener(file)
	tcp, _ := listener.(*net.TCPListener)
	return tcp, err
}

// asListener keeps a nil pointer from becoming a listener that is not nil.
func asListener(listener *net.TCPListener, err error) (net.Listener, error) {
	if err != nil {
		return nil, err
	}
	return listener, nil
}

// listenAt takes over a new TCP socket.
func listenAt(fd int, address unix.Sockaddr) (*net.TCPListener, error) {
	err := unix.Bind(fd, address)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return adoptListener(fd)
}

func socketAddress(at netip.AddrPort) (family int, _ unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// socketInside returns a TCP socket in the sandbox's network, and the address in the form it takes.
func (s *session) socketInside(at netip.AddrPort) (int, unix.Sockaddr, error) {
	family, address := socketAddress(at)
	fd, err := s.helper.OpenSocket(family)
	return fd, address, err
}

// listenInside listens in the sandbox's network. sbx owns that namespace, so it
// may use any port and add any address.
func (s *session) listenInside(at netip.AddrPort) (net.Listener, error) {
	fd, address, err := s.socketInside(at)
	if err != nil {
		return nil, err
	}
	if !at.Addr().IsLoopback() {
		err = addToLoopback(fd, at.Addr(), len(s.services))
	}
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1) // a new IPv6 address is tentative for a moment
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return asListener(listenAt(fd, address))
}

// addToLoopback gives the loopback interface of a socket's network one more address.
func addToLoopback(socket int, address netip.Addr, alias int) error {
	if address.Is6() {
		const loopbackIndex = 1
		request := struct {
			address       [16]byte
			prefix, index uint32
		}{address.As16(), 128, loopbackIndex}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request))); errno != 0 && errno != unix.EEXIST {
			return errno
		}
		return nil
	}
	request, err := unix.NewIfreq(fmt.Sprintf("lo:%d", alias))
	if err == nil {
		err = request.SetInet4Addr(address.AsSlice())
	}
	if err == nil {
		err = unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request)
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
