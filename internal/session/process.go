package session

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Process names a process, and no later one with its number. The zero value names none.
type Process struct {
	PID     int
	Started uint64
}

func (p Process) isAlive() bool {
	_, started, alive := describeProcess(p.PID)
	return alive && started == p.Started
}

// An agent starts a call through these, and they end with the call.
var (
	shells    = []string{"sh", "bash", "dash", "zsh", "ksh", "fish"}
	launchers = []string{"sbx", "env", "nice", "nohup", "time", "timeout", "setsid", "stdbuf", "script", "su", "sudo", "runuser", "nsenter", "unshare"}
)

// findAgent returns the nearest ancestor that is there for more than this call. If
// there is none, only the idle limit ends the session.
func findAgent() Process {
	for pid := os.Getppid(); pid > 1; {
		parent, started, alive := describeProcess(pid)
		if !alive {
			break
		}
		if !onlyStartsCalls(CommandLine(pid)) {
			return Process{pid, started}
		}
		pid = parent
	}
	return Process{}
}

// onlyStartsCalls is false for a shell that runs a script, which may be the agent itself.
func onlyStartsCalls(args []string) bool {
	if len(args) == 0 {
		return false
	}
	name := strings.TrimPrefix(filepath.Base(args[0]), "-")
	if !slices.Contains(shells, name) {
		return slices.Contains(launchers, name)
	}
	for _, arg := range args[1:] {
		switch {
		case !strings.HasPrefix(arg, "-"):
			return false
		case arg == "--init-file" || arg == "--rcfile", !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, "cioO"):
			return true
		}
	}
	return true
}

// thisProgram changes when sbx is upgraded.
func thisProgram() string {
	self, _ := os.Executable()
	info, err := os.Stat(self)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

func describeMembers(pids []int) []Member {
	const longest = 1000
	members := []Member{}
	for _, pid := range slices.Sorted(slices.Values(pids)) {
		command := strings.Join(CommandLine(pid), " ")
		members = append(members, Member{PID: pid, Command: command[:min(len(command), longest)], Ports: listeningPorts(pid)})
	}
	return members
}
