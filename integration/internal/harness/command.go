package harness

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Sbx runs "sbx ARG..." to its end.
func (w *World) Sbx(args ...string) Result {
	w.t.Helper()
	return w.Run(w.SbxCommand(args...))
}

// Exec runs "sbx exec FLAGS -- ARG..." to its end.
func (w *World) Exec(args ...string) Result {
	w.t.Helper()
	return w.Run(w.ExecCommand(args...))
}

// Sh runs a shell line in the sandbox; args become $1 and so on.
func (w *World) Sh(line string, args ...string) Result {
	w.t.Helper()
	return w.Exec(append([]string{"sh", "-c", line, "sh"}, args...)...)
}

// Bare is the control for Exec: same identity, no sandbox, nothing withheld.
func (w *World) Bare(args ...string) Result {
	w.t.Helper()
	return w.Run(w.BareCommand(args...))
}

// BareSh is the control for Sh.
func (w *World) BareSh(line string, args ...string) Result {
	w.t.Helper()
	return w.Bare(append([]string{"sh", "-c", line, "sh"}, args...)...)
}

// SbxCommand is the command that Sbx runs.
func (w *World) SbxCommand(args ...string) *exec.Cmd {
	return w.Command(append([]string{w.Binary}, args...)...)
}

// ExecCommand is the command that Exec runs.
func (w *World) ExecCommand(args ...string) *exec.Cmd {
	return w.SbxCommand(slices.Concat([]string{"exec"}, w.flags, []string{"--"}, args)...)
}

// BareCommand is the command that Bare runs.
func (w *World) BareCommand(args ...string) *exec.Cmd { return w.command(Full, args) }

// Command prepares any program, such as a shell that calls sbx, to run on the
// world's host as its identity. The program keeps the process ID that Start
// gives it, and the caller may change any field but Path and Args.
func (w *World) Command(args ...string) *exec.Cmd { return w.command(w.Host, args) }

func (w *World) command(host Host, args []string) *exec.Cmd {
	settings := []string{string(host), strconv.Itoa(w.Identity.UID()), w.holding}
	cmd := exec.Command(filepath.Join(suiteDir, launcher), slices.Concat(settings, args)...)
	cmd.Dir = w.dir
	cmd.Env = append(slices.Clone(w.Env), "PWD="+w.dir)
	// Away from the terminal and the process group of whoever runs the tests.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Run runs a prepared command to its end, capturing the streams left nil.
func (w *World) Run(cmd *exec.Cmd) Result {
	w.t.Helper()
	if cmd.Stdin == nil {
		cmd.Stdin = strings.NewReader(w.stdin)
	}
	return w.Start(cmd).Wait()
}

// Process is a started command. It is killed when the test ends.
type Process struct {
	*os.Process
	// Stdin is nil if the command came with its own.
	Stdin io.WriteCloser

	world          *World
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	done           chan struct{}
	err            error // valid once done is closed
}

// Start starts a prepared command, capturing the streams left nil.
func (w *World) Start(cmd *exec.Cmd) *Process {
	w.t.Helper()
	p := &Process{world: w, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdin == nil {
		var err error
		p.Stdin, err = cmd.StdinPipe()
		w.check(err)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = Patience() / 4
	w.check(cmd.Start())
	p.Process = cmd.Process
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	w.t.Cleanup(func() {
		_ = p.Kill()
		<-p.done
	})
	return p
}

// Output is what the command has written to standard output so far.
func (p *Process) Output() string { return p.stdout.String() }

// Ended reports whether the command has ended and its streams are closed.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Await waits until standard output holds text.
func (p *Process) Await(text string) {
	t := p.world.t
	t.Helper()
	printed := func() bool { return strings.Contains(p.Output(), text) }
	Eventually(t, "the command prints "+strconv.Quote(text), func() bool { return printed() || p.Ended() })
	if !printed() {
		t.Fatalf("ended without printing %q\n%s", text, p.result())
	}
}

// Wait closes Stdin and waits for the end. A survivor that keeps a captured
// stream open fails the test.
func (p *Process) Wait() Result {
	t := p.world.t
	t.Helper()
	if p.Stdin != nil {
		_ = p.Stdin.Close()
	}
	select {
	case <-p.done:
	case <-time.After(Patience()):
		_ = p.Kill()
		<-p.done
		t.Fatalf("still running after %v\n%s", Patience(), p.result())
	}
	result := p.result()
	if _, exited := errors.AsType[*exec.ExitError](p.err); p.err != nil && !exited {
		t.Fatalf("%v\n%s", p.err, result)
	}
	// exec.Cmd reports this only of a command that succeeded.
	if p.stdout.cutOff || p.stderr.cutOff {
		t.Fatalf("a survivor keeps a stream open\n%s", result)
	}
	if result.Code == statusBroken && strings.HasPrefix(result.Stderr, "harness:") {
		t.Fatalf("the harness failed\n%s", result)
	}
	return result
}

func (p *Process) result() Result {
	r := Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), Code: p.cmd.ProcessState.ExitCode(), t: p.world.t, args: p.cmd.Args}
	if filepath.Base(r.args[0]) == launcher {
		r.args = r.args[1+launcherSettings:]
	}
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		r.Signal = status.Signal()
	}
	return r
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
	cutOff bool // the stream did not reach its end; valid once the command is done
}

func (b *lockedBuffer) ReadFrom(stream io.Reader) (int64, error) {
	n, err := io.Copy(struct{ io.Writer }{b}, stream)
	b.cutOff = err != nil
	return n, err
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
