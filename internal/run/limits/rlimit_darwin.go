package limits

import (
	"os"

	"golang.org/x/sys/unix"
)

func memoryWithoutCgroup() Limit {
	return Limit{Name: "memory", Mechanism: None,
		Bounds: "macOS has no resource limit that bounds a process's memory; remove the limit"}
}

func processesWithoutCgroup() Limit {
	if os.Getuid() == 0 {
		return Limit{Name: "processes", Mechanism: None,
			Bounds: "the kernel exempts root from RLIMIT_NPROC; run sbx as another user, or remove the limit"}
	}
	return processesByRlimit
}

// countUserTasks counts the processes that RLIMIT_NPROC already charges to this user.
func countUserTasks() uint64 {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.ruid", os.Getuid())
	return uint64(len(processes))
}
