package run

import (
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/run/execvp"
	"github.com/sbx-run/sbx/sandbox"
)

// direct runs a command as a plain child, for when sbx is itself confined. It
// adds no confinement, and provides only what a job needs.
type direct struct {
	keepFDs []int
	pid     int
	// strangers are children that sbx inherited from the program it replaced,
	// such as a shell's process substitutions. They are not the command's.
	strangers []int
	events    chan sandbox.Event
}

func (d *direct) Description() sandbox.Description {
	return sandbox.Description{
		Backend: "outer sandbox", Mechanisms: []string{}, Missing: []sandbox.Missing{},
		Guarantees: []sandbox.Guarantee{}, Gaps: []sandbox.Gap{},
	}
}

func (d *direct) TempDir() string                     { return os.TempDir() }
func (d *direct) Proxy() net.Listener                 { return nil }
func (d *direct) Services() []sandbox.ServiceListener { return nil }
func (d *direct) Close() []string                     { return nil }
func (d *direct) Events() <-chan sandbox.Event        { return d.events }

func (d *direct) Start(command sandbox.Command) (sandbox.Process, error) {
	d.closeStrayDescriptors()
	attributes := &syscall.ProcAttr{
		Dir: command.Dir, Env: command.Env, Files: []uintptr{0, 1, 2},
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: command.Foreground, Ctty: unix.Stdout},
	}
	adoptOrphans(attributes.Sys)
	d.strangers = descendants(nil)
	var err error
	if d.pid, err = execvp.Start(command.Args, attributes); err != nil {
		return nil, err
	}
	d.events = make(chan sandbox.Event)
	go d.watch()
	return d, nil
}

func (d *direct) closeStrayDescriptors() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > unix.Stderr && !slices.Contains(d.keepFDs, fd) {
			unix.CloseOnExec(fd)
		}
	}
}

// watch also reaps the orphans that sbx has adopted.
func (d *direct) watch() {
	defer close(d.events)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			d.events <- sandbox.Event{Err: os.NewSyscallError("wait4", err)}
			return
		case pid != d.pid:
		case status.Exited() || status.Signaled():
			d.events <- sandbox.Event{Status: status, Leftovers: d.killAll()}
			return
		default:
			d.events <- sandbox.Event{Status: status}
		}
	}
}

// killAll repeats until it finds nobody new, since its victims may be forking.
func (d *direct) killAll() (count int) {
	killed := map[int]bool{}
	for {
		for _, pid := range descendants(d.strangers) {
			killed[pid] = true
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		if len(killed) == count {
			_ = unix.Kill(-d.pid, unix.SIGKILL) // for orphans, where sbx cannot adopt them
			return count
		}
		count = len(killed)
	}
}

func (d *direct) Signal(sig syscall.Signal, scope sandbox.Scope) error {
	switch scope {
	case sandbox.Leader:
		return unix.Kill(d.pid, sig)
	case sandbox.Group:
		return unix.Kill(-d.pid, sig)
	}
	for _, pid := range descendants(d.strangers) {
		_ = unix.Kill(pid, sig)
	}
	return nil
}

func (d *direct) Foreground() error {
	t := &terminal{fd: -1}
	defer t.close()
	if !t.exists() {
		return unix.ENOTTY
	}
	return unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, d.pid)
}

// descendants returns the live processes below sbx, less the trees of except.
func descendants(except []int) []int {
	children := childrenByParent()
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i]] {
			if !slices.Contains(except, child) {
				found = append(found, child)
			}
		}
		delete(children, found[i]) // the table is no snapshot, so it could hold a cycle
	}
	return found[1:]
}
