package landlock

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/stage"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// session is sbx's side of one sandbox. It implements sandbox.Sandbox and sandbox.Process.
type session struct {
	profile  *profile.Profile
	options  sandbox.Options
	files    map[int]int
	features host.Features

	stage    *stage.Stage
	planned  *planner.Result
	rulesets *ruleset.Pair
	network
	masks

	// started and sockets carry the stage's answers to Start and OpenSocket.
	started, sockets chan reply
	events           chan sandbox.Event
	// over is closed when the stage has said its last word; breakdown is set
	// before that, if the word was not the command's status.
	over      chan struct{}
	breakdown error
	// chores are the goroutines that end with the stage.
	chores sync.WaitGroup

	mu      sync.Mutex
	notices []string
}

type reply struct {
	errno unix.Errno
	fds   []int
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

// send fails with the stage's own reason if it has given up.
func (s *session) send(message wire.Message, fds ...int) error {
	err := s.stage.Conn.Send(message, fds...)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		<-s.over
		return s.breakdown // nil if the command has simply ended
	}
	return err
}

func (s *session) await(replies chan reply) (reply, error) {
	select {
	case r := <-replies:
		return r, nil
	case <-s.over:
	}
	select {
	case r := <-replies:
		return r, nil
	default:
		return reply{}, cmp.Or(s.breakdown, net.ErrClosed)
	}
}

func (s *session) Start(c sandbox.Command) (sandbox.Process, error) {
	limit := stage.FileLimit()
	command := plan.Command{
		Args: c.Args, Env: c.Env, Dir: c.Dir, Foreground: c.Foreground,
		Rlimits:        []plan.Rlimit{{Resource: unix.RLIMIT_NOFILE, Soft: limit.Cur, Hard: limit.Max}},
		IgnoredSignals: stage.IgnoredSignals(), HasCgroup: c.CgroupProcs != nil,
	}
	for _, limit := range c.Rlimits {
		command.Rlimits = append(command.Rlimits, plan.Rlimit{Resource: limit.Resource, Soft: limit.Max, Hard: limit.Max})
	}
	var fds []int
	if command.HasCgroup {
		fds = append(fds, int(c.CgroupProcs.Fd()))
	}
	for number, fd := range s.files {
		command.KeepFDs, fds = append(command.KeepFDs, number), append(fds, fd)
	}
	if err := s.send(&wire.Start{Command: command}, fds...); err != nil {
		return nil, err
	}
	started, err := s.await(s.started)
	if err != nil {
		return nil, err
	}
	if started.errno != 0 {
		return nil, &sandbox.ExecError{Program: c.Args[0], Errno: started.errno}
	}
	s.chores.Go(s.watch)
	s.startPublishing()
	return s, nil
}

func (s *session) Signal(sig syscall.Signal, scope sandbox.Scope) error {
	if sig == unix.SIGCONT {
		s.renewAll() // sbx may have been stopped too, and then renewed nothing
	}
	return s.send(&wire.Signal{Number: sig, Group: scope == sandbox.Group, Everyone: scope == sandbox.Everyone})
}

func (s *session) Foreground() error { return s.send(&wire.Foreground{}) }

// listen starts the goroutine that reads the stage's messages.
func (s *session) listen() {
	s.started, s.sockets = make(chan reply, 1), make(chan reply, 1)
	s.events, s.over = make(chan sandbox.Event, 64), make(chan struct{})
	go func() {
		end := s.serve()
		if s.breakdown = end.Err; end.Err != nil {
			s.endOrphans()
		}
		close(s.over)
		s.events <- end
		close(s.events)
	}()
}

