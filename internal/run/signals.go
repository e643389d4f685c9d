package run

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/sigaction"
)

// signals holds what sbx catches on the command's behalf. The zero value
// catches nothing.
type signals struct {
	caught chan os.Signal
	// continued is apart so that a mirrored stop can wait for its end.
	continued chan os.Signal
}

// inheritedIgnored is the set of signals that sbx's caller had ignored. They
// are never caught, since a caught signal is reset to its default in a child.
//
// Only these can be asked about: the Go runtime has replaced the disposition of
// the others before any of sbx's code runs. A shell ignores QUIT together with
// INT for a background command, so the one stands for the other.
var inheritedIgnored = sync.OnceValue(func() map[syscall.Signal]bool {
	return map[syscall.Signal]bool{
		unix.SIGHUP:  signal.Ignored(unix.SIGHUP),
		unix.SIGINT:  signal.Ignored(unix.SIGINT),
		unix.SIGQUIT: signal.Ignored(unix.SIGINT),
		unix.SIGTSTP: sigaction.IsIgnored(unix.SIGTSTP),
		unix.SIGTTIN: sigaction.IsIgnored(unix.SIGTTIN),
		unix.SIGTTOU: sigaction.IsIgnored(unix.SIGTTOU),
	}
})

func catchSignals() *signals {
	s := &signals{caught: make(chan os.Signal, 32), continued: make(chan os.Signal, 1)}
	for _, sig := range []syscall.Signal{
		unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGABRT, unix.SIGWINCH, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
	} {
		s.catch(sig)
	}
	signal.Notify(s.continued, unix.SIGCONT)
	return s
}

func (s *signals) catch(sig syscall.Signal) {
	if inheritedIgnored()[sig] {
		signal.Ignore(sig)
	} else {
		signal.Notify(s.caught, sig)
	}
}

// release gives the signals back to sbx itself. A process that is about to exit
// leaves them caught, apart from TTOU: a write to the terminal that
// raises a caught TTOU is retried for ever.
func (s *signals) release(exiting bool) {
	if s.caught == nil {
		return
	}
	if exiting {
		signal.Ignore(unix.SIGTTOU)
		return
	}
	signal.Stop(s.caught)
	signal.Stop(s.continued)
	for _, sig := range []syscall.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		if !inheritedIgnored()[sig] {
			restoreDefault(sig)
		}
	}
}

// restoreDefault gives sig the kernel's default action, which signal.Reset does
// not. Ignoring it first tells the runtime that its handler is gone, so that a
// later signal.Notify installs it again.
func restoreDefault(sig syscall.Signal) {
	signal.Ignore(sig)
	sigaction.SetDefault(sig)
}

// stopSelf stops sbx, or its whole process group, and returns once it has been
// continued. It reports false if no SIGCONT came within patience of running
// time: the kernel discards a terminal's stop signals in an orphaned group.
func (s *signals) stopSelf(sig syscall.Signal, wholeGroup bool, patience time.Duration) bool {
	select {
	case <-s.continued:
	default:
	}
	if sig != unix.SIGSTOP {
		restoreDefault(sig)
		defer s.catch(sig)
	}
	raise(sig, wholeGroup)
	// One long timer would expire while sbx is stopped, and race with SIGCONT.
	const step = 20 * time.Millisecond
	for range patience / step {
		select {
		case <-s.continued:
			return true
		case <-time.After(step):
		}
	}
	return false
}

func raise(sig syscall.Signal, wholeGroup bool) {
	target := os.Getpid()
	if wholeGroup {
		target = 0
	}
	_ = unix.Kill(target, sig)
}

// MirrorDeath ends sbx by the signal that ended the command. It returns if no
// signal did, or if sbx cannot die of one, as PID 1 of a container cannot.
func (r Outcome) MirrorDeath() {
	if r.Signal == 0 {
		return
	}
	forbidCoreDump() // it would overwrite the command's own
	if r.Signal != unix.SIGKILL {
		restoreDefault(r.Signal)
	}
	// A Ctrl-C that only the command saw must still reach the script or the
	// pipeline that sbx is part of.
	raise(r.Signal, r.Signal == unix.SIGINT && r.heldTerminal)
	time.Sleep(100 * time.Millisecond)
}
