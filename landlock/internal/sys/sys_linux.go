// Package sys holds the few helpers for descriptors, processes and capabilities
// that the Linux backend shares.
package sys

import (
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

// Readlink returns the content of a symbolic link.
func Readlink(dirfd int, path string) (string, error) {
	for size := 256; ; size *= 16 {
		buf := make([]byte, size)
		n, err := unix.Readlinkat(dirfd, path, buf)
		if err != nil {
			return "", err
		}
		if n < size {
			return string(buf[:n]), nil
		}
	}
}

// ReadAll reads from fd until the end, or fails with EFBIG past limit bytes.
func ReadAll(fd, limit int) ([]byte, error) {
	data := make([]byte, 0, 2048)
	for len(data) <= limit {
		if len(data) == cap(data) {
			data = append(data, 0)[:len(data)]
		}
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if err != nil || n == 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return nil, unix.EFBIG
}

// ReadFile returns the content of a small file, such as one under /proc.
func ReadFile(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer Close(fd)
	data, err := ReadAll(fd, 64<<20)
	return string(data), err
}

// WriteAll writes all of data to fd.
func WriteAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// MemoryFile returns an anonymous file that holds content, positioned at its start.
func MemoryFile(name string, content []byte) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if err = WriteAll(fd, content); err == nil {
		_, err = unix.Seek(fd, 0, unix.SEEK_SET)
	}
	if err != nil {
		Close(fd)
		return -1, err
	}
	return fd, nil
}

// Names lists a directory, without "." and "..".
func Names(dirfd int, path string) ([]string, error) {
	fd, err := unix.Openat(dirfd, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer Close(fd)
	var names []string
	buf := make([]byte, 4096)
	for {
		n, err := unix.ReadDirent(fd, buf)
		if err != nil || n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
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
