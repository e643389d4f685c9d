package helper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/sandbox"
)

// command is the supervisor's hold on the command, from its start to the end of
// its last descendant. Package supervisor answers the calls, on hosts that have a listener.
type command struct {
	sbx *wire.Conn
	pid int
	// ownPIDNamespace: every process in sight belongs to this sandbox.
	ownPIDNamespace bool
	supervisor      *supervisor.Supervisor
	mayLinger       bool
	// dismissed is done once sbx wants every process gone.
	dismissed context.Context
	dismiss   func()

	asking  sync.Mutex
	answers chan answer

	// mu is held while signalling, so that pid is never used once it is free.
	mu    sync.Mutex
	ended bool
	// stoppedBefore are the processes that were stopped already when everyone was.
	stoppedBefore map[int]bool
}

// runSupervisor needs a locked thread, since the command dies with the thread that started it.
func runSupervisor(sbx *wire.Conn, files Files) {
	c := &command{sbx: sbx, answers: make(chan answer, 1)}
	c.dismissed, c.dismiss = context.WithCancel(context.Background())
	var status wire.Status
	err := c.start(files)
	if err == nil {
		status.Wait, err = c.wait()
	}
	if err == nil && status.Wait.Exited() && !awaitChildren(straggling) && c.mayLinger {
		c.linger(status.Wait)
	}
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	status.Leftovers = sys.EndDescendants()
	if c.supervisor != nil {
		c.supervisor.Finish()
	}
	// With sbx gone there is nobody to tell.
	if err != nil {
		_ = sbx.Send(&wire.Failed{Reason: err.Error()})
	} else {
		_ = sbx.Send(&status)
	}
}

// start tells sbx that the program runs, or why it could not be executed.
func (c *command) start(files Files) error {
	pid, socket, err := spawn(launcherRole, files, &syscall.SysProcAttr{Setpgid: true})
	if err != nil {
		return fmt.Errorf("starting the launcher: %w", err)
	}
	launcher, err := wire.Adopt(socket)
	if err != nil {
		return err
	}
	defer launcher.Close()
	ownFDs, err := unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening /proc/self/fd: %w", err)
	}
	if err := standGuard(); err != nil {
		return err
	}

	start, fds, err := wire.Await[*wire.Start](c.sbx)
	if err != nil {
		return err
	}
	err = launcher.Send(&start.Launch, fds...)
	if sys.Close(fds...); err != nil {
		return fmt.Errorf("%w (%w)", ErrKilled, err)
	}
	c.pid, c.ownPIDNamespace, c.mayLinger = pid, start.OwnPIDNamespace, start.MayLinger
	if start.Launch.Supervised {
		c.supervisor = supervisor.New(&start.Supervision, ownFDs, slices.Collect(maps.Values(files)), c)
	}
	if err := release(files, start.SharedStderr); err != nil {
		return err
	}
	go c.obey()

	_, listener, err := wire.Await[*wire.Confined](launcher)
	if wire.IsClosed(err) {
		return ErrKilled
	} else if err != nil {
		return err
	}
	if c.supervisor != nil {
		c.supervisor.Serve(listener[0])
	}
	// Executing the program closes the launcher's end.
	started, _, err := wire.Await[*wire.Started](launcher)
	if wire.IsClosed(err) {
		started = &wire.Started{}
	} else if err != nil {
		return err
	}
	return c.sbx.Send(started)
}

// wait reaps orphans and reports the command's stops until it ends.
func (c *command) wait() (unix.WaitStatus, error) {
	for {
		// Look first and reap under the lock: see command.mu.
		var info unix.Siginfo
		err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WALL, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, fmt.Errorf("waiting for the command: %w", err)
		}
		var status unix.WaitStatus
		c.mu.Lock()
		pid, _ := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WNOHANG|unix.WALL, nil)
		ended := pid == c.pid && !status.Stopped()
		c.ended = ended
		c.mu.Unlock()
		if ended {
			return status, nil
		}
		if pid == c.pid {
			_ = c.sbx.Send(&wire.Status{Wait: status}) // obey sees a dead sbx
		}
	}
}

const (
	// straggling is the moment that what the command left behind gets to finish by
	// itself. The tee of "exec > >(tee log)" is still writing when its shell ends.
	straggling = 100 * time.Millisecond
	// clearingUp is how long a supervisor that sbx has hung up on gets before it is killed.
	clearingUp = time.Second
)

