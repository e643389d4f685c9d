package warden

import (
	"fmt"
	"syscall"
)

// reap waits for a child to end. A helper must not stay stopped, whoever
// stopped it, so it is continued.
func reap(pid int) syscall.WaitStatus {
	for {
		_, status, err := waitForChange(pid)
		if err != nil || !isStop(status) {
			return status
		}
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// isStop is WaitStatus.Stopped, which on macOS denies that SIGSTOP is a stop.
func isStop(status syscall.WaitStatus) bool { return !status.Exited() && !status.Signaled() }

// waitForChange waits until a child stops or ends. A pid of -1 means any child.
func waitForChange(pid int) (child int, status syscall.WaitStatus, err error) {
	for {
		if child, err = syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); err != syscall.EINTR {
			return child, status, err
		}
	}
}

func describeStatus(status syscall.WaitStatus) error {
	if status.Signaled() {
		return fmt.Errorf("signal: %v", status.Signal())
	}
	return fmt.Errorf("exit status %d", status.ExitStatus())
}
