package limits

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// memoryWithoutCgroup stands for RLIMIT_DATA. RLIMIT_AS would also count
// reserved address space, of which Go, Node and the JVM take many gigabytes.
func memoryWithoutCgroup() Limit {
	return Limit{Name: "memory", Mechanism: Rlimit,
		Bounds: "the private writable memory of each process; not their sum, shared memory or files in memory"}
}

func processesWithoutCgroup() Limit {
	if isHostRoot() {
		return Limit{Name: "processes", Mechanism: None,
			Bounds: "cgroup v2 is not delegated and the kernel exempts root from RLIMIT_NPROC; run sbx as another user, or remove the limit"}
	}
	return processesByRlimit
}

// isHostRoot tells real root from the root of a rootless container.
func isHostRoot() bool {
	if os.Getuid() != 0 {
		return false
	}
	mapping := strings.Fields(readText("/proc/self/uid_map"))
	return len(mapping) < 2 || mapping[1] == "0"
}

// countUserTasks counts the threads that RLIMIT_NPROC already charges to this user.
func countUserTasks() (count uint64) {
	owner := "\nUid:\t" + strconv.Itoa(os.Getuid()) + "\t"
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		status := readText(path + "/status")
		if _, rest, ok := strings.Cut(status, "\nThreads:\t"); ok && strings.Contains(status, owner) {
			field, _, _ := strings.Cut(rest, "\n")
			threads, _ := strconv.ParseUint(field, 10, 64)
			count += threads
		}
	}
	return count
}
