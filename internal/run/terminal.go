package run

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
)

// terminal tracks who has the controlling terminal.
//
// The command has a process group of its own: sharing sbx's would deliver each
// Ctrl-C twice, and a new session would lose job control. So the terminal has
// to be lent to it. Lending it always would stop a pager later in the pipeline,
// so unless sbx is plainly the foreground job, it waits for the command to ask.
type terminal struct {
	fd int // -1 until opened, and if there is no terminal
	// eager says to lend the terminal whenever sbx has it.
	eager bool
	// borrower is the process group that has it on loan, or 0.
	borrower int
}

func newTerminal() *terminal {
	t := &terminal{fd: -1}
	if foreground, err := unix.IoctlGetInt(unix.Stdout, unix.TIOCGPGRP); err == nil && unix.Getpgrp() == os.Getpid() {
		t.fd = unix.Stdout
		t.eager = foreground == os.Getpid()
	}
	return t
}

// foreground returns the foreground process group, or -1 without a terminal.
func (t *terminal) foreground() int {
	if t.fd < 0 {
		t.fd, _ = unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return group
}

func (t *terminal) exists() bool { return t.foreground() >= 0 }

func (t *terminal) isOurs() bool { return t.foreground() == unix.Getpgrp() }

func (t *terminal) isLent() bool { return t.borrower != 0 }

func (t *terminal) noteLent() { t.borrower = t.foreground() }

// lend passes the terminal to the command if sbx has it.
func (t *terminal) lend(process sandbox.Process) bool {
	if !t.isOurs() || process.Foreground() != nil {
		return false
	}
	t.noteLent()
	return true
}

// noteContinued forgets the loan if the shell took the terminal while sbx was stopped.
func (t *terminal) noteContinued() {
	if t.isLent() && t.foreground() != t.borrower {
		t.borrower = 0
	}
}

// reclaim ends the loan, if there is one. It leaves TTOU ignored, without which
// a background process cannot take the terminal.
func (t *terminal) reclaim() bool {
	if !t.isLent() {
		return false
	}
	t.borrower = 0
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, unix.Getpgrp())
	return true
}

func (t *terminal) close() {
	if t.fd > unix.Stderr {
		_ = unix.Close(t.fd)
	}
}
