// Package run is the life cycle of one confined command. It opens a sandbox and
// a proxy, builds the environment, applies the limits, waits for the command,
// takes everything down, and checks what the command left behind.
//
// It passes denials on as they happen and explains none of them. Approval,
// checkpoints, the audit log and reports are in package execute.
package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run/execvp"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/internal/secrets"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// Run is one command on its way through the life cycle.
type Run struct {
	Request
	// Nested says that this process is in a sandbox, under whose policy the
	// command will run.
	Nested bool
	// OuterBlocks are that policy's patterns for blocked commands. The caller
	// applies them, as it does the other command rules.
	OuterBlocks []string

	profile *profile.Profile
	// outerVariables names the variables that the outer run set for its sandbox.
	outerVariables []string
	broker         *secrets.Broker
	signals        *signals
	observer       Observer
	outcome        Outcome
	check          *effective.Check
	lastSteps      []func()
	generation     *generation // with Request.Shared
}

// Prepare checks a request, and sets nothing up yet.
func Prepare(request Request) (r *Run, err error) {
	if len(request.Args) == 0 {
		return nil, errors.New("no command to run")
	}
	if request.Dir == "" {
		if request.Dir, err = unix.Getwd(); err != nil {
			return nil, fmt.Errorf("cannot find the working directory: %w", err)
		}
	}
	if request.Environ == nil {
		request.Environ = os.Environ()
	}
	r = &Run{Request: request, Nested: Inside(), profile: request.Policy.Profile, signals: &signals{}}
	if r.Nested {
		err = r.checkAgainstOuter()
	} else if r.broker, err = r.Policy.OpenBroker(r.Environ, r.Session); err == nil {
		err = r.broker.CheckArgs(r.Args)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Exec runs the command to its end, or until ctx is done and all its processes
// have been killed. An error means that sbx refused or failed; a command that
// fails or cannot be executed is an Outcome.
func (r *Run) Exec(ctx context.Context, observer Observer) (Outcome, error) {
	r.observer = observer
	execute := r.confined
	if r.Nested {
		execute = r.underOuter
	}
	err := execute(ctx)
	return r.outcome, err
}

// ReleaseSignals gives back the signals that Exec caught under Request.StandIn.
// A program that is exiting keeps them, so that a late one cannot cut off its report.
func (r *Run) ReleaseSignals(exiting bool) { r.signals.release(exiting) }

// confined sets the sandbox up around the command. It takes it down again,
// unless the command leaves a Background.
func (r *Run) confined(ctx context.Context) error {
	r.check = r.Policy.BeginRun()
	r.say(r.check.Notices...)
	defer func() {
		if r.outcome.Background == nil {
			r.outcome.Warnings = r.takeDown()
		} else {
			r.outcome.Warnings = r.outcome.Background.Review()
		}
	}()

	options := r.sandboxOptions()
	options.MaskedTexts = r.Policy.MaskedTexts(r.broker)
	options.WatchNames, options.OnWatchedName = r.check.WatchNames(), r.check.Touched
	options.Rewrite, options.Rewritable, options.HiddenFiles = r.Policy.Rewrite, r.Policy.Rewritable(), r.Policy.HiddenFiles()
	if r.Session != "" {
		temp, err := openSessionTemp(sessionsRoot(), r.Session)
		if err != nil {
			return err
		}
		r.atEnd(temp.close)
		options.SharedTemp = temp.path
	}
	box, err := r.open(options)
	if err != nil {
		return err
	}
	r.catchSignals()
	r.outcome.Sandbox = box.Description()
	bounds, err := limits.Prepare(r.profile.Limits, r.hasNamespaces() && r.Shared == nil)
	if err != nil {
		box.Close()
		return err
	}
	r.atEnd(func() { r.say(bounds.Release()...) })
	r.atEnd(func() { r.say(box.Close()...) })
	r.outcome.Limits = bounds.Limits
	env, releaseFiles, err := r.environment(box)
	r.atEnd(releaseFiles)
	if err != nil {
		return err
	}
	env, asOuter := r.introduce(box, env)
	r.atEnd(r.startProxy(box, asOuter).Close) // before the sandbox, since it delivers what the command sent last

	err = r.supervise(ctx, box.Start, sandbox.Command{Env: env, Rlimits: bounds.Rlimits, CgroupProcs: bounds.CgroupProcs(), Umask: r.Umask})
	if r.Shared != nil {
		return r.Shared.explain(r.generation, err)
	}
	return err
}

func (r *Run) open(options sandbox.Options) (sandbox.Sandbox, error) {
	if r.Shared != nil {
		return r.Shared.open(r, options)
	}
	return openSandbox(r.profile, options)
}

// atEnd is like defer, for a sandbox that may outlive Exec.
func (r *Run) atEnd(step func()) { r.lastSteps = append(r.lastSteps, step) }

// takeDown ends whatever still runs, and reviews what the run has left behind.
func (r *Run) takeDown() []effective.Warning {
	for _, step := range slices.Backward(r.lastSteps) {
		step()
	}
	return r.check.Finish(r.protectsAbsent())
}

func (r *Run) protectsAbsent() bool {
	return !slices.ContainsFunc(r.outcome.Sandbox.Gaps, func(gap sandbox.Gap) bool { return gap.ID == sandbox.GapAbsentAutoRun })
}

func (r *Run) sandboxOptions() sandbox.Options {
	return sandbox.Options{
		Stdio: r.Stdio, ExtraFiles: r.ExtraFiles, KeepFDs: r.KeepFDs, Detached: r.Detached, OwnTerminal: r.OwnTerminal,
		Explain: r.Explain, Searches: r.Searches, OnDenial: func(d sandbox.Denial) { notify(r.observer.Denied, d) },
	}
}

func (r *Run) say(lines ...string) {
	for _, line := range lines {
		notify(r.observer.Notice, line)
	}
}

func notify[T any](listener func(T), event T) {
	if listener != nil {
		listener(event)
	}
}

// catchSignals comes as late as it can. Until then a signal ends sbx, and with it
// a sandbox that has started nothing.
func (r *Run) catchSignals() {
	if r.StandIn {
		r.signals = catchSignals()
	}
}

func (r *Run) hasNamespaces() bool {
	return slices.Contains(r.outcome.Sandbox.Mechanisms, sandbox.MechanismEnclosure)
}

// environment returns the command's variables. release removes the files that they name.
func (r *Run) environment(box sandbox.Sandbox) (env []string, release func(), err error) {
	var proxyAddress string
	if proxy := box.Proxy(); proxy != nil {
		proxyAddress = proxy.Addr().String()
	}
	env, r.outcome.Withheld = r.Policy.EnvironmentFrom(r.Environ, proxyAddress, box.TempDir())
	return r.Policy.Brokered(r.broker, override(env, r.Env))
}

// introduce returns what will answer the questions of any sbx that the command
// starts, and the variables with which that finds it.
func (r *Run) introduce(box sandbox.Sandbox, env []string) ([]string, *outer) {
	withheld := r.outcome.Withheld
	asOuter := &outer{profile: r.profile, tempDir: box.TempDir(), gaps: r.outcome.Sandbox.Gaps}
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		replaced := slices.Index(withheld, name)
		if replaced >= 0 {
			withheld = slices.Delete(withheld, replaced, replaced+1)
		}
		if (replaced >= 0 || !slices.Contains(r.Environ, entry)) && !r.profile.Env.Sets(name) {
			asOuter.provided = append(asOuter.provided, name)
		}
	}
	r.outcome.Withheld, r.outcome.Provided = withheld, asOuter.provided
	if box.Proxy() == nil {
		env = override(env, []string{asOuter.variable()})
	}
	return env, asOuter
}

// override returns env with the entries of changes in place of its own.
func override(env, changes []string) []string {
	for _, change := range changes {
		name, _, _ := strings.Cut(change, "=")
		env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), change)
	}
	return env
}

