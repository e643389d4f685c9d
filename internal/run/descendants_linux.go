package run

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans keeps a command's daemons among this process's descendants.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// childrenByParent lists live processes.
func childrenByParent() map[int][]int {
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
