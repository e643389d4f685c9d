package attempt

import "golang.org/x/sys/unix"

// processStrings returns the variables and the command line of each process that shows them.
func processStrings() (found [][]byte) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		content, _ := unix.SysctlRaw("kern.procargs2", int(all[i].Proc.P_pid))
		found = append(found, content)
	}
	return found
}
