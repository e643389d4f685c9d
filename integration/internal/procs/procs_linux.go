package procs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Process is a living process.
type Process struct {
	PID, Parent, Session int
	Name                 string
}

func find(pid int) (Process, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	end := bytes.LastIndexByte(stat, ')')
	if err != nil || end < 0 {
		return Process{}, false
	}
	p := Process{PID: pid, Name: string(stat[bytes.IndexByte(stat, '(')+1 : end])}
	var state string
	var group int
	_, err = fmt.Sscan(string(stat[end+1:]), &state, &p.Parent, &group, &p.Session)
	return p, err == nil && state != "Z" && state != "X"
}

// Of returns the processes in the sessions that the given ones lead or led, and
// their descendants. The harness starts every command as a session's leader.
func Of(leaders ...int) []Process {
	var found, rest []Process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, alive := find(pid); alive && slices.Contains(leaders, p.Session) {
			found = append(found, p)
		} else if alive {
			rest = append(rest, p)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, p := range rest {
			if p.Parent == found[i].PID {
				found = append(found, p)
			}
		}
	}
	return found
}

// Own returns those processes of a run that are sbx's, not the command's.
func Own(leader int, binary string) []Process {
	sbx, _ := os.Stat(binary)
	return slices.DeleteFunc(Of(leader), func(p Process) bool {
		program, err := os.Stat(fmt.Sprintf("/proc/%d/exe", p.PID))
		// Only sbx's own processes make themselves non-dumpable.
		return !errors.Is(err, fs.ErrPermission) && !os.SameFile(program, sbx)
	})
}

// Kill kills the process, but never a later one with the same ID: the handle is
// a pidfd, taken before the check.
func (p Process) Kill() {
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return
	}
	if now, alive := find(p.PID); alive && now.Session == p.Session {
		_ = handle.Kill()
	}
	_ = handle.Release()
}

// Memory is in bytes, summed over processes.
type Memory struct {
	// Peak adds each one's highest resident size, so it counts the pages of the
	// binary once for each.
	Peak int64
	// Unshared is Peak with the binary's pages counted once.
	Unshared int64
}

// MemoryOf measures processes that run the same binary.
func MemoryOf(processes []Process) Memory {
	var m Memory
	var allMapped, mostMapped int64
	for _, p := range processes {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
		mapped := kibibytes(string(status), "RssFile:")
		m.Peak += kibibytes(string(status), "VmHWM:")
		allMapped, mostMapped = allMapped+mapped, max(mostMapped, mapped)
	}
	m.Unshared = m.Peak - allMapped + mostMapped
	return m
}

func kibibytes(status, label string) (size int64) {
	_, rest, _ := strings.Cut(status, label)
	_, _ = fmt.Sscan(rest, &size)
	return size << 10
}
