package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/sandbox"
)

// closedFD in ProcAttr.Files closes that descriptor in the child.
const closedFD = ^uintptr(0)

// startCommand runs in the warden, and starts the command as its child.
func startCommand(r *startRequest) (int, error) {
	if len(r.Dir) > 0 {
		if err := os.Chdir(string(r.Dir)); err != nil {
			return 0, fmt.Errorf("cannot enter the current directory in the sandbox: %w", err)
		}
	}
	attr := &syscall.ProcAttr{Env: convert[string](r.Env), Files: arrangeDescriptors(r.FDs), Sys: &syscall.SysProcAttr{Setpgid: true}}
	if r.Foreground {
		terminal, err := openTerminal()
		if err != nil {
			return 0, err
		}
		defer syscall.Close(terminal)
		attr.Sys.Foreground, attr.Sys.Ctty = true, terminal
	}
	// Go runs no code between fork and exec, so the warden takes the limits on
	// itself and the command inherits them.
	for _, limit := range r.Rlimits {
		if err := syscall.Setrlimit(limit.Resource, &syscall.Rlimit{Cur: limit.Max, Max: limit.Max}); err != nil {
			return 0, fmt.Errorf("macOS refused a limit of %d: %w\nraise or remove the policy's limits", limit.Max, err)
		}
	}
	args := convert[string](r.Args)
	pid, errno := execvp(args, attr)
	if errno != 0 {
		return 0, &sandbox.ExecError{Program: args[0], Errno: errno}
	}
	return pid, nil
}

// arrangeDescriptors gives the inherited descriptors their numbers back, and
// keeps the warden's own from the command.
func arrangeDescriptors(numbers []int) []uintptr {
	for fd := controlFD; fd < firstInheritedFD+len(numbers); fd++ {
		syscall.CloseOnExec(fd)
	}
	files := slices.Repeat([]uintptr{closedFD}, slices.Max(numbers)+1)
	for i, number := range numbers {
		files[number] = uintptr(firstInheritedFD + i)
	}
	return files
}

func openTerminal() (int, error) {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot open the terminal: %w", err)
	}
	return fd, nil
}

// execvp starts a program as execvp(3) would, except that a directory that the
// sandbox hides does not end the search.
func execvp(args []string, attr *syscall.ProcAttr) (int, syscall.Errno) {
	if strings.Contains(args[0], "/") {
		return forkExec(args[0], args, attr)
	}
	failure := syscall.ENOENT
	for dir := range strings.SplitSeq(searchPath(attr.Env), ":") {
		if dir == "" {
			dir = "."
		}
		candidate := dir + "/" + args[0]
		if info, err := os.Stat(candidate); err != nil || info.IsDir() {
			continue
		}
		if unix.Access(candidate, unix.X_OK) == nil {
			return forkExec(candidate, args, attr)
		}
		failure = syscall.EACCES
	}
	return 0, failure
}

func forkExec(program string, args []string, attr *syscall.ProcAttr) (int, syscall.Errno) {
	pid, err := syscall.ForkExec(program, args, attr)
	if err == syscall.ENOEXEC {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", program}, args[1:]...), attr)
	}
	if err == nil {
		return pid, 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, errno
	}
	return 0, syscall.EINVAL
}

func searchPath(env []string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			return value
		}
	}
	return "/usr/bin:/bin"
}
