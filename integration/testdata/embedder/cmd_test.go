package embedder

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sbx-run/sbx"
)

// These tests also run inside another sandbox.

func TestStreams(t *testing.T) {
	policy := load(t, sbx.Options{})
	input := strings.Repeat("0123456789\x00\xff", 100_000)
	var stdout, stderr bytes.Buffer
	cmd := policy.Shell(t.Context(), "cat; echo problem >&2")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	must(t, cmd.Run())
	if stdout.String() != input || stderr.String() != "problem\n" {
		t.Errorf("got %d bytes and %q", stdout.Len(), &stderr)
	}
	wantOutput(t, policy.Shell(t.Context(), "cat; echo 1; echo 2 >&2; echo 3 >/dev/stdout"), "1\n2\n3\n")
	must(t, policy.Shell(t.Context(), "echo dropped; echo dropped >&2").Run())

	cmd = policy.Command(t.Context(), "true")
	cmd.Stdin = strings.NewReader(input)
	must(t, cmd.Run())

	file, err := os.Create("out")
	must(t, err)
	defer file.Close()
	cmd = policy.Shell(t.Context(), "echo one; echo two >&4")
	cmd.Stdout, cmd.ExtraFiles = file, []*os.File{nil, file}
	must(t, cmd.Run())
	if got := bare(t, "cat out"); got != "one\ntwo\n" {
		t.Errorf("the file holds %q", got)
	}
}

