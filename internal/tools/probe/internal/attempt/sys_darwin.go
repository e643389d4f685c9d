package attempt

import "golang.org/x/sys/unix"

// NoAtime is zero: macOS has no such flag.
const NoAtime = 0

func createUnnamed(string) error { return unix.ENOTSUP }

// openEnviron has to read, since macOS offers no way just to ask. It is only
// ever aimed at a process whose environment is a canary.
func openEnviron(pid int) error {
	_, err := unix.SysctlRaw("kern.procargs2", pid)
	return err
}
