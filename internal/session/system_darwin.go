package session

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TIOCGETA, unix.TIOCSETA

func describeProcess(pid int) (parent int, started uint64, alive bool) {
	const zombie = 5
	process, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, 0, false
	}
	return int(process.Eproc.Ppid), uint64(process.Proc.P_starttime.Nano()), process.Proc.P_stat != zombie
}

// CommandLine returns a process's arguments, if it can. The kernel gives their
// number, the program's path, some padding, the arguments and the environment.
func CommandLine(pid int) []string {
	raw, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(raw) < 4 {
		return nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(len(words), int(binary.NativeEndian.Uint32(raw)))]
}

// listeningPorts would need libproc, and so cgo.
func listeningPorts(int) []uint16 { return nil }
