package attempt

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ProcessIdentity returns the Identity under which this process's PIDs hold.
func ProcessIdentity() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace
}

func (a Attempt) reachProcess() error {
	var err error
	switch a.Op {
	case Signal:
		err = unix.Kill(a.PID, unix.SIGWINCH) // which no process dies of
	case Renice:
		err = unix.Setpriority(unix.PRIO_PROCESS, a.PID, 19)
	case OpenEnviron:
		err = openEnviron(a.PID)
	default:
		err = open(fmt.Sprintf("/proc/%d/mem", a.PID), unix.O_RDWR, "")
	}
	// In a PID namespace the number can belong to a thread of this very program.
	if own := ProcessIdentity(); err == nil && own != "" && own != a.Identity {
		return errStandIn
	}
	return err
}

// tail keeps the end of a command's output.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const keep = 400
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(data), nil
}

// run reports a command that ran and failed as refused. Whether the sandbox had
// a part in that is for the caller to find out.
func run(args []string) error {
	var output tail
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	last := strings.TrimSpace(string(output))
	detail := strings.TrimSuffix(err.Error()+": "+last[strings.LastIndexByte(last, '\n')+1:], ": ")
	if status := cmd.ProcessState.ExitCode(); status > 0 && status != 127 {
		return refusal(detail)
	}
	return errors.New(detail)
}
