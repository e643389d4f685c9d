package run

import (
	"golang.org/x/sys/unix"
)

// adoptOrphans does nothing: on macOS every orphan goes to launchd.
func adoptOrphans() error { return nil }

// childrenByParent lists live processes.
func childrenByParent() map[int][]int {
	const zombie = 5
	children := map[int][]int{}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range processes {
		if process := &processes[i]; process.Proc.P_stat != zombie {
			parent := int(process.Eproc.Ppid)
			children[parent] = append(children[parent], int(process.Proc.P_pid))
		}
	}
	return children
}
