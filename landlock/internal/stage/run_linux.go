package stage

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/supervisor"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// running is a command between fork and its end.
type running struct {
	conn     *wire.Conn
	pid      int
	terminal int
	answers  chan bool
	asking   sync.Mutex

	// mu is held while signalling, so that pid is never used once it is free.
	mu    sync.Mutex
	ended bool
	// stoppedBefore are the processes that were stopped already when everyone was.
	stoppedBefore map[int]bool
}

// run starts the command and returns how it ended, once nothing of it is left.
func (s *stage) run() (*wire.Status, error) {
	ownFDs, err := unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	err = errors.Join(
		sys.Wrap("opening /proc/self/fd", err),
		closeOnExec(),
		sys.Wrap("becoming a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)))
	if err != nil {
		return nil, err
	}
	r := &running{conn: s.conn, answers: make(chan bool, 1)}
	r.terminal, _ = unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0) // -1 without one
	child, err := s.launch(r.terminal)
	if err != nil {
		return nil, err
	}
	r.pid = child.PID
	var overseer *supervisor.Supervisor
	if s.Plan.Supervised {
		overseer = supervisor.New(&s.Plan.Supervision, ownFDs, s.Plan.Capabilities, s.inherited(), r)
	}
	go r.obey()

	listener, err := child.Receive()
	if listener >= 0 {
		overseer.Serve(listener)
		_, err = child.Receive()
	}
	// Landlock already keeps the command out of this process. This is a second
	// barrier, which would have locked the supervisor out of the child before exec.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	status := &wire.Status{}
	failure, notExecuted := errors.AsType[spawn.ExecError](err)
	if err == nil || notExecuted {
		if err = s.conn.Send(&wire.Started{Errno: failure.Errno}); err == nil {
			status.Wait, err = r.wait()
		}
	}
	if err == nil && status.Wait.Exited() {
		awaitStragglers()
	}
	status.Leftovers = sys.EndDescendants(func(sys.Process) bool { return false })
	if overseer != nil {
		overseer.Flush()
	}
	return status, err
}

func (s *stage) inherited() []int {
	var fds []int
	for _, file := range s.Files {
		fds = append(fds, file.Source)
	}
	return fds
}

// wait reaps orphans and reports the command's stops until it ends.
func (r *running) wait() (unix.WaitStatus, error) {
	for {
		// Look first and reap under the lock: see running.mu.
		var info unix.Siginfo
		err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WALL, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, sys.Wrap("waiting for the command", err)
		}
		var status unix.WaitStatus
		r.mu.Lock()
		pid, _ := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WNOHANG|unix.WALL, nil)
		ended := pid == r.pid && !status.Stopped()
		r.ended = ended
		r.mu.Unlock()
		if ended {
			return status, nil
		}
		if pid == r.pid {
			_ = r.conn.Send(&wire.Status{Wait: status}) // obey sees a dead sbx
		}
	}
}

// awaitStragglers gives what the command left behind a moment to finish by
// itself. The tee of "exec > >(tee log)" is still writing when its shell ends.
func awaitStragglers() {
	for deadline := time.Now().Add(100 * time.Millisecond); time.Now().Before(deadline); {
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		if pid <= 0 {
			time.Sleep(time.Millisecond)
		}
	}
}

// obey serves sbx's requests on a goroutine of its own. When sbx is gone it
// kills the command, which makes run end the rest.
func (r *running) obey() {
	for {
		message, _, err := r.conn.Receive()
		if err != nil {
			close(r.answers)
			r.signal(&wire.Signal{Number: unix.SIGKILL})
			return
		}
		switch request := message.(type) {
		case *wire.Signal:
			r.signal(request)
		case *wire.Foreground:
			_ = unix.IoctlSetPointerInt(r.terminal, unix.TIOCSPGRP, r.group()) // it may have just ended
		case *wire.OpenSocket:
			openSocket(r.conn, request.Family)
		case *wire.Answer:
			r.answers <- request.Yes
		}
	}
}

// group is the command's process group, which it may have changed, provided
// that a process of the sandbox leads it.
func (r *running) group() int {
	if group, err := unix.Getpgid(r.pid); err == nil && group != r.pid && sys.IsDescendant(group) {
		return group
	}
	return r.pid
}

func (r *running) signal(request *wire.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Errors mean that the target has just ended, which wait will report.
	switch {
	case r.ended:
	case request.Everyone:
		r.signalEveryone(request.Number)
	case request.Group && unix.Kill(-r.group(), request.Number) == nil:
	default:
		_ = unix.Kill(r.pid, request.Number)
	}
}

// signalEveryone does not continue a job that a shell in the sandbox had stopped
// before everyone was: that shell will hand it the terminal first.
func (r *running) signalEveryone(sig unix.Signal) {
	processes, spared := sys.Descendants(unix.Getpid()), r.stoppedBefore
	if r.stoppedBefore = nil; sig == unix.SIGSTOP {
		r.stoppedBefore = map[int]bool{}
		for _, process := range processes {
			r.stoppedBefore[process.PID] = process.Stopped && process.Group != r.group()
		}
	}
	if sig != unix.SIGCONT && unix.Getpid() == 1 {
		_ = unix.Kill(-1, sig) // the PID namespace, at one stroke
		return
	}
	for _, process := range processes {
		if sig != unix.SIGCONT || !spared[process.PID] {
			_ = sys.Signal(process, sig)
		}
	}
}

// Ask implements supervisor.Parent.
func (r *running) Ask(question *wire.Question) bool {
	r.asking.Lock()
	defer r.asking.Unlock()
	return r.conn.Send(question) == nil && <-r.answers
}

// Report implements supervisor.Parent.
func (r *running) Report(denied *wire.Denied) { _ = r.conn.Send(denied) }