// awaitChildren reaps this process's children, and reports whether all ended in time.
func awaitChildren(patience time.Duration) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return true
		}
		if pid <= 0 {
			time.Sleep(time.Millisecond)
		}
	}
	return false
}

// linger tells sbx how the command exited, and goes on serving what it left
// running until that has ended or sbx wants it gone.
func (c *command) linger(exit unix.WaitStatus) {
	if c.supervisor != nil {
		c.supervisor.Flush()
	}
	_ = c.sbx.Send(&wire.Status{Wait: exit, Lingers: true}) // obey sees a dead sbx
	go func() {
		defer c.dismiss()
		for {
			if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
				return
			}
		}
	}()
	<-c.dismissed.Done()
}

// obey serves sbx's requests. When sbx hangs up it kills the command, which
// makes runSupervisor end the rest.
func (c *command) obey() {
	for {
		message, fds, err := c.sbx.Receive()
		if err != nil {
			close(c.answers)
			c.dismiss()
			c.signal(&wire.Signal{Number: unix.SIGKILL, Scope: sandbox.Leader})
			return
		}
		switch request := message.(type) {
		case *wire.Signal:
			if request.Number == unix.SIGKILL && request.Scope == sandbox.Everyone {
				c.dismiss()
			}
			c.signal(request)
		case *wire.Question:
			_ = c.sbx.Send(&wire.Answer{Yes: c.supervisor != nil && c.supervisor.Owns(request.Socket)})
		case *wire.Foreground:
			giveTerminal(c.group())
		case *wire.Answer:
			c.answers <- answer{request, append(fds, -1)[0]}
		}
	}
}

// group is the command's process group, which it may have changed, provided
// that a process of the sandbox leads it.
func (c *command) group() int {
	if group, err := unix.Getpgid(c.pid); err == nil && group != c.pid && sys.IsDescendant(group) {
		return group
	}
	return c.pid
}

func (c *command) signal(request *wire.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Errors mean that the target has just ended, which wait will report.
	switch {
	case c.ended:
	case request.Scope == sandbox.Everyone:
		c.signalEveryone(request.Number)
	case request.Scope == sandbox.Group && unix.Kill(-c.group(), request.Number) == nil:
	default:
		_ = unix.Kill(c.pid, request.Number)
	}
}

// signalEveryone does not continue a job that a shell in the sandbox had stopped
// before everyone was: that shell will hand it the terminal first.
func (c *command) signalEveryone(sig unix.Signal) {
	processes, spared := sys.Descendants(unix.Getpid()), c.stoppedBefore
	if c.stoppedBefore = nil; sig == unix.SIGSTOP {
		c.stoppedBefore = map[int]bool{}
		for _, process := range processes {
			c.stoppedBefore[process.PID] = process.Stopped && process.Group != c.group()
		}
	}
	if sig != unix.SIGCONT && c.ownPIDNamespace {
		_ = unix.Kill(-1, sig) // all but this process and PID 1, at one stroke that no fork outruns
		return
	}
	for _, process := range processes {
		if sig != unix.SIGCONT || !spared[process.PID] {
			_ = sys.Signal(process, sig)
		}
	}
}

// answer is sbx's, with the descriptor that came with it or -1.
type answer struct {
	*wire.Answer
	fd int
}

func (c *command) ask(question *wire.Question) answer {
	c.asking.Lock()
	defer c.asking.Unlock()
	if c.sbx.Send(question) == nil {
		if a, alive := <-c.answers; alive {
			return a
		}
	}
	return answer{&wire.Answer{Errno: unix.EIO}, -1}
}

// Ask implements supervisor.Parent.
func (c *command) Ask(question *wire.Question) bool { return c.ask(question).Yes }

// Consult implements supervisor.Parent.
func (c *command) Consult(question *wire.Question) *wire.Answer { return c.ask(question).Answer }

// AskFor implements supervisor.Parent.
func (c *command) AskFor(question *wire.Question) (int, error) {
	a := c.ask(question)
	return a.fd, sys.Check(0, 0, a.Errno)
}

// Report implements supervisor.Parent.
func (c *command) Report(denied *wire.Denied) { _ = c.sbx.Send(denied) }

// giveTerminal makes a process group the foreground job, if there is a terminal
// and the group still exists.
func giveTerminal(group int) {
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer sys.Close(terminal)
	_ = unix.IoctlSetPointerInt(terminal, unix.TIOCSPGRP, group)
}