func TestPipes(t *testing.T) {
	cmd := load(t, sbx.Options{}).Shell(t.Context(), `read a; echo "got $a"; exec >&-; read a; echo "$a" >&2`)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for _, step := range []struct {
		input, want string
		from        io.Reader
	}{{"one\n", "got one\n", stdout}, {"two\n", "two\n", stderr}} {
		_, err = io.WriteString(stdin, step.input)
		must(t, err)
		// The end of stdout comes while the command still runs.
		if got, err := io.ReadAll(step.from); err != nil || string(got) != step.want {
			t.Errorf("got %q, %v", got, err)
		}
	}
	must(t, cmd.Wait())
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestBrokenStreamsHoldNothingUp(t *testing.T) {
	policy, broken := load(t, sbx.Options{}), errors.New("broken")
	cmd := policy.Command(t.Context(), "cat")
	cmd.Stdin = iotest.ErrReader(broken)
	if err := cmd.Run(); !errors.Is(err, broken) {
		t.Errorf("a failing reader gave %v", err)
	}
	cmd = policy.Command(t.Context(), "yes")
	cmd.Stdout = writerFunc(func([]byte) (int, error) { return 0, broken })
	cmd.Stderr = cmd.Stdout // of a type that cannot be compared
	wantExit(t, cmd.Run(), 128+int(syscall.SIGPIPE))

	silent, unread := io.Pipe()
	defer unread.Close()
	cmd = policy.Command(t.Context(), "true")
	cmd.Stdin = silent
	must(t, cmd.Run())

	ctx, cancel := context.WithCancel(t.Context())
	cmd = policy.Command(ctx, "yes")
	cmd.Stdout = writerFunc(func([]byte) (int, error) {
		cancel()
		<-t.Context().Done()
		return 0, broken
	})
	if err := cmd.Run(); !errors.Is(err, context.Canceled) {
		t.Errorf("a blocked writer gave %v", err)
	}
}

func TestStatusesAndErrors(t *testing.T) {
	policy := load(t, sbx.Options{})
	out, err := policy.Shell(t.Context(), "echo out; echo problem >&2; exit 3").Output()
	if exit := wantExit(t, err, 3); string(out) != "out\n" || string(exit.Stderr) != "problem\n" || err.Error() != "exit status 3" {
		t.Errorf("got %q, %q, %v", out, exit.Stderr, err)
	}
	if exit := wantExit(t, policy.Shell(t.Context(), "kill -TERM $$").Run(), 143); exit.Report.Signal != syscall.SIGTERM {
		t.Errorf("got %+v", exit.Report)
	}
	limited := load(t, sbx.Options{Timeout: 50 * time.Millisecond})
	if exit := wantExit(t, limited.Command(t.Context(), "sleep", "600").Run(), 124); !exit.Report.TimedOut {
		t.Errorf("got %+v", exit.Report)
	}

	cmd := policy.Command(t.Context(), "no-such-program")
	if err := cmd.Start(); !errors.Is(err, exec.ErrNotFound) || cmd.Report.ExitCode != 127 || cmd.Wait() == nil {
		t.Errorf("got %v", err)
	}
	write(t, "data", "")
	if err := policy.Command(t.Context(), "./data").Run(); !errors.Is(err, os.ErrPermission) {
		t.Errorf("got %v", err)
	}
	cmd = policy.Command(t.Context(), "true")
	must(t, cmd.Run())
	for name, err := range map[string]error{
		"second Start": cmd.Start(), "second Wait": cmd.Wait(), "zero Cmd": new(sbx.Cmd).Run(),
		"NUL": policy.Command(t.Context(), "touch", "ran\x00more").Run(),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	wantAbsent(t, "ran")
}

func TestDirAndEnv(t *testing.T) {
	write(t, "sub/name", "in sub\n")
	policy := load(t, sbx.Options{Workspace: ".", Env: []string{"PASSED_TOKEN"}})
	cmd := policy.Shell(t.Context(), `cat name; echo "$PLAIN $PASSED_TOKEN ${HTTP_PROXY:+proxy}"`)
	cmd.Dir, cmd.Env = "sub", []string{"PATH=" + os.Getenv("PATH"), "PLAIN=old", "PLAIN=new", "PASSED_TOKEN=passed"}
	wantOutput(t, cmd, "in sub\nnew passed proxy\n")

	cmd = policy.Command(t.Context(), "true")
	cmd.Dir = "absent"
	if err := cmd.Run(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing directory gave %v", err)
	}
	t.Chdir("/")
	wantOutput(t, policy.Command(t.Context(), "cat", "sub/name"), "in sub\n")
	wantOutput(t, load(t, sbx.Options{Workspace: policy.Workspace()}).Command(t.Context(), "cat", "sub/name"), "in sub\n")
}

// startAndAwait returns once the command has printed a line.
func startAndAwait(t *testing.T, cmd *sbx.Cmd) *bufio.Reader {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	stdout := bufio.NewReader(pipe)
	_, err = stdout.ReadString('\n')
	must(t, err)
	return stdout
}

func TestCancellation(t *testing.T) {
	policy := load(t, sbx.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cmd := policy.Shell(ctx, `trap "" TERM; sleep 600 & echo ready; kill -STOP $$`)
	stdout := startAndAwait(t, cmd)
	cancel()
	_, err := io.ReadAll(stdout) // which ends when the last holder of the pipe has
	must(t, err)
	err = cmd.Wait()
	if wantExit(t, err, 137); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := policy.Command(ctx, "touch", "ran").Run(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantAbsent(t, "ran")

	// Whichever step of the set-up the deadline falls in.
	for delay := time.Millisecond; delay < 100*time.Millisecond; delay *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		if err := policy.Command(ctx, "sleep", "600").Run(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after %v: %v", delay, err)
		}
		cancel()
	}
}

func TestSignalsGoOnlyWhereTheyAreSent(t *testing.T) {
	own := make(chan os.Signal, 1)
	signal.Notify(own, syscall.SIGUSR1)
	cmd := load(t, sbx.Options{}).Shell(t.Context(), `trap "exit 5" USR1; trap "exit 7" USR2; sleep 600 & echo ready; wait`)
	startAndAwait(t, cmd)
	must(t, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	<-own
	must(t, cmd.Signal(syscall.SIGUSR2))
	wantExit(t, cmd.Wait(), 7)
	if err := cmd.Signal(syscall.SIGUSR2); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("got %v", err)
	}
}

func TestManyCommandsAtOnce(t *testing.T) {
	policy := load(t, sbx.Options{})
	bystander := exec.Command("sh", "-c", "read a; exit 9")
	release, err := bystander.StdinPipe()
	must(t, err)
	must(t, bystander.Start())

	const count = 12
	var running, all sync.WaitGroup
	running.Add(count)
	for i := range count {
		all.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cmd := policy.Shell(ctx, `sleep 600 & echo ready; read a; echo "$a"; exit $a`)
			stdin, _ := cmd.StdinPipe()
			pipe, _ := cmd.StdoutPipe()
			err := cmd.Start()
			stdout := bufio.NewReader(pipe)
			_, _ = stdout.ReadString('\n')
			running.Done()
			running.Wait()
			want, status := fmt.Sprintln(i+1), i+1
			if i%3 == 0 {
				want, status = "", 137
				cancel()
			}
			_, _ = io.WriteString(stdin, want)
			got, _ := io.ReadAll(stdout)
			if err == nil {
				err = cmd.Wait()
			}
			if exit, ok := errors.AsType[*sbx.ExitError](err); !ok || exit.ExitCode() != status || string(got) != want {
				t.Errorf("command %d: %q, %v", i, got, err)
			}
		})
	}
	all.Wait()
	must(t, release.Close())
	if err := bystander.Wait(); bystander.ProcessState.ExitCode() != 9 {
		t.Errorf("the program's own child: %v", err)
	}
}
