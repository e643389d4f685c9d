package launch

import (
	"bytes"
	"os"
	"strconv"
)

// These twins of system_darwin.go let the tests run the rest of the package on
// Linux. sbx itself never calls them.

func livingProcesses() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func descriptorPath(fd int) string {
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
	return path
}
