package launch

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/sbx-run/sbx/internal/run/execvp"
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
	return execvp.Start(convert[string](r.Args), attr)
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
