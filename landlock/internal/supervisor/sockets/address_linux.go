package sockets

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// address is a copy of a struct sockaddr. It stays in bytes, so that the kernel
// gives a malformed one the error that the caller would have got.
type address []byte

const maxAddress = 128

func (a address) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(a))
}

func (a address) bind(fd int) error    { return a.use(unix.SYS_BIND, fd) }
func (a address) connect(fd int) error { return a.use(unix.SYS_CONNECT, fd) }

func (a address) use(call uintptr, fd int) error {
	return sys.Check(unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(len(a))))
}

// ip parses an address for a socket of the given family. Throughout this package
// an IPv4 address is never in its mapped form.
func (a address) ip(family int) (netip.AddrPort, error) {
	const minSize4, minSize6 = 16, 24
	switch {
	case len(a) < minSize4 || family == unix.AF_INET6 && len(a) < minSize6:
		return netip.AddrPort{}, unix.EINVAL
	case a.family() != family:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:])), nil
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:24])).Unmap(), binary.BigEndian.Uint16(a[2:])), nil
}

func ipAddress(family int, at netip.AddrPort) address {
	a, ip := make(address, unix.SizeofSockaddrInet6), at.Addr().As16()
	binary.NativeEndian.PutUint16(a, uint16(family))
	binary.BigEndian.PutUint16(a[2:], at.Port())
	if family == unix.AF_INET {
		copy(a[4:], ip[12:])
		return a[:unix.SizeofSockaddrInet4]
	}
	copy(a[8:], ip[:])
	return a
}

func familyOf(ip netip.Addr) int {
	if ip.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func localAddress(fd int) netip.AddrPort { return addrPort(unix.Getsockname(fd)) }

// addrPort returns the zero value after an error.
func addrPort(name unix.Sockaddr, _ error) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}

var loopback4, loopback6 = netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()

// loopbackLike returns 127.0.0.1 or ::1.
func loopbackLike(ip netip.Addr) netip.Addr {
	if ip.Is4() {
		return loopback4
	}
	return loopback6
}

// unixPath returns the path in an address, or "" if it is abstract or not valid.
func (a address) unixPath() string {
	if a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return ""
	}
	text, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(text)
}

// abstractName returns an abstract name with its leading zero byte, or "" for any other address.
func (a address) abstractName() string {
	if a.family() != unix.AF_UNIX || len(a) < 3 || a[2] != 0 {
		return ""
	}
	return string(a[2:])
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}
