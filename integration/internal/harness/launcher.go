package harness

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// launcherSettings counts the arguments before the program: host, user ID and
// holding socket.
const launcherSettings = 3

// launch executes a program on a simulated host as a user. It returns only to fail.
func launch(args []string) error {
	host, holding, command := Host(args[0]), args[2], args[launcherSettings:]
	id, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	// A seccomp filter and the bounding set belong to the thread that executes.
	runtime.LockOSThread()
	if err := simulate(host, holding); err != nil {
		return err
	}
	if id != os.Getuid() {
		if err := become(id); err != nil {
			return err
		}
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

// become changes user, and takes along the pipes and terminal that the test
// made: opening /dev/stdout checks their owner.
func become(id int) error {
	for fd := range 3 {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && (stat.Mode&unix.S_IFMT == unix.S_IFIFO || term.IsTerminal(fd)) {
			// macOS cannot change a pipe's owner, and has no need to.
			_ = unix.Fchown(fd, id, -1)
		}
	}
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(id), syscall.Setuid(id))
}