func (r *Run) proxyConfig() netproxy.Config {
	return netproxy.Config{
		Profile: r.profile, Broker: r.broker, Environ: os.Environ(),
		OnDenial:  func(d netproxy.Denial) { notify(r.observer.Refused, d) },
		OnFailure: func(err error) { r.say(err.Error()) },
	}
}

func (r *Run) startProxy(box sandbox.Sandbox, asOuter *outer) *liveProxy {
	config := r.proxyConfig()
	config.LocalHost, config.LocalHandler = outerHost, asOuter
	config.Own, _ = box.(sandbox.Servers)
	config.OnObserved = r.observer.Observed
	if r.AdjustProxy != nil {
		r.AdjustProxy(&config)
	}
	proxy := netproxy.New(config)
	asOuter.current = proxy.Profile
	if listener := box.Proxy(); listener != nil {
		proxy.Serve(listener)
		if steerable, ok := box.(sandbox.Steerable); ok {
			steerable.Steer(proxy)
		}
	}
	if dual, ok := box.(sandbox.DualStack); ok && dual.ProxyIPv6() != nil {
		proxy.Serve(dual.ProxyIPv6())
	}
	for _, service := range box.Services() {
		proxy.Relay(service.Listener, service.Service)
	}
	return r.followPolicy(proxy)
}

