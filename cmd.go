package sbx

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/grants/effective"
	"github.com/sbx-run/sbx/internal/run"
)

// Cmd is a command to run in a sandbox of its own. It is used like an [exec.Cmd]
// and, like one, only once. When its first process ends, all the others are killed.
type Cmd struct {
	// Args holds the program and its arguments. The program is looked up inside
	// the sandbox, on the command's PATH.
	Args []string
	// Dir is the working directory. By default it is the directory from which the
	// policy was loaded if that lies in the workspace, and otherwise the workspace.
	Dir string
	// Env is the environment, by default this process's. The policy filters it, so
	// a variable that looks like a secret must also be named in Options.Env. The
	// sandbox adds its own variables, such as HTTP_PROXY. Env never changes the policy.
	Env []string

	// Stdin, Stdout, Stderr and ExtraFiles are as in [exec.Cmd].
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	ExtraFiles     []*os.File

	// Explain observes every file denial, at some cost in speed.
	Explain bool
	// Session names the commands that share a temp directory and approvals. The
	// default is $SBX_SESSION; with none, the command has a temp directory of its own.
	Session string
	// Approve is called by Start if a command rule asks about this command. It
	// should put the question to a person. If it is nil, the answer is no.
	Approve func(reason string) bool

	// Report says how the run went. It is set once Wait has returned, or once Start
	// has failed. It is nil only if sbx did not get as far as having a policy.
	Report *Report

	ctx    context.Context
	policy *Policy
	// line is the shell line that Args runs, if Policy.Shell made it.
	line    string
	streams streams

	used, started, waited bool
	signals               chan syscall.Signal
	// done is closed when the run is over. The fields below it are then set.
	done   chan struct{}
	report *Report
	err    error
}

// Command returns a command that runs a program under the policy. If ctx is done
// before the command is, all its processes are killed.
func (p *Policy) Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), ctx: ctx, policy: p}
}

// Shell is like [Policy.Command] for a shell line, which it runs as "sbx exec -c"
// does: with bash, or with sh where there is none.
func (p *Policy) Shell(ctx context.Context, line string) *Cmd {
	return &Cmd{Args: execute.ShellArgs(line), line: line, ctx: ctx, policy: p}
}

// Run starts the command and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Start applies the command rules, sets the sandbox up and starts the command. If
// it succeeds, Wait must be called. If the program cannot be executed, the error
// is an [*exec.Error].
func (c *Cmd) Start() error {
	if c.used {
		return errors.New("sbx: the command was already started")
	}
	c.used = true
	err := c.start()
	if err != nil {
		c.streams.abandon()
	}
	return err
}

func (c *Cmd) start() error {
	request, err := c.request()
	if err != nil {
		return err
	}
	if request.Stdio, err = c.streams.open(c.Stdin, c.Stdout, c.Stderr); err != nil {
		return err
	}
	running := make(chan struct{})
	c.done, c.signals = make(chan struct{}), make(chan syscall.Signal)
	request.OnStart, request.Signals = func() { close(running) }, c.signals
	go func() {
		defer close(c.done)
		result, err := execute.Run(c.ctx, request)
		c.report = newReport(result, request.Policy.Profile.Dirs.Home)
		c.err = cmp.Or(err, c.failure(result))
	}()
	select {
	case <-running:
	case <-c.done:
		if !c.report.result.Started {
			c.Report = c.report
			return c.err
		}
	}
	c.started = true
	c.streams.begin()
	return nil
}

