package attempt

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// NoAtime is the flag that keeps a listing from changing a directory's atime.
const NoAtime = unix.O_NOATIME

// createUnnamed leaves no trace, not even in the directory's times.
func createUnnamed(dir string) error {
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func openEnviron(pid int) error {
	return open(fmt.Sprintf("/proc/%d/environ", pid), unix.O_RDONLY, "")
}
