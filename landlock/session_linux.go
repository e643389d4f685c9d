package landlock

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/tempdir"
	"github.com/sbx-run/sbx/landlock/internal/helper"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// session is sbx's side of one sandbox. It implements sandbox.Sandbox and sandbox.Process.
type session struct {
	profile  *profile.Profile
	options  sandbox.Options
	files    helper.Files
	features host.Features
	group    *group // nil for a sandbox that is alone

	planned  *planner.Result
	rulesets *ruleset.Pair
	helper   *helper.Client
	// supervisor leads to the command's parent.
	supervisor *wire.Conn
	network
	queues queues

	// asking lets one question to the supervisor be open at a time, once it is running.
	asking  sync.Mutex
	answers chan bool
	running atomic.Bool

	started chan *wire.Started
	events  chan sandbox.Event
	// over is closed when no process of the sandbox is left. breakdown is set
	// before that, if the run did not end with the command's status.
	over      chan struct{}
	breakdown error
	// chores are the goroutines that end with the sandbox.
	chores sync.WaitGroup

	mu      sync.Mutex
	notices []string
}

func (s *session) Description() sandbox.Description    { return describe(s.features) }
func (s *session) TempDir() string                     { return s.planned.TempDir }
func (s *session) Proxy() net.Listener                 { return s.proxy }
func (s *session) Services() []sandbox.ServiceListener { return s.services }
func (s *session) Events() <-chan sandbox.Event        { return s.events }

func (s *session) notify(notice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.notices, notice) {
		s.notices = append(s.notices, notice)
	}
}

func (s *session) takeNotices() (notices []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices, s.notices = s.notices, nil
	return notices
}

// send fails with the reason why the sandbox broke down, if it has.
func (s *session) send(message wire.Message, fds ...int) error {
	err := s.supervisor.Send(message, fds...)
	if wire.IsClosed(err) {
		<-s.over
		return s.breakdown // nil if the command has simply ended
	}
	return err
}

func (s *session) Start(c sandbox.Command) (sandbox.Process, error) {
	if len(c.Args) == 0 {
		return nil, errors.New("no program to run")
	}
	p := &s.planned.Plan
	start := &wire.Start{
		Supervision: p.Supervision, OwnPIDNamespace: p.Namespaced && s.group == nil, MayLinger: s.group != nil, SharedStderr: s.options.Stdio[unix.Stderr] == nil,
		Launch: wire.Launch{
			Filter: p.Filter, Supervised: p.Supervised,
			Args: c.Args, Env: c.Env, Dir: c.Dir, Foreground: c.Foreground, Rlimits: c.Rlimits, Umask: c.Umask,
		},
	}
	fds := []int{s.rulesets.Command}
	if c.CgroupProcs != nil {
		fds = append(fds, int(c.CgroupProcs.Fd()))
	}
	if err := s.send(start, fds...); err != nil {
		return nil, err
	}
	started, ok := <-s.started
	if !ok {
		return nil, cmp.Or(s.breakdown, net.ErrClosed)
	}
	if started.Errno != 0 {
		return nil, &sandbox.ExecError{Program: c.Args[0], Errno: started.Errno}
	}
	s.running.Store(true)
	return s, nil
}

func (s *session) Signal(sig syscall.Signal, scope sandbox.Scope) error {
	return s.send(&wire.Signal{Number: sig, Scope: scope})
}

func (s *session) Foreground() error { return s.send(&wire.Foreground{}) }

// listen follows the run to its end. Either of the helper and the supervisor ends
// every other process if the other is killed, so this waits for both.
func (s *session) listen() {
	s.started, s.events, s.over = make(chan *wire.Started, 1), make(chan sandbox.Event, 64), make(chan struct{})
	s.answers = make(chan bool, 1)
	s.startPublishing(s.bridges)
	s.chores.Go(func() {
		_, _ = s.helper.Wait()
		s.supervisor.CloseWrite()
	})
	s.chores.Go(func() {
		end := s.serve()
		s.supervisor.Close()
		if done, err := s.helper.Wait(); err != nil {
			end = sandbox.Event{Err: err}
		} else if s.group != nil && s.group.commons.isOver() {
			end = sandbox.Event{Err: helper.ErrKilled}
		} else if done.Unprotected != "" {
			s.notify("ended the command: " + done.Unprotected)
			end = sandbox.Event{Status: syscall.WaitStatus(unix.SIGKILL)}
		}
		s.breakdown = end.Err
		close(s.over)
		close(s.started)
		s.events <- end
		close(s.events)
	})
}