func (c *Cmd) request() (request execute.Request, err error) {
	switch {
	case !initialized.Load():
		return request, ErrNotInitialized
	case c.policy == nil || c.ctx == nil:
		return request, errors.New("sbx: a command needs a policy and a context; make it with Policy.Command")
	case c.ctx.Err() != nil:
		return request, c.ctx.Err()
	case slices.ContainsFunc(slices.Concat(c.Args, c.Env), func(s string) bool { return strings.Contains(s, "\x00") }):
		return request, errors.New("sbx: an argument or a variable contains a NUL byte")
	}
	dir := cmp.Or(c.Dir, c.policy.dir)
	if !filepath.IsAbs(dir) {
		if dir, err = filepath.Abs(dir); err != nil {
			return request, err
		}
	}
	policy, err := c.policy.resolve(dir, func() (*effective.Policy, error) { return run.LoadPolicy(c.policy.flags, dir) })
	if err != nil {
		return request, err
	}
	request = execute.Request{
		Request: run.Request{
			Policy: policy, Args: slices.Clone(c.Args), Dir: policy.Profile.Dir, Environ: c.Environ(), ExtraFiles: c.ExtraFiles,
			Explain: c.Explain, ChosenWorkspace: c.policy.chosenWorkspace, Detached: true,
		},
		Caller: approval.Caller{Session: c.Session},
		Ask:    func(reason string) bool { return c.Approve != nil && c.Approve(reason) },
	}
	// If Args was changed, the rules must judge what will run and not the old line.
	if slices.Equal(c.Args, execute.ShellArgs(c.line)) {
		request.Line = c.line
	}
	return request, nil
}

// Environ returns the environment as it is before the policy filters it.
func (c *Cmd) Environ() []string {
	dir := c.Dir
	if dir == "" && c.policy != nil {
		dir = c.policy.dir
	}
	return (&exec.Cmd{Env: c.Env, Dir: dir}).Environ()
}

// failure returns the error for a run that sbx did not refuse.
func (c *Cmd) failure(result execute.Result) error {
	switch failed := result.NotExecuted; {
	case failed != nil && failed.Errno == syscall.ENOENT && !strings.Contains(failed.Program, "/"):
		return &exec.Error{Name: failed.Program, Err: exec.ErrNotFound}
	case failed != nil:
		return &exec.Error{Name: failed.Program, Err: failed.Errno}
	case result.ExitCode == 0:
		return nil
	case result.Signal == syscall.SIGKILL:
		return &ExitError{Report: c.report, cause: c.ctx.Err()}
	}
	return &ExitError{Report: c.report}
}

// Wait waits until the command and all its processes have ended and its output has
// been copied. If the command failed, the error is an [*ExitError].
//
// Unlike [exec.Cmd.Wait], it gives up after a second on a Read of Stdin that blocks
// and, once the context is done, on a Write to Stdout or Stderr that does.
func (c *Cmd) Wait() error {
	if !c.started {
		return errors.New("sbx: the command was not started")
	}
	if c.waited {
		return errors.New("sbx: Wait was already called")
	}
	c.waited = true
	<-c.done
	c.Report = c.report
	return cmp.Or(c.err, c.streams.finish(c.ctx))
}

// Signal sends a signal to the command's first process. It may be called during
// Wait, and returns [os.ErrProcessDone] once the command has ended.
func (c *Cmd) Signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if !ok {
		return fmt.Errorf("sbx: %v is not a signal of this system", signal)
	}
	if !c.started {
		return errors.New("sbx: the command was not started")
	}
	select {
	case c.signals <- number:
		return nil
	case <-c.done:
		return os.ErrProcessDone
	}
}

// Output runs the command and returns its standard output. If Stderr is nil, an
// [*ExitError] holds the end of the standard error.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("sbx: Stdout is already set")
	}
	var stdout bytes.Buffer
	var stderr tail
	c.Stdout = &stdout
	if c.Stderr == nil {
		c.Stderr = &stderr
	}
	err := c.Run()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = stderr.end
	}
	return stdout.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and error.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("sbx: Stdout or Stderr is already set")
	}
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

// StdinPipe returns a pipe to the command's standard input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.used {
		return nil, errors.New("sbx: Stdin is already set, or the command started")
	}
	theirs, ours, err := c.streams.inputPipe()
	if err != nil {
		return nil, err
	}
	c.Stdin = theirs
	return ours, nil
}

// StdoutPipe returns a pipe from the command's standard output. Wait closes it,
// so read it to its end first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe("Stdout", &c.Stdout) }

// StderrPipe is like [Cmd.StdoutPipe], for the standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe("Stderr", &c.Stderr) }

func (c *Cmd) outputPipe(name string, stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.used {
		return nil, fmt.Errorf("sbx: %s is already set, or the command started", name)
	}
	theirs, ours, err := c.streams.outputPipe()
	if err != nil {
		return nil, err
	}
	*stream = theirs
	return ours, nil
}
