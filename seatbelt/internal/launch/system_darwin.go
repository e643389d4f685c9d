package launch

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	zombie = 5     // SZOMB
	maxPID = 99999 // PID_MAX
)

// livingProcesses leaves out zombies, which anyone appears able to signal.
func livingProcesses() []int {
	var pids []int
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		if process := &all[i].Proc; process.P_stat != zombie {
			pids = append(pids, int(process.P_pid))
		}
	}
	if slices.Contains(pids, os.Getpid()) {
		return pids
	}
	// The sandbox withheld the list. Only a living process has a group.
	pids = nil
	for pid := 2; pid <= maxPID; pid++ {
		if _, err := unix.Getpgid(pid); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// descriptorPath returns the path of the file behind fd, or "".
func descriptorPath(fd int) string {
	// The address is passed as an integer, so the buffer must not move.
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(buffer)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer)))); err != nil {
		return ""
	}
	return unix.ByteSliceToString(buffer[:])
}
