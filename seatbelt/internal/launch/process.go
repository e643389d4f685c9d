package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
)

var errWardenGone = errors.New("the sandbox's first process was killed; the command's process group was ended, " +
	"but processes that had left it may still run, confined")

// process is sbx's side of the warden.
type process struct {
	control *os.File
	// asking is held from a request to its reply.
	asking  sync.Mutex
	replies chan message
	events  chan sandbox.Event
	// group is the command's process group, from its start to its end.
	group atomic.Int64
	// gone is closed when the warden has been reaped, with this status.
	gone   chan struct{}
	status syscall.WaitStatus
}

// startWarden returns once the warden runs under the program.
func startWarden(host Host, program sbpl.Program, lifeline *os.File, inherited []int) (*process, error) {
	var links channels
	output, outputFD := links.add()
	control, theirControl := links.add()
	source, theirSource := links.addInput()
	fds := []uintptr{outputFD, outputFD, outputFD, controlFD: theirControl, profileFD: theirSource, lifelineFD: lifeline.Fd()}
	for _, fd := range inherited {
		fds = append(fds, uintptr(fd))
	}
	args := []string{host.SandboxExec, "-f", fmt.Sprintf("/dev/fd/%d", profileFD)}
	for _, param := range program.Params {
		args = append(args, "-D"+param)
	}
	pid, err := links.spawn(append(args, "--", host.Self, wardenArg), fds, 0)
	if err != nil {
		return nil, refusal(host.diagnose(err, ""))
	}
	p := &process{control: control, replies: make(chan message, 1), events: make(chan sandbox.Event, 16), gone: make(chan struct{})}
	go func() {
		p.status = reap(pid)
		close(p.gone)
	}()
	go p.receive()
	printed := readDiagnostics(output)

	// If this fails, sandbox-exec has died, and its output says why.
	_, _ = source.WriteString(program.Text)
	_ = source.Close()
	ready, alive := <-p.replies
	if alive && ready.Error == "" {
		return p, nil
	}
	p.dismiss()
	if alive {
		return nil, errors.New(ready.Error)
	}
	return nil, refusal(host.diagnose(describeStatus(p.status), <-printed))
}

// receive sorts the warden's messages until it is gone. It never waits for the
// reader of events, who may itself be waiting for a reply.
func (p *process) receive() {
	defer close(p.replies)
	decoder := json.NewDecoder(p.control)
	ended := false
	for {
		var m message
		if decoder.Decode(&m) != nil {
			break
		}
		switch {
		case !m.Event:
			p.group.CompareAndSwap(0, int64(m.PID))
			p.replies <- m
		case ended:
		case !isStop(m.Status):
			ended = true
			p.events <- sandbox.Event{Status: m.Status, Leftovers: m.Leftovers}
			close(p.events)
		case len(p.events) < cap(p.events)-1: // the last place is kept for the end
			p.events <- sandbox.Event{Status: m.Status}
		}
	}
	if ended {
		return
	}
	if group := int(p.group.Load()); group > 1 {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	p.events <- sandbox.Event{Err: errWardenGone}
	close(p.events)
}

func (p *process) ask(r request) (message, error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	if json.NewEncoder(p.control).Encode(r) != nil {
		return message{}, errWardenGone
	}
	reply, alive := <-p.replies
	switch {
	case !alive:
		return reply, errWardenGone
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func (p *process) tell(r request) error {
	_, err := p.ask(r)
	return err
}

func (p *process) start(command sandbox.Command, fds []int) error {
	if len(command.Args) == 0 {
		return errors.New("no command to run")
	}
	ignored := slices.DeleteFunc(slices.Clone(withstood[:]), func(s syscall.Signal) bool { return !signal.Ignored(s) })
	reply, err := p.ask(request{Verb: verbStart, Start: &startRequest{
		Args: convert[[]byte](command.Args), Env: convert[[]byte](command.Env), Dir: []byte(command.Dir),
		FDs: fds, Foreground: command.Foreground, Rlimits: command.Rlimits, Ignored: ignored,
	}})
	if reply.ExecErrno != 0 {
		return &sandbox.ExecError{Program: command.Args[0], Errno: reply.ExecErrno}
	}
	return err
}

func (p *process) Signal(s syscall.Signal, scope sandbox.Scope) error {
	return p.tell(request{Verb: verbSignal, Signal: s, Scope: scope})
}

func (p *process) Foreground() error { return p.tell(request{Verb: verbForeground}) }

func (p *process) Events() <-chan sandbox.Event { return p.events }

// end returns when nothing but the warden runs.
func (p *process) end() { _ = p.tell(request{Verb: verbEnd}) }

// dismiss lets the warden go, and waits until it has.
func (p *process) dismiss() {
	_ = syscall.Shutdown(int(p.control.Fd()), syscall.SHUT_WR)
	<-p.gone
	_ = p.control.Close()
}
