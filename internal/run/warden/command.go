package warden

import (
	"fmt"
	"os"
	"syscall"

	"github.com/sbx-run/sbx/internal/run/execvp"
)

// startCommand runs in the warden, and starts the command as its child.
func startCommand(r *startRequest) (int, error) {
	if r.Dir != "" {
		if err := os.Chdir(r.Dir); err != nil {
			return 0, fmt.Errorf("cannot enter the current directory in the sandbox: %w", err)
		}
	}
	last := 0
	for _, fd := range r.Files {
		last = max(last, fd)
		defer syscall.Close(fd) // or the command could not close a pipe
	}
	// The command gets its files under their new numbers, and none of the warden's.
	for fd := controlFD; fd <= last; fd++ {
		syscall.CloseOnExec(fd)
	}
	attr := &syscall.ProcAttr{Env: r.Env, Files: fileTable(r.Files), Sys: &syscall.SysProcAttr{Setpgid: true}}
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
			return 0, fmt.Errorf("the system refused a limit of %d: %w\nraise or remove the policy's limits", limit.Max, err)
		}
	}
	if r.Umask != nil {
		syscall.Umask(r.Umask.Bits)
	}
	return execvp.Start(r.Args, attr)
}

func openTerminal() (int, error) {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot open the terminal: %w", err)
	}
	return fd, nil
}
