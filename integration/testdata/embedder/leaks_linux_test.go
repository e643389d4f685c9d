package embedder

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/embedder/process"

	"github.com/sbx-run/sbx"
)

// These tests also run inside another sandbox.

func TestCancellationEndsDaemons(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd := load(t, sbx.Options{}).Shell(ctx, `(setsid sh -c 'trap "" TERM HUP; echo ready; exec sleep 600' &); sleep 600`)
	// The daemon holds this pipe open for as long as it lives.
	watch, held, err := os.Pipe()
	must(t, err)
	cmd.ExtraFiles = []*os.File{held}
	startAndAwait(t, cmd)
	must(t, held.Close())
	defer watch.Close()
	fd := int(watch.Fd())
	must(t, syscall.SetNonblock(fd, true))
	ended := func() bool {
		n, _ := syscall.Read(fd, make([]byte, 1))
		return n == 0
	}
	if ended() {
		t.Fatal("nothing holds the pipe")
	}
	cancel()
	if err := cmd.Wait(); !errors.Is(err, context.Canceled) || !ended() {
		t.Errorf("Wait returned %v; every process had ended: %v", err, ended())
	}
}

func TestRunsLeaveTheProgramAsItWas(t *testing.T) {
	policy := load(t, sbx.Options{})
	address := serve(t)
	round := func() {
		cmd := policy.Shell(t.Context(), `(setsid sleep 600 &); cat; touch "$TMPDIR/file"; curl -s --noproxy '' http://`+address+` >/dev/null`)
		cmd.Stdin, cmd.Explain = strings.NewReader("x"), true
		wantOutput(t, cmd, "x")
		ctx, cancel := context.WithCancel(t.Context())
		cmd = policy.Shell(ctx, "echo ready; sleep 600")
		startAndAwait(t, cmd)
		cancel()
		wantExit(t, cmd.Wait(), 137)
		for _, args := range [][]string{{"no-such-program"}, {"true", "\x00"}} {
			cmd = policy.Command(t.Context(), args[0], args[1:]...)
			_, err := cmd.StdinPipe()
			must(t, err)
			if _, err := cmd.Output(); err == nil {
				t.Errorf("%q ran", args)
			}
		}
	}
	holdings := func() string {
		fds, _ := os.ReadDir("/proc/self/fd")
		temp, _ := os.ReadDir(os.TempDir())
		if sbx.Inside() {
			temp = nil // the outer sandbox's, which the commands share
		}
		return fmt.Sprintf("%d descriptors, %d goroutines, %d temp files, %s", len(fds), runtime.NumGoroutine(), len(temp), process.Children())
	}
	// The runtime opens its poller when it is first needed.
	time.Sleep(time.Millisecond)
	write(t, "file", "")
	settings, before := process.Settings(), holdings()
	for range 5 {
		round()
	}
	if children := process.Children(); !strings.Contains(children, "no child") {
		t.Errorf("after Wait: %s", children)
	}
	// A goroutine may still be returning.
	for deadline := time.Now().Add(20 * time.Second); holdings() != before; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			stacks := make([]byte, 1<<16)
			t.Fatalf("before: %safter: %s%s", before, holdings(), stacks[:runtime.Stack(stacks, true)])
		}
	}
	if now := process.Settings(); now != settings {
		t.Errorf("before:\n%s\nafter:\n%s", settings, now)
	}
}

func TestCommandsEndWhenTheProgramIsKilled(t *testing.T) {
	if os.Getenv("EMBEDDER_VICTIM") != "" {
		cmd := load(t, sbx.Options{}).Shell(t.Context(), `(setsid sh -c 'echo ready; exec sleep 600' &); sleep 600`)
		cmd.Stdout = os.Stdout
		t.Fatal(cmd.Run())
	}
	victim := exec.Command(os.Args[0], "-test.run="+t.Name())
	victim.Env = append(os.Environ(), "EMBEDDER_VICTIM=1")
	pipe, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	stdout := bufio.NewReader(pipe)
	if line, err := stdout.ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	must(t, victim.Process.Kill())
	_, err = io.ReadAll(stdout) // which ends when the last holder of the pipe has
	must(t, err)
	_ = victim.Wait()
}
