package session

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/run/holder"
	"github.com/sbx-run/sbx/sandbox"
)

// Handler runs one call's request in the holder, and writes what sbx has to say
// about it to the request's standard error.
type Handler func(context.Context, *Call, execute.Request) (execute.Result, error)

// server is the state of a holder.
type server struct {
	listener *holder.Listener
	handle   Handler
	program  string
	session  execute.Session

	// ending is done, with the reason as its cause, once no further call is taken.
	ending context.Context
	stop   context.CancelCauseFunc
	// ended is closed once no process is left. warnings is set before that.
	ended    chan struct{}
	warnings []string
	// conversations are those to finish before the holder exits.
	conversations sync.WaitGroup

	mu     sync.Mutex
	status Status
	// agents are the living processes that have made calls. hadAgent says that there was one.
	agents    map[Process]bool
	hadAgent  bool
	idleLimit time.Duration
}

// Serve is a holder's main function. It returns when the session has ended.
func Serve(address string, handle Handler) error {
	listener, err := holder.Inherit(holder.Address(address))
	if err != nil {
		return err
	}
	now := time.Now()
	s := &server{
		listener: listener, handle: handle, program: thisProgram(), ended: make(chan struct{}), agents: map[Process]bool{},
		status:    Status{ID: idOf(holder.Address(address)), Holder: os.Getpid(), Started: now, LastCall: now},
		idleLimit: patience, // for a first call that never comes
	}
	s.ending, s.stop = context.WithCancelCause(context.Background())
	// Caught, a signal that the first caller ignored is not ignored by every later command.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT)
	go func() {
		<-signals
		s.end("the session's holder was told to end")
	}()
	s.conversations.Go(s.accept)
	go s.watchLifetime()
	go s.watchPolicy()

	<-s.ending.Done()
	listener.Close()
	s.warnings = s.session.End(context.Cause(s.ending).Error())
	close(s.ended)
	finished := make(chan struct{})
	go func() {
		s.conversations.Wait()
		s.session.End("") // for a call that returned meanwhile
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(time.Minute): // a call's output that nobody reads must not keep the holder
	}
	return nil
}

// end takes words that complete "ended the command, since".
func (s *server) end(reason string) { s.stop(errors.New(reason)) }

func (s *server) accept() {
	for {
		switch conn, err := s.listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // descriptors have run out, and will come back
			time.Sleep(50 * time.Millisecond)
		default:
			s.conversations.Go(func() { s.converse(conn) })
		}
	}
}

func (s *server) converse(conn *holder.Conn) {
	defer conn.Close()
	sameUser, sameConfinement := conn.Peer()
	if !sameUser {
		return
	}
	conn.SetDeadline(time.Now().Add(patience))
	r, files, err := holder.Receive[request](conn)
	defer holder.CloseAll(files)
	conn.SetDeadline(time.Time{})
	// A caller that has gone needs no reply.
	switch {
	case err != nil:
	case r.Verb == verbDescribe:
		_ = holder.Send(conn, reply{Status: s.describe()})
	case r.Verb == verbEnd:
		s.end(`"sbx sessions end" ended its session`)
		<-s.ended
		_ = holder.Send(conn, reply{Warnings: s.warnings})
	case r.Verb != verbCall || r.Call == nil || !sameConfinement || len(files) != 3+len(r.Call.KeepFDs):
	case r.Call.Program != s.program:
		s.end("sbx was upgraded")
		<-s.ended
	case s.admit(r.Call):
		defer s.dismiss()
		s.serveCall(conn, r.Call, files)
	}
}

func (s *server) describe() *Status {
	members := describeMembers(s.session.Shared.Processes())
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Processes = members
	return &status
}

// admit counts a call in, unless the session is ending.
func (s *server) admit(call *Call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending.Err() != nil {
		return false
	}
	s.status.Calls++
	s.status.Agent, s.status.Session, s.status.Workspace = call.Caller.Agent, call.Caller.Session, call.Workspace
	s.status.LastCall, s.idleLimit = time.Now(), call.IdleLimit
	if call.Agent.PID != 0 {
		s.agents[call.Agent], s.hadAgent = true, true
	}
	return true
}

func (s *server) dismiss() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Calls--
	s.status.LastCall = time.Now()
}

