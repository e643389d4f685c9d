package sys

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Process is what /proc says of a process or thread.
type Process struct {
	PID, Parent, Group int
	Terminal           int // device number of the controlling terminal, or 0
	Zombie, Stopped    bool
}

// ReadProcess describes one process or thread.
func ReadProcess(pid int) (Process, bool) {
	stat, err := os.ReadFile(ProcPath(pid, "stat"))
	if err != nil {
		return Process{}, false
	}
	// The process chose its name, which may hold anything; it ends at the last parenthesis.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 5 {
		return Process{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i])
		return n
	}
	return Process{PID: pid, Parent: number(1), Group: number(2), Terminal: number(4), Zombie: fields[0] == "Z", Stopped: fields[0] == "T"}, true
}

// Descendants lists the processes below root, parents first.
func Descendants(root int) []Process {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]Process{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != root {
			if process, ok := ReadProcess(pid); ok {
				children[process.Parent] = append(children[process.Parent], process)
			}
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

// EndDescendants kills and reaps everything below this process, which must be
// a subreaper. It returns how many were still alive.
func EndDescendants() int {
	killed := map[int]bool{}
	// Children that /proc hides cannot be found; give up on them in the end.
	for blind := 0; blind < 200 && hasChildren(); {
		found := Descendants(unix.Getpid())
		if len(found) == 0 {
			blind++
		}
		for _, process := range found {
			if Signal(process, unix.SIGKILL) == nil && !process.Zombie {
				killed[process.PID] = true
			}
		}
		// Never block on one child: it cannot be reaped while its tracer lives.
		for _, process := range found {
			_, _ = unix.Wait4(process.PID, nil, unix.WALL|unix.WNOHANG, nil)
		}
		if hasChildren() {
			time.Sleep(500 * time.Microsecond)
		}
	}
	return len(killed)
}

// Signal sends sig to a process that was listed a moment ago. It does nothing
// if the number now belongs to a process with another parent.
func Signal(listed Process, sig unix.Signal) error {
	pidfd, err := unix.PidfdOpen(listed.PID, 0)
	if err == nil {
		defer Close(pidfd)
	}
	if now, ok := ReadProcess(listed.PID); !ok || now.Parent != listed.Parent && now.Parent != unix.Getpid() {
		return unix.ESRCH
	}
	if err != nil {
		return unix.Kill(listed.PID, sig) // some container filters refuse pidfds
	}
	return unix.PidfdSendSignal(pidfd, sig, nil, 0)
}

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// IsDescendant reports whether a process or thread is below this process.
func IsDescendant(pid int) bool {
	self := unix.Getpid()
	for pid > 1 {
		process, ok := ReadProcess(pid)
		if !ok {
			return false
		}
		if process.Parent == self {
			return true
		}
		pid = process.Parent
	}
	return false
}
