package session

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

const getTermios, setTermios = unix.TCGETS, unix.TCSETS

// readProc returns nothing for a process that has ended.
func readProc(pid int, entry string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, entry))
	return string(content)
}

func describeProcess(pid int) (parent int, started uint64, alive bool) {
	const stateField, parentField, startField = 0, 1, 19
	stat := readProc(pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // the name before that may hold anything
	if len(fields) <= startField {
		return 0, 0, false
	}
	parent, _ = strconv.Atoi(fields[parentField])
	started, _ = strconv.ParseUint(fields[startField], 10, 64)
	return parent, started, fields[stateField] != "Z"
}

// CommandLine returns a process's arguments, if it can.
func CommandLine(pid int) []string {
	if line := strings.TrimRight(readProc(pid, "cmdline"), "\x00"); line != "" {
		return strings.Split(line, "\x00")
	}
	return nil
}

func listeningPorts(pid int) (ports []uint16) {
	const addressField, stateField, inodeField, listening = 1, 3, 9, "0A"
	held, dir := map[string]bool{}, fmt.Sprintf("/proc/%d/fd/", pid)
	for _, name := range safefile.Names(dir) {
		if target, _ := os.Readlink(dir + name); strings.HasPrefix(target, "socket:") {
			held[target] = true
		}
	}
	if len(held) == 0 {
		return nil
	}
	for line := range strings.Lines(readProc(pid, "net/tcp") + readProc(pid, "net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > inodeField && fields[stateField] == listening && held["socket:["+fields[inodeField]+"]"] {
			_, digits, _ := strings.Cut(fields[addressField], ":")
			port, _ := strconv.ParseUint(digits, 16, 16)
			ports = append(ports, uint16(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
