package run

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
)

// killDelay is how long a command that timed out has between TERM and KILL.
const killDelay = 2 * time.Second

// job waits for a running command, and enforces its timeout. Under Request.StandIn
// it also makes "sbx exec CMD" behave in a shell as CMD would: a signal sent to sbx
// goes on to the command, and when the command stops, as after Ctrl-Z, so does sbx.
type job struct {
	process  sandbox.Process
	signals  *signals
	terminal *terminal
	timeout  time.Duration
	// sent are the signals that a program sends the command through the Go API.
	sent          <-chan syscall.Signal
	hasNamespaces bool
	// inSession sends those as an agent does: to the command's group, or to end it, to all its processes.
	inSession bool
	stopped   func(syscall.Signal)

	deadline <-chan time.Time
	// interrupted is set once the command has been asked to end. It then leaves nothing running.
	interrupted bool
	// stopAsked is set while a stop signal that sbx forwarded is unanswered.
	stopAsked bool
	timedOut  bool
}

// wait returns the command's end.
func (j *job) wait(ctx context.Context) sandbox.Event {
	cancelled := ctx.Done()
	if j.timeout > 0 {
		j.deadline = time.After(j.timeout)
	}
	for {
		select {
		case event, open := <-j.process.Events():
			if !open {
				return sandbox.Event{Err: errors.New("the sandbox ended without the command's status")}
			}
			if event.Lingers && (j.interrupted || j.timedOut) {
				j.send(unix.SIGKILL, sandbox.Everyone)
				continue
			}
			if event.Err != nil || event.Status.Exited() || event.Status.Signaled() {
				return event
			}
			notify(j.stopped, stopSignal(event.Status))
			j.commandStopped(stopSignal(event.Status))
		case sig := <-j.signals.caught:
			j.forward(sig.(syscall.Signal))
		case <-j.signals.continued:
			j.terminal.noteContinued()
			j.resume(j.terminal.eager, sandbox.Group)
		case sig := <-j.sent:
			j.pass(sig)
		case <-cancelled:
			cancelled, j.interrupted = nil, true
			j.send(unix.SIGKILL, sandbox.Everyone)
		case <-j.deadline:
			j.deadline = j.expire()
		}
	}
}

// stopSignal is WaitStatus.StopSignal, which on macOS does not report SIGSTOP.
func stopSignal(status syscall.WaitStatus) syscall.Signal { return syscall.Signal(status>>8) & 0xff }

// send ignores failure: the command may have ended, and its event is on the way.
func (j *job) send(sig syscall.Signal, scope sandbox.Scope) { _ = j.process.Signal(sig, scope) }

func (j *job) pass(sig syscall.Signal) {
	if !j.inSession {
		j.send(sig, sandbox.Leader)
		return
	}
	scope := sandbox.Group
	switch sig {
	case unix.SIGTERM, unix.SIGHUP:
		j.interrupted, scope = true, sandbox.Everyone
	case unix.SIGINT, unix.SIGQUIT:
		j.interrupted = true
	}
	j.send(sig, scope)
}

// expire takes the next step in ending a command that ran out of time.
func (j *job) expire() (next <-chan time.Time) {
	if j.timedOut {
		j.send(unix.SIGKILL, sandbox.Everyone)
		return nil
	}
	j.timedOut = true
	j.send(unix.SIGTERM, sandbox.Everyone)
	j.send(unix.SIGCONT, sandbox.Everyone)
	return time.After(killDelay)
}

// forward passes a signal on. Go does not say who sent one, so those that
// terminals send go to the whole group, as a terminal's do, and the others to
// the first process, as those of kill(1) do.
func (j *job) forward(sig syscall.Signal) {
	scope := sandbox.Leader
	switch sig {
	case unix.SIGTTIN, unix.SIGTTOU:
		if j.reclaimTerminal() || j.terminal.isOurs() {
			// Another member of sbx's pipeline wants the terminal, and has stopped.
			j.terminal.eager = false
			raise(unix.SIGCONT, true)
			return
		}
		j.stopAsked, scope = true, sandbox.Group
	case unix.SIGTSTP:
		j.stopAsked, scope = true, sandbox.Group
	case unix.SIGINT, unix.SIGQUIT, unix.SIGWINCH:
		scope = sandbox.Group
	case unix.SIGHUP:
		// A terminal that has hung up cannot be told from none, nor this from a
		// request to reload, so the narrower reading needs proof.
		if j.terminal.fd >= 0 {
			scope = sandbox.Group
		}
	}
	j.send(sig, scope)
}

func (j *job) reclaimTerminal() bool {
	if !j.terminal.reclaim() {
		return false
	}
	j.signals.catch(unix.SIGTTOU)
	return true
}

func (j *job) commandStopped(sig syscall.Signal) {
	if j.signals.caught == nil || j.timedOut {
		return
	}
	wantsTerminal := (sig == unix.SIGTTIN || sig == unix.SIGTTOU) && j.terminal.exists()
	switch {
	case wantsTerminal && !j.stopAsked && j.terminal.lend(j.process):
		j.send(unix.SIGCONT, sandbox.Group)
	case wantsTerminal || j.stopAsked || j.terminal.isLent():
		j.mirrorStop(sig, wantsTerminal)
	default:
		// No shell is watching, so nobody would continue sbx: the command could
		// switch off its timeout by stopping itself.
	}
}

// mirrorStop stops sbx as the command stopped, and continues the command when
// sbx is continued.
func (j *job) mirrorStop(sig syscall.Signal, wantsTerminal bool) {
	scope := sandbox.Group
	if j.timeout > 0 || j.hasNamespaces {
		// Nothing may run while sbx can neither watch the clock nor renew a mount.
		scope = sandbox.Everyone
		j.send(unix.SIGSTOP, scope)
	}
	patience := 200 * time.Millisecond
	if wantsTerminal {
		patience = 2 * time.Second
	}
	held := j.reclaimTerminal()
	// What the terminal sent to the command's group alone was meant for the job.
	wholeGroup := (held || wantsTerminal) && !j.stopAsked && sig != unix.SIGSTOP
	if !j.signals.stopSelf(sig, wholeGroup, patience) && wantsTerminal && !j.terminal.isOurs() {
		// The job is orphaned and can never get the terminal. The kernel hangs up on those too.
		j.send(unix.SIGHUP, sandbox.Group)
	}
	j.resume(held || wantsTerminal || j.terminal.eager, scope)
}

func (j *job) resume(withTerminal bool, scope sandbox.Scope) {
	j.stopAsked = false
	if withTerminal {
		j.terminal.lend(j.process)
	}
	j.send(unix.SIGCONT, scope)
}
