package warden

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// closed, as a child's descriptor, closes it in the child.
const closed = -1

// fileTable turns a map from a child's descriptors to this process's into
// ProcAttr.Files. The numbers in between are closed.
func fileTable(files map[int]int) []uintptr {
	var table []uintptr
	for number, fd := range files {
		for len(table) <= number {
			table = append(table, ^uintptr(0))
		}
		table[number] = uintptr(fd)
	}
	return table
}

// Inheritable reports whether a child would inherit fd. That is true only of
// the descriptors that this program was started with: Go's own close on exec.
func Inheritable(fd int) bool {
	if fd < 0 || fd != int(int32(fd)) {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// closeStrays adds to files, as closed, whatever else the child would inherit.
func closeStrays(files map[int]int) error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return fmt.Errorf("cannot list open descriptors: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return fmt.Errorf("cannot list open descriptors: %w", err)
	}
	for _, name := range names {
		fd, err := strconv.Atoi(name)
		if _, given := files[fd]; err == nil && !given && Inheritable(fd) {
			files[fd] = closed
		}
	}
	return nil
}

// socketPair returns two connected, blocking, close-on-exec sockets. macOS
// cannot set the flag atomically, hence the lock.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
}