func (s *server) serveCall(conn *holder.Conn, call *Call, files []*os.File) {
	conn.SetDeadline(time.Now().Add(patience))
	_ = holder.Send(conn, reply{Accepted: true}) // a caller that has gone sends no start
	if r, _, err := holder.Receive[request](conn); err != nil || r.Verb != verbStart {
		return
	}
	conn.SetDeadline(time.Time{})
	connected, hangUp := context.WithCancel(context.Background())
	signals := make(chan syscall.Signal, 32)
	go func() {
		defer hangUp()
		listen(conn, signals)
	}()

	request := call.request(files)
	request.InSession, request.Signals = &s.session, signals
	request.OnStop = func(sig syscall.Signal) { _ = holder.Send(conn, reply{Stopped: sig}) }
	var result execute.Result
	var err error
	if request.Policy, err = call.loadPolicy(call.Dir, true); err == nil {
		result, err = s.handle(connected, call, request)
	}
	exit := Exit{Code: result.ExitCode, Signal: result.Signal}
	if err != nil {
		exit.Error = err.Error()
	}
	holder.CloseAll(files) // the agent waits for the end of its pipes
	_ = holder.Send(conn, reply{Exit: &exit})
	conn.SetDeadline(time.Now().Add(patience))
	<-connected.Done()
}

// listen serves a caller's further requests until it hangs up.
func listen(conn *holder.Conn, signals chan<- syscall.Signal) {
	for {
		r, files, err := holder.Receive[request](conn)
		if err != nil {
			return
		}
		for _, file := range files {
			go func() {
				_, _ = io.Copy(io.Discard, file) // until its last writer has gone
				_ = file.Close()
			}()
		}
		if r.Verb == verbSignal && len(signals) < cap(signals) {
			signals <- r.Signal
		}
	}
}

func (c *Call) request(files []*os.File) execute.Request {
	request := execute.Request{Line: c.Line, Caller: c.Caller, CallerPID: c.PID, Request: run.Request{
		Args: c.Args, Dir: c.Dir, Environ: append([]string{}, c.Environ...), Stdio: [3]*os.File(files),
		Explain: c.Explain, OwnTerminal: c.OwnTerminal, Umask: &sandbox.Umask{Bits: c.Umask}, Reload: c.reloadPolicy,
	}}
	for i, fd := range c.KeepFDs {
		for len(request.ExtraFiles) <= fd-3 {
			request.ExtraFiles = append(request.ExtraFiles, nil)
		}
		request.ExtraFiles[fd-3] = files[3+i]
	}
	return request
}

// loadPolicy reads every layer afresh, as the caller's own process would have.
func (c *Call) loadPolicy(dir string, forRun bool) (*effective.Policy, error) {
	return effective.Load(c.Flags, effective.Options{Dir: dir, Environ: append([]string{}, c.Environ...), Run: forRun, Rules: c.Rules})
}

func (c *Call) reloadPolicy() (*effective.Policy, error) {
	if !safefile.IsDir(c.Dir) { // the command may have removed it
		return c.loadPolicy(c.Workspace, false)
	}
	return c.loadPolicy(c.Dir, false)
}

// watchLifetime ends the session when nobody is left to use it.
func (s *server) watchLifetime() {
	for range time.Tick(250 * time.Millisecond) {
		s.mu.Lock()
		maps.DeleteFunc(s.agents, func(agent Process, _ bool) bool { return !agent.isAlive() })
		switch {
		case s.hadAgent && len(s.agents) == 0:
			s.end("the agent has exited")
		case s.status.Calls == 0 && time.Since(s.status.LastCall) > s.idleLimit:
			s.end("the session was idle")
		case !s.listener.Reachable():
			s.end("the session's socket was removed")
		}
		s.mu.Unlock()
	}
}

// watchPolicy looks for a tighter policy while anything runs.
func (s *server) watchPolicy() {
	const shareOfTime = 200
	for pause := time.Second; ; {
		time.Sleep(pause)
		s.mu.Lock()
		running := s.status.Calls > 0
		s.mu.Unlock()
		if !running && !s.session.HasBackground() {
			continue
		}
		began := time.Now()
		if notice := s.session.Shared.Recheck(); notice != "" {
			s.session.Tell(notice)
		}
		pause = min(max(time.Second, shareOfTime*time.Since(began)), 10*time.Second)
	}
}
