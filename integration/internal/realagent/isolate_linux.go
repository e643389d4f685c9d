package realagent

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate executes the test binary again in a network namespace of its own, so
// that every thread and child is in it. It returns only to fail.
func isolate() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("a private network needs root: %w", err)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	self, errSelf := os.Executable()
	if err := errors.Join(err, errSelf, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback)); err != nil {
		return err
	}
	return syscall.Exec(self, os.Args, append(os.Environ(), envIsolated+"=1"))
}
