package run

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps a command's daemons among sbx's descendants, and ends the
// command if sbx is killed.
func adoptOrphans(attributes *syscall.SysProcAttr) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	attributes.Pdeathsig = unix.SIGKILL
}

// childrenByParent lists live processes. It may leave out any that do not
// descend from sbx.
func childrenByParent() map[int][]int {
	var info unix.Siginfo
	if errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return nil
	}
	// The numbers in another PID namespace's /proc name other processes.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if parent, alive := parseStat(string(stat)); alive {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}

// parseStat reads "pid (name) state parent ...", where name may hold anything.
// A zombie lives on if it has other threads.
func parseStat(stat string) (parent int, alive bool) {
	const stateField, parentField, threadsField = 0, 1, 17
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= threadsField {
		return 0, false
	}
	parent, err := strconv.Atoi(fields[parentField])
	return parent, err == nil && (fields[stateField] != "Z" || fields[threadsField] != "1")
}
