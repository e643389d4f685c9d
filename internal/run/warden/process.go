package warden

import (
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/sandbox"
)

// ErrGone says that the warden died before the command did.
var ErrGone = errors.New("the sandbox's first process was killed; the command's process group was ended, " +
	"but processes that had left it may still run, confined")

// Config says how to start a warden.
type Config struct {
	// Args start a program that calls Serve, or that executes one which does.
	Args []string
	// OwnFiles stay with the warden, from FirstOwnFD on.
	OwnFiles []*os.File
	// CommandFiles maps each of the command's descriptors to this process's.
	CommandFiles map[int]int
	// Detached puts the warden in a new session, which has no terminal.
	Detached bool
	// OwnTerminal is as in sandbox.Options. MayLinger is for a sandbox.SharedGroup.
	OwnTerminal, MayLinger bool
}

// SpawnError says that the program of Config.Args never became a warden.
type SpawnError struct {
	Err error
	// Output is the start of what it printed.
	Output string
}

func (e *SpawnError) Error() string { return "cannot start the helper process: " + e.Err.Error() }

// Process is sbx's side of a warden. It implements sandbox.Process.
type Process struct {
	control *os.File
	// files maps each of the command's descriptors to the warden's.
	files     map[int]int
	events    chan sandbox.Event
	mayLinger bool

	asking   sync.Mutex // held from a request to its reply
	requests *gob.Encoder
	replies  chan message

	dismissed sync.Once
	// gone is closed when the warden has been reaped, with this status.
	gone   chan struct{}
	status syscall.WaitStatus
}

// Spawn returns once the warden is ready. The caller must call Dismiss.
func Spawn(config Config) (*Process, error) {
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &Process{mayLinger: config.MayLinger, files: map[int]int{}, replies: make(chan message, 1), events: make(chan sandbox.Event, 16), gone: make(chan struct{})}
	err = p.fork(config, theirOutput)
	_ = theirOutput.Close()
	if err != nil {
		return nil, &SpawnError{Err: err}
	}
	printed := make(chan []byte, 1)
	go func() {
		start, _ := io.ReadAll(io.LimitReader(output, 4096))
		_, _ = io.Copy(io.Discard, output)
		printed <- start
	}()

	ready, alive := <-p.replies
	if alive && ready.Error == "" {
		return p, nil
	}
	p.Dismiss()
	if alive {
		return nil, errors.New(ready.Error)
	}
	return nil, &SpawnError{Err: describeStatus(p.status), Output: string(<-printed)}
}

// fork gives the warden an empty environment, and a process group of its own so
// that a terminal's signals miss it.
func (p *Process) fork(config Config, output *os.File) error {
	control, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	files := map[int]int{}
	for fd, file := range append([]*os.File{output, output, output, controlFD: theirs}, config.OwnFiles...) {
		files[fd] = int(file.Fd())
	}
	for _, number := range slices.Sorted(maps.Keys(config.CommandFiles)) {
		next := len(files)
		p.files[number], files[next] = next, config.CommandFiles[number]
	}
	attributes := &syscall.SysProcAttr{Setsid: config.Detached, Setpgid: !config.Detached}
	for number := syscall.Stderr; number >= 0 && config.OwnTerminal; number-- {
		if _, err := unix.IoctlGetWinsize(config.CommandFiles[number], unix.TIOCGWINSZ); err == nil {
			attributes.Setctty, attributes.Ctty = true, p.files[number]
		}
	}
	var pid int
	if err = closeStrays(files); err == nil {
		pid, err = syscall.ForkExec(config.Args[0], config.Args, &syscall.ProcAttr{
			Dir: "/", Files: fileTable(files), Sys: attributes,
		})
	}
	if err != nil {
		_ = control.Close()
		return err
	}
	p.control, p.requests = control, gob.NewEncoder(control)
	go func() {
		p.status = reap(pid)
		close(p.gone)
	}()
	go p.receive()
	return nil
}

// receive sorts the warden's messages until it is gone. It never waits for the
// reader of events, who may itself be waiting for a reply.
func (p *Process) receive() {
	defer close(p.replies)
	decoder := gob.NewDecoder(p.control)
	group, ended := 0, false
	for {
		var m message
		if decoder.Decode(&m) != nil {
			break
		}
		switch {
		case !m.Event:
			if group == 0 {
				group = m.PID
			}
			p.replies <- m
		case ended:
		case m.Lingers:
			group = -1 // the number may pass to another group while the rest runs
			p.events <- sandbox.Event{Status: m.Status, Lingers: true}
		case !isStop(m.Status):
			ended = true
			p.events <- sandbox.Event{Status: m.Status, Leftovers: m.Leftovers}
			close(p.events)
		case len(p.events) < cap(p.events)-2: // the last places are kept for the exit and the end
			p.events <- sandbox.Event{Status: m.Status}
		}
	}
	if ended {
		return
	}
	if group > 1 {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	p.events <- sandbox.Event{Err: ErrGone}
	close(p.events)
}

func (p *Process) ask(r request) (message, error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	if p.requests.Encode(r) != nil {
		return message{}, ErrGone
	}
	reply, alive := <-p.replies
	switch {
	case !alive:
		return reply, ErrGone
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func (p *Process) tell(r request) error {
	_, err := p.ask(r)
	return err
}

// Start runs the command, as sandbox.Sandbox.Start does.
func (p *Process) Start(command sandbox.Command) error {
	if len(command.Args) == 0 {
		return errors.New("no command to run")
	}
	ignored := slices.DeleteFunc(slices.Clone(withstood[:]), func(s syscall.Signal) bool { return !signal.Ignored(s) })
	reply, err := p.ask(request{Verb: verbStart, Start: &startRequest{
		Args: command.Args, Env: command.Env, Dir: command.Dir,
		Files: p.files, Foreground: command.Foreground, Rlimits: command.Rlimits, Ignored: ignored,
		Umask: command.Umask, MayLinger: p.mayLinger,
	}})
	if reply.ExecErrno != 0 {
		return &sandbox.ExecError{Program: command.Args[0], Errno: reply.ExecErrno}
	}
	return err
}

// Signal sends s to the processes in scope.
func (p *Process) Signal(s syscall.Signal, scope sandbox.Scope) error {
	return p.tell(request{Verb: verbSignal, Signal: s, Scope: scope})
}

// Foreground gives the command's process group the controlling terminal.
func (p *Process) Foreground() error { return p.tell(request{Verb: verbForeground}) }

// Events delivers each stop of the command, and then its end.
func (p *Process) Events() <-chan sandbox.Event { return p.events }

// TryStat has the warden stat path and ignore the outcome. Where the sandbox
// denies that, it leaves a mark in the system's log.
func (p *Process) TryStat(path string) error { return p.tell(request{Verb: verbStat, Path: path}) }

// TryOpen is like TryStat, but opens path.
func (p *Process) TryOpen(path string) error { return p.tell(request{Verb: verbOpen, Path: path}) }

// Members lists the command's living processes.
func (p *Process) Members() []int {
	reply, _ := p.ask(request{Verb: verbList}) // a warden that is gone has none
	return reply.Members
}

// End returns when nothing but the warden runs.
func (p *Process) End() { _ = p.tell(request{Verb: verbEnd}) }

// Dismiss lets the warden end what still runs and exit, and waits until it has.
func (p *Process) Dismiss() {
	p.dismissed.Do(func() {
		_ = syscall.Shutdown(int(p.control.Fd()), syscall.SHUT_WR)
		<-p.gone
		_ = p.control.Close()
	})
}
