// Package execute runs a command as "sbx exec" does, for the CLI and the Go API
// alike. Around the confined run of package run it puts the command rules, the
// checkpoint, the explanation of denials and the audit record. None of that is
// needed to keep a command inside its sandbox.
package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/report/transcript"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// Request is a run, and who asks for it.
type Request struct {
	run.Request
	// Line is the shell line that Args runs, if any. Command rules judge it and
	// the audit log shows it in place of Args.
	Line   string
	Caller approval.Caller
	// CallerPID, if set, is the sbx that handed the run to this process.
	CallerPID int
	// Approved skips the command rules, which the caller has applied.
	Approved bool
	// Ask, if set, stands in for the question on the terminal.
	Ask func(reason string) bool
	// Exiting promises that the program ends right after the run.
	Exiting bool
	// Unattended says that nobody watches the run, so a variable that it lacked is
	// worth a line even if it succeeds.
	Unattended bool
	// Watch says which streams to read for the cause of a failure.
	Watch transcript.Streams

	// Notices are what the caller has to say about this run, before it starts.
	Notices []string
	// Say receives each notice when it arises, and Warn each warning, which must
	// reach a person. The lines are not yet escaped. Either may be nil.
	Say, Warn func(line string)
	// OnStart, if set, is called once the command runs.
	OnStart func()
	// OnStop, if set, is called whenever it stops.
	OnStop func(syscall.Signal)
	// InSession, if set, lets the command leave processes running there.
	InSession *Session
	// Agent, if set, says that the command is a whole agent.
	Agent *Agent
}

// Run runs a command to its end. An error means that sbx refused or failed, and
// the Result then says so too. A command that fails or cannot be executed is no error.
func Run(ctx context.Context, request Request) (Result, error) {
	if request.Session = request.Caller.SessionID(); request.Caller.Agent != "" {
		request.Session = run.AgentSession(request.Session, request.Policy.Profile.Workspace)
	}
	if request.InSession != nil {
		request.Shared = &request.InSession.Shared
	}
	request.Searches = namesASearcher(append([]string{request.Line}, request.Args...))
	e := &execution{Request: request, profile: request.Policy.Profile}
	if err := e.admit(); err != nil {
		e.result.refuse(err)
		return e.result, err
	}
	defer e.run.ReleaseSignals(e.Exiting)
	e.started = time.Now()
	err := e.withCheckpoint(func() error { return e.exec(ctx) })
	e.result.Duration = time.Since(e.started)
	e.result.refuse(err)
	e.explain()
	e.Agent.tidy(&e.result)
	if !e.run.Nested { // the log is out of a sandbox's reach
		e.log()
	}
	if e.InSession != nil {
		e.InSession.finish(e)
	}
	if e.background == nil {
		e.dropPending()
	}
	return e.result, err
}

// execution is the state of one call of Run.
type execution struct {
	Request
	profile *profile.Profile
	run     *run.Run
	denials denial.Collector
	printed transcript.Text
	result  Result
	started time.Time

	// background is what the command left running in a session, and later collects its denials.
	background *run.Background
	later      atomic.Pointer[denial.Collector]

	mu       sync.Mutex // guards returned, live, and result.Notices, which the proxy adds to
	returned bool
	live     live

	observing sync.Mutex // guards observed
	observed  *denial.Collector
}

// admit does what comes before anything is set up. It may ask a person.
func (e *execution) admit() (err error) {
	if e.run, err = run.Prepare(e.Request.Request); err != nil {
		return err
	}
	if e.run.Nested {
		if err := e.checkRules(onlyBlocking(e.profile, e.run.OuterBlocks)); err != nil {
			return err
		}
	} else {
		e.say(e.profile.Notices...)
		e.warnOfHostAccess()
		e.warnOfObserving()
	}
	e.say(e.Notices...)
	if err := e.Agent.attach(e); err != nil {
		return err
	}
	if e.Approved {
		return nil
	}
	return e.checkRules(e.profile)
}

func (e *execution) checkRules(p *profile.Profile) error {
	return approval.Check(approval.Request{Profile: p, Line: e.Line, Args: e.Args, Caller: e.Caller, Ask: e.Ask, Author: e.author()})
}

// onlyBlocking returns a copy of p whose command rules are an outer run's blocks.
func onlyBlocking(p *profile.Profile, patterns []string) *profile.Profile {
	blocks := *p
	blocks.Commands = profile.Commands{Default: profile.Allow, Mode: profile.ModeAllowAll}
	for _, pattern := range patterns {
		blocks.Commands.Rules = append(blocks.Commands.Rules, profile.CommandRule{Pattern: pattern, Action: profile.Block, Origin: "the outer policy"})
	}
	return &blocks
}

func (e *execution) warnOfHostAccess() {
	for _, socket := range e.profile.Network.AllowSockets {
		if service := denial.HostAccess(socket); service != "" {
			e.say(fmt.Sprintf("warning: allowing %s equals full host access: %s runs commands outside the sandbox", socket, service))
		}
	}
}

func (e *execution) exec(ctx context.Context) (err error) {
	finishWatch := e.watchOutput(ctx)
	e.beginLive()
	e.result.Outcome, err = e.run.Exec(ctx, run.Observer{
		Started: e.OnStart,
		Stopped: e.OnStop,
		Denied:  func(d sandbox.Denial) { d = e.Agent.denied(d); e.collector().Add(d); e.noticeDenial(d.Incidental) },
		Refused: func(d netproxy.Denial) {
			d = e.Agent.refused(d)
			e.collector().AddRefusal(d)
			e.noticeDenial(d.Uncertain)
		},
		Observed: e.addObserved,
		Notice:   func(line string) { e.say(line) },
	})
	finishWatch()
	e.endLive()
	if e.background = e.result.Background; e.background != nil {
		e.later.Store(new(denial.Collector))
	}
	if !e.run.Nested && (e.result.Started || e.result.NotExecuted != nil) {
		e.say(e.Policy.AfterRun(e.Args, e.result.failedByItself())...)
	}
	for _, warning := range e.result.Warnings {
		e.warn("warning: " + warning.Text)
	}
	return err
}

func (e *execution) collector() *denial.Collector { return cmp.Or(e.later.Load(), &e.denials) }

func (e *execution) warn(line string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.result.Notices = append(e.result.Notices, line)
	if e.Warn != nil {
		e.Warn(line)
	}
}

// maxNotices bounds what a command can make the proxy say.
const maxNotices = 50

func (e *execution) say(lines ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, line := range lines {
		if e.returned {
			e.InSession.Tell(e.inBackground() + line)
		} else if len(e.result.Notices) < maxNotices && !slices.Contains(e.result.Notices, line) {
			e.result.Notices = append(e.result.Notices, line)
			e.print(line)
		}
	}
}
