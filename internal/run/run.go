// Package run is one run's life cycle: it gets the command approved, opens a
// sandbox and a proxy for it, stands in for it towards the caller while it
// runs, and accounts for what happened.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run/execvp"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// The statuses of sbx's own, which are those of timeout(1) and env(1).
const (
	StatusTimedOut      = 124
	StatusRefused       = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// Request is a command and the policy to run it under. The command gets sbx's
// standard streams and working directory.
type Request struct {
	Policy *effective.Policy
	Args   []string
	// Line is the shell line that Args runs, if any. Command rules judge it and
	// the audit log shows it in place of Args.
	Line string
	// Dir replaces the working directory.
	Dir string
	// Env is added to the environment after it has been filtered.
	Env []string
	// KeepFDs are inherited under the same numbers.
	KeepFDs []int
	// Explain observes every file denial.
	Explain bool
	Caller  approval.Caller

	// Approved skips the command rules, which the caller has applied.
	Approved bool
	// Internal marks a run of sbx's own. It has no approval, audit record or
	// checkpoint, and leaves sbx's signals and terminal alone.
	Internal bool
	// Exiting promises that sbx ends right after the run, which then saves the
	// time that restoring its signal handlers takes.
	Exiting bool
	// ChosenWorkspace says that the user named the workspace, which inside
	// another sandbox makes it a restriction.
	ChosenWorkspace bool

	// AdjustProxy, if set, edits the proxy's configuration before it starts.
	AdjustProxy func(*netproxy.Config)

	// Say receives each notice when it arises, not yet escaped. It may be nil.
	Say func(line string)
	// Warn likewise receives each warning, which must reach a person.
	Warn func(line string)
}

// ShellArgs returns the arguments that run a shell line: with bash, which is
// what agents and most people write, and with sh where the system has none.
// $SHELL may be sbx itself, and PATH may lead into the workspace.
func ShellArgs(line string) []string {
	for _, bash := range []string{"/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"} {
		if unix.Access(bash, unix.X_OK) == nil {
			return []string{bash, "-c", "--", line}
		}
	}
	return []string{"/bin/sh", "-c", "--", line}
}

// Exec runs a command to its end. An error means that sbx refused or failed; a
// command that fails or cannot be executed is a Result.
func Exec(request Request) (Result, error) {
	if len(request.Args) == 0 {
		return Result{}, errors.New("no command to run")
	}
	r := &run{Request: request, profile: request.Policy.Profile, nested: Inside(), signals: &signals{}}
	if err := r.admit(); err != nil {
		return r.result, err
	}
	defer func() { r.signals.release(r.Exiting) }()
	started := time.Now()
	err := r.withCheckpoint(r.confined)
	r.result.Duration = time.Since(started)
	r.account(err)
	return r.result, err
}

// run is the state of one call of Exec.
type run struct {
	Request
	profile *profile.Profile
	nested  bool
	signals *signals

	started  bool
	withheld []string
	// provided names the variables that an outer run set for its sandbox.
	provided []string
	denials  denial.Collector
	result   Result

	mu sync.Mutex // guards result.Notices, which the proxy adds to
}

// maxNotices bounds what a command can make the proxy say.
const maxNotices = 50

func (r *run) say(lines ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range lines {
		if len(r.result.Notices) < maxNotices && !slices.Contains(r.result.Notices, line) {
			r.result.Notices = append(r.result.Notices, line)
			if r.Say != nil {
				r.Say(line)
			}
		}
	}
}

func (r *run) warn(warnings []effective.Warning) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, warning := range warnings {
		line := "warning: " + warning.Text
		r.result.Warnings, r.result.Notices = append(r.result.Warnings, warning), append(r.result.Notices, line)
		if r.Warn != nil {
			r.Warn(line)
		}
	}
}

func (r *run) line() string { return cmp.Or(r.Line, text.ShellJoin(r.Args)) }

// admit does what comes before anything is set up. It may ask a person.
func (r *run) admit() (err error) {
	if r.Dir == "" {
		if r.Dir, err = unix.Getwd(); err != nil {
			return fmt.Errorf("cannot find the working directory: %w", err)
		}
	}
	if r.nested {
		if err := r.checkAgainstOuter(); err != nil {
			return err
		}
	} else {
		r.say(r.profile.Notices...)
		r.warnOfHostAccess()
	}
	if r.Approved || r.Internal {
		return nil
	}
	return approval.Check(approval.Request{Profile: r.profile, Line: r.Line, Args: r.Args, Caller: r.Caller})
}

func (r *run) warnOfHostAccess() {
	for _, socket := range r.profile.Network.AllowSockets {
		if service := denial.HostAccess(socket); service != "" {
			r.say(fmt.Sprintf("warning: allowing %s equals full host access: %s runs commands outside the sandbox", socket, service))
		}
	}
}