// serve handles the supervisor's messages until its last.
func (s *session) serve() sandbox.Event {
	for {
		message, _, err := s.supervisor.Receive()
		switch m := message.(type) {
		case *wire.Started:
			s.started <- m
		case *wire.Denied:
			s.denied(m)
		case *wire.Question:
			if m.Topic == wire.OpenQueue || m.Topic == wire.UnlinkQueue {
				s.answerOnQueue(m)
				continue
			}
			if m.Topic == wire.FindResolver || m.Topic == wire.Resolve || m.Topic == wire.FindListener {
				_ = s.supervisor.Send(s.answerOnDirect(m)) // a dead supervisor shows at the next receive
				continue
			}
			answer := func() { _ = s.supervisor.Send(&wire.Answer{Yes: s.answer(m)}) } // a dead supervisor shows at the next receive
			if m.Topic == wire.Owned {
				go answer() // another supervisor may be waiting for this one's answer
			} else {
				answer()
			}
		case *wire.Answer:
			s.answers <- m.Yes
		case *wire.Status:
			event := sandbox.Event{Status: syscall.WaitStatus(m.Wait), Leftovers: m.Leftovers, Lingers: m.Lingers}
			if !m.Wait.Stopped() && !m.Lingers {
				return event
			}
			if m.Lingers || len(s.events) < cap(s.events)-2 { // the exit and the end must always fit
				s.events <- event
			}
		case *wire.Failed:
			return sandbox.Event{Err: errors.New("setting up the sandbox: " + m.Reason)}
		default:
			return sandbox.Event{Err: fmt.Errorf("%w (%w)", helper.ErrKilled, err)}
		}
	}
}

func (s *session) answer(q *wire.Question) bool {
	switch q.Topic {
	case wire.Expect, wire.Retract:
		s.expected.set(q.Address, q.Topic == wire.Expect)
	case wire.Listening:
		return s.advertise(q.Address)
	case wire.NotListening:
		s.withdraw(q.Address)
	case wire.Published:
		return s.isPublished(q.Address)
	case wire.Owned:
		return s.group != nil && s.group.othersOwn(s, q.Socket)
	case wire.Touched:
		s.options.OnWatchedName(q.Path)
	case wire.Notice:
		s.notify(q.Content)
	case wire.Renew:
		if s.helper.Renew() != nil {
			s.helper.Stop() // the call that waits must not go on unprotected
		}
	case wire.Rewrite:
		return s.options.Rewrite != nil && slices.Contains(s.options.Rewritable, q.Path) && s.options.Rewrite(q.Path, []byte(q.Content)) == nil
	}
	return true
}

func (s *session) denied(m *wire.Denied) {
	denial := sandbox.Denial{
		Kind: sandbox.Kind(m.Kind), Target: m.Target, Rule: m.Rule, Count: m.Count,
		Directory: m.Directory, Entry: m.Entry, Incidental: m.Incidental, Direct: m.Kind == string(sandbox.KindConnect),
	}
	if m.Address.IsValid() {
		if !s.wouldHaveConnected(m.Address) {
			return
		}
		denial.Target = m.Address.String()
	}
	if s.options.OnDenial != nil {
		s.options.OnDenial(denial)
	}
}

func (s *session) Close() []string {
	if s.supervisor != nil {
		s.supervisor.CloseWrite() // which ends a command that still runs
		s.chores.Wait()
	} else if s.helper != nil {
		s.helper.Stop()
	}
	s.closeNetwork()
	s.queues.close()
	if s.group != nil {
		s.group.leave(s)
	}
	if owner := s.owner(); owner != s {
		for _, notice := range owner.takeNotices() {
			s.notify(notice)
		}
	}
	if s.rulesets != nil {
		sys.Close(s.rulesets.Descriptors()...)
		s.rulesets = nil
	}
	if s.planned == nil {
		return nil
	}
	if temp := s.planned.Plan.OwnTemp; temp != "" {
		if err := tempdir.Remove(temp); err != nil {
			s.notify(fmt.Sprintf("could not remove the temp directory %s: %v", temp, err))
		}
	}
	return slices.Concat(s.planned.Notices, s.notices)
}
