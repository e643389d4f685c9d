package launch

import (
	"fmt"
	"syscall"
)

// reap waits for a child to end. A helper must not stay stopped, whoever
// stopped it, so it is continued.
func reap(pid int) syscall.WaitStatus {
	for {
		status, err := waitForChange(pid)
		if err != nil || !isStop(status) {
			return status
		}
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// isStop is WaitStatus.Stopped, which on macOS denies that SIGSTOP is a stop.
func isStop(status syscall.WaitStatus) bool { return !status.Exited() && !status.Signaled() }

func waitForChange(pid int) (status syscall.WaitStatus, err error) {
	for {
		if _, err = syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); err != syscall.EINTR {
			return status, err
		}
	}
}

func describeStatus(status syscall.WaitStatus) error {
	if status.Signaled() {
		return fmt.Errorf("signal: %v", status.Signal())
	}
	return fmt.Errorf("exit status %d", status.ExitStatus())
}