// confined sets the sandbox up around the command, and takes it down.
func (r *run) confined() error {
	if r.nested {
		r.catchSignals()
		return r.underOuter()
	}
	check, err := r.Policy.BeginRun()
	if err != nil {
		return err
	}
	defer func() { r.warn(check.Finish()) }()
	options := sandbox.Options{
		KeepFDs: r.KeepFDs, Explain: r.Explain, OnDenial: r.denials.Add,
		Rewrite: r.Policy.Rewrite, Rewritable: r.Policy.Rewritable(),
	}
	if session := r.Caller.SessionID(); session != "" && !r.Internal {
		temp, err := openSessionTemp(sessionsRoot(), session)
		if err != nil {
			return err
		}
		defer temp.close()
		options.SharedTemp = temp.path
	}
	box, err := openSandbox(r.profile, options)
	if err != nil {
		return err
	}
	r.catchSignals()
	r.result.Sandbox = box.Description()
	bounds, err := limits.Prepare(r.profile.Limits, r.enclosed())
	if err != nil {
		box.Close()
		return err
	}
	r.result.Limits = bounds.Limits
	env, asOuter := r.environment(box)
	proxy := r.startProxy(box, asOuter)

	err = r.supervise(box, sandbox.Command{Env: env, Rlimits: bounds.Rlimits, CgroupProcs: bounds.CgroupProcs()})

	proxy.Close() // first, since it delivers what the command sent last
	r.say(box.Close()...)
	r.say(bounds.Release()...)
	r.say(r.Policy.AfterRun(r.Args, r.started && r.result.ExitCode != 0 && r.result.Signal == 0)...)
	return err
}

// catchSignals comes as late as it can. Until then a signal ends sbx, and with it
// a sandbox that has started nothing.
func (r *run) catchSignals() {
	if !r.Internal {
		r.signals = catchSignals()
	}
}

func (r *run) enclosed() bool {
	return slices.Contains(r.result.Sandbox.Mechanisms, sandbox.MechanismEnclosure)
}

// environment returns the command's, and what answers an sbx that it starts.
func (r *run) environment(box sandbox.Sandbox) ([]string, *outer) {
	var proxyAddress string
	if proxy := box.Proxy(); proxy != nil {
		proxyAddress = proxy.Addr().String()
	}
	env, withheld := r.Policy.Environment(proxyAddress, box.TempDir())
	env = override(env, r.Env)
	asOuter := &outer{profile: r.profile, tempDir: box.TempDir(), gaps: r.result.Sandbox.Gaps}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		replaced := slices.Index(withheld, name)
		if replaced >= 0 {
			withheld = slices.Delete(withheld, replaced, replaced+1)
		}
		if (replaced >= 0 || os.Getenv(name) != value) && !r.profile.Env.Sets(name) {
			asOuter.provided = append(asOuter.provided, name)
		}
	}
	r.withheld = withheld
	if proxyAddress == "" {
		env = override(env, []string{asOuter.variable()})
	}
	return env, asOuter
}

func (r *run) startProxy(box sandbox.Sandbox, asOuter *outer) *netproxy.Proxy {
	config := netproxy.Config{
		Profile: r.profile, Environ: os.Environ(),
		OnDenial:  func(d netproxy.Denial) { r.denials.AddRefusal(d.Target, d.Rule, d.Fix) },
		OnFailure: func(err error) { r.say(err.Error()) },
		LocalHost: outerHost, LocalHandler: asOuter,
	}
	if r.AdjustProxy != nil {
		r.AdjustProxy(&config)
	}
	proxy := netproxy.New(config)
	if listener := box.Proxy(); listener != nil {
		proxy.Serve(listener)
	}
	for _, service := range box.Services() {
		proxy.Relay(service.Listener, service.Service)
	}
	return proxy
}

// supervise runs the command in box and records how it ended.
func (r *run) supervise(box sandbox.Sandbox, command sandbox.Command) error {
	term := &terminal{fd: -1}
	if !r.Internal {
		term = newTerminal()
	}
	defer term.close()
	command.Args, command.Dir, command.Foreground = r.Args, r.Dir, term.eager

	process, err := box.Start(command)
	if term.eager {
		term.noteLent() // a program that could not be executed has taken it too
	}
	defer func() { r.result.heldTerminal = term.reclaim() }()
	if failure, ok := errors.AsType[*sandbox.ExecError](err); ok {
		r.notExecuted(failure, execvp.SearchPath(command.Env))
		return nil
	}
	if err != nil {
		return err
	}
	r.started = true

	j := &job{process: process, signals: r.signals, terminal: term, timeout: r.profile.Limits.Timeout, enclosed: r.enclosed()}
	end := j.wait()
	if end.Err != nil {
		return end.Err
	}
	r.ended(end, j.timedOut)
	return nil
}

func (r *run) notExecuted(failure *sandbox.ExecError, searchPath string) {
	r.result.ExitCode, r.result.Failure = StatusNotExecutable, failure.Error()
	if failure.Errno == syscall.ENOENT {
		r.result.ExitCode, r.result.Failure = StatusNotFound, r.Args[0]+": command not found"
	}
	if !r.nested {
		r.denials.AddHiddenProgram(r.profile, r.Args[0], searchPath, r.Dir)
	}
}

func (r *run) ended(end sandbox.Event, timedOut bool) {
	r.result.Leftovers = end.Leftovers
	switch {
	case timedOut:
		r.result.ExitCode, r.result.TimedOut = StatusTimedOut, true
		r.result.Failure = fmt.Sprintf("timed out after %v", r.profile.Limits.Timeout)
	case end.Status.Signaled():
		r.result.Signal = end.Status.Signal()
		r.result.ExitCode = 128 + int(r.result.Signal)
	default:
		r.result.ExitCode = end.Status.ExitStatus()
	}
}