// serve handles the stage's messages until its last.
func (s *session) serve() sandbox.Event {
	for {
		message, fds, err := s.stage.Conn.Receive()
		switch m := message.(type) {
		case *wire.Masks:
			s.setMasks(fds)
		case *wire.Started:
			s.started <- reply{errno: m.Errno}
		case *wire.Socket:
			s.sockets <- reply{m.Errno, fds}
		case *wire.Denied:
			s.denied(m)
		case *wire.Question:
			_ = s.stage.Conn.Send(&wire.Answer{Yes: s.answer(m)}) // a dead stage shows at the next receive
		case *wire.Status:
			event := sandbox.Event{Status: syscall.WaitStatus(m.Wait), Leftovers: m.Leftovers}
			if !m.Wait.Stopped() {
				return event
			}
			if len(s.events) < cap(s.events)-1 { // the end must always fit
				s.events <- event
			}
		case *wire.Failed:
			return sandbox.Event{Err: errors.New("setting up the sandbox: " + m.Reason)}
		default:
			return sandbox.Event{Err: fmt.Errorf("the sandbox's second process was killed, and the command with it (%w)", err)}
		}
	}
}

func (s *session) answer(q *wire.Question) bool {
	switch q.Topic {
	case wire.Expect, wire.Retract:
		s.expected.set(fromEndpoint(q.Address), q.Topic == wire.Expect)
	case wire.Listening:
		return s.advertise(fromEndpoint(q.Address))
	case wire.NotListening:
		s.withdraw(fromEndpoint(q.Address))
	case wire.Published:
		return s.isPublished(fromEndpoint(q.Address))
	case wire.Touched:
		s.options.OnWatchedName(q.Path)
	case wire.Notice:
		s.notify(q.Content)
	case wire.Renew:
		s.renewAll()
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
	if m.Address != (plan.Endpoint{}) {
		if !s.wouldHaveConnected(fromEndpoint(m.Address)) {
			return
		}
		denial.Target = fromEndpoint(m.Address).String()
	}
	if s.options.OnDenial != nil {
		s.options.OnDenial(denial)
	}
}

// endOrphans ends what a killed stage leaves behind where no PID namespace does.
// sbx may have other children; those of the sandbox have one more filter than it.
func (s *session) endOrphans() {
	if s.features.Enclosure() {
		return
	}
	s.stage.Reap()
	filters := func(path string) uint64 {
		status, _ := sys.ReadFile(path) // a process that is gone has none
		count, _ := sys.Field(status, "Seccomp_filters", 10)
		return count
	}
	own := filters("/proc/thread-self/status")
	sys.EndDescendants(func(child sys.Process) bool { return filters(sys.ProcPath(child.PID, "status")) <= own })
}

func (s *session) Close() []string {
	s.stopStage()
	s.closeNetwork()
	s.setMasks(nil)
	defer s.dropPlan()
	if s.planned == nil {
		return nil
	}
	if temp := s.planned.Plan.OwnTemp; temp != "" {
		if err := sys.RemoveAll(unix.AT_FDCWD, temp); err != nil {
			s.notify(fmt.Sprintf("could not remove the temp directory %s: %v", temp, err))
		}
	}
	notices := slices.Concat(s.planned.Notices, s.notices)
	for _, path := range s.planned.Unguarded {
		if _, err := os.Lstat(path); err == nil {
			notices = append(notices, "warning: "+path+" appeared during this run, and this host cannot protect absent files; review it before anything runs it")
		}
	}
	return notices
}

func (s *session) stopStage() {
	switch {
	case s.stage == nil:
	case s.over == nil:
		s.stage.Abandon()
	default:
		_ = unix.Shutdown(s.stage.Conn.FD, unix.SHUT_WR) // tells a stage that still runs to end everything
		<-s.over
		s.chores.Wait()
		if orphansAreReaped() {
			s.stage.Abandon() // nobody need wait while the kernel takes it apart
			return
		}
		sys.Close(s.stage.Conn.FD)
		s.stage.Reap()
	}
}

// orphansAreReaped reports whether PID 1 is an init, such as systemd or tini. A
// container's may be a program that leaves every orphan as a zombie.
func orphansAreReaped() bool {
	const initialPIDNamespace = "pid:[4026531836]"
	if namespace, _ := sys.Readlink(unix.AT_FDCWD, "/proc/self/ns/pid"); namespace == initialPIDNamespace {
		return true
	}
	name, _ := sys.ReadFile("/proc/1/comm")
	name, _, _ = strings.Cut(strings.TrimSpace(name), "(") // WSL2 adds the distribution
	return slices.Contains([]string{"systemd", "init", "tini", "docker-init", "dumb-init", "catatonit"}, name)
}