// supervise starts the command, waits for it, and records how it ended.
func (r *Run) supervise(ctx context.Context, start func(sandbox.Command) (sandbox.Process, error), command sandbox.Command) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	term := &terminal{fd: -1}
	if r.StandIn {
		term = newTerminal()
	}
	defer term.close()
	command.Args, command.Dir, command.Foreground = r.Args, r.Dir, term.eager || r.OwnTerminal

	process, err := start(command)
	if term.eager {
		term.noteLent() // a program that could not be executed has taken it too
	}
	defer func() { r.outcome.heldTerminal = term.reclaim() }()
	if failure, ok := errors.AsType[*sandbox.ExecError](err); ok {
		r.notExecuted(failure, execvp.SearchPath(command.Env))
		return nil
	}
	if err != nil {
		return err
	}
	r.outcome.Started = true
	if r.observer.Started != nil {
		r.observer.Started()
	}

	j := &job{
		process: process, signals: r.signals, sent: r.Signals, terminal: term,
		timeout: r.profile.Limits.Timeout, hasNamespaces: r.hasNamespaces(),
		inSession: r.Shared != nil, stopped: r.observer.Stopped,
	}
	end := j.wait(ctx)
	if end.Err != nil {
		return end.Err
	}
	r.ended(end, j.timedOut)
	if end.Lingers {
		r.outcome.Background = &Background{run: r, process: process, deadline: j.deadline}
	}
	return nil
}

func (r *Run) notExecuted(failure *sandbox.ExecError, searchPath string) {
	r.outcome.NotExecuted, r.outcome.SearchPath = failure, searchPath
	r.outcome.ExitCode, r.outcome.Failure = StatusNotExecutable, failure.Error()
	if failure.Errno == syscall.ENOENT {
		r.outcome.ExitCode, r.outcome.Failure = StatusNotFound, r.Args[0]+": command not found"
	}
}

func (r *Run) ended(end sandbox.Event, timedOut bool) {
	r.outcome.Leftovers = end.Leftovers
	switch {
	case timedOut:
		r.outcome.ExitCode, r.outcome.TimedOut = StatusTimedOut, true
		r.outcome.Failure = fmt.Sprintf("timed out after %v", r.profile.Limits.Timeout)
	case end.Status.Signaled():
		r.outcome.Signal = end.Status.Signal()
		r.outcome.ExitCode = 128 + int(r.outcome.Signal)
	default:
		r.outcome.ExitCode = end.Status.ExitStatus()
	}
}
