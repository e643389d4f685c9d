// Package sys holds the few helpers for descriptors, processes and capabilities
// that the Linux backend shares.
package sys

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Errno returns the errno behind err: 0 for nil, and EIO if there is none.
func Errno(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}

// Check turns the results of a raw system call into an error.
func Check(_, _ uintptr, errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

// Close closes descriptors whose closing cannot lose data. It skips negative ones.
func Close(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// Handle opens path as an O_PATH descriptor and follows no symbolic link, so
// that a link planted since the path was checked cannot redirect it. If path
// itself is a link, the descriptor names the link.
func Handle(path string) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, path, &how)
}

// FDPath is the name under which this process reaches its own descriptor.
func FDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// ProcPath names an entry in a process's directory under /proc.
func ProcPath(pid int, entry string) string { return "/proc/" + strconv.Itoa(pid) + "/" + entry }

// MemoryFile returns an anonymous file that holds content, positioned at its start.
func MemoryFile(name string, content []byte) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if n, err := unix.Pwrite(fd, content, 0); n < len(content) || err != nil {
		Close(fd)
		return -1, cmp.Or(err, error(unix.ENOSPC))
	}
	return fd, nil
}

// Field parses the number after "name:" at the start of a line of a /proc file.
func Field(content, name string, base int) (uint64, bool) {
	_, rest, ok := strings.Cut(content, "\n"+name+":")
	if !ok {
		return 0, false
	}
	rest, _, _ = strings.Cut(rest, "\n")
	value, err := strconv.ParseUint(strings.TrimSpace(rest), base, 64)
	return value, err == nil
}
