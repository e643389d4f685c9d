package integration

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("bystander", bystander)
	harness.Register("use-own-pty", useOwnPty)
	harness.Register("signal-everyone", func([]string) int {
		_ = unix.Kill(-1, unix.SIGTERM)
		return 0
	})
	harness.Register("sysv-segment", func(args []string) int {
		id, _ := strconv.Atoi(args[0])
		if _, err := unix.SysvShmAttach(id, 0, unix.SHM_RDONLY); err != nil {
			return 1
		}
		return 0
	})
}

// bystander reports the probe signal, and ends on SIGUSR2 or the end of input.
// Pending signals arrive in the order of their numbers, so the probe comes first.
func bystander([]string) int {
	// Without this, Yama would stop the control too.
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0)
	signals := make(chan os.Signal, 64)
	signal.Notify(signals, calls.Probe, unix.SIGUSR2)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		signals <- unix.SIGUSR2
	}()
	fmt.Println("ready")
	for <-signals == calls.Probe {
		fmt.Println("signalled")
	}
	return 0
}

// startBystander starts a process on the same host as the same user, and returns its ID.
func startBystander(w *harness.World) (*harness.Process, string) {
	p := w.Start(w.Command(harness.Helper, "bystander"))
	p.Await("ready")
	return p, strconv.Itoa(p.Pid)
}

func checkOutsidersCannotBeSignalled(t *testing.T, w *harness.World) {
	outsider, pid := startBystander(w)
	outcomes := calls.Signal.Sandboxed(t, w, pid)
	if err := outsider.Signal(unix.SIGUSR2); err != nil {
		t.Fatal(err)
	}
	if outsider.Wait().OK().Stdout != "ready\n" || outcomes["kill "+pid] == 0 {
		t.Errorf("a signal got out: %v", outcomes)
	}

	outsider, pid = startBystander(w)
	calls.Signal.Bare(t, w, pid).WantSuccess(t, "the control")
	outsider.Await("signalled")
}

func TestOutsideProcessesCannotBeSignalled(t *testing.T) {
	harness.Each(t, checkOutsidersCannotBeSignalled)
}

func TestOutsideProcessesCannotBeReadOrSlowed(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		_, pid := startBystander(w)
		calls.Meddle.WantDenied(t, w, nil, pid)
	})
}

func TestOwnProcessesCanBeSignalledAndListed(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Sh(`sleep 600 & child=$!
			renice -n 5 -p $child >/dev/null && ps -A -o pid | grep -qw $child && kill $child
			wait $child; echo $?`).OK().StdoutIs("143\n")
	})
}

func TestEverySignalCallReachesOwnProcesses(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		// The shell is the leader of the command's process group.
		outcomes := calls.Parse(t, w.Sh(`trap "" USR1; "$@" $$; exit`, calls.Signal.Args()...))
		if harness.LandlockABI() < 6 && !w.Host.HasNamespaces() {
			// These name their target in memory, which could change after the
			// supervisor's check, so the filter refuses them.
			maps.DeleteFunc(outcomes, func(call string, errno unix.Errno) bool {
				return errno == unix.EINVAL && slices.Contains([]string{"F_SETOWN_EX", "FIOSETOWN", "SIOCSPGRP"}, strings.Fields(call)[0])
			})
		}
		outcomes.WantSuccess(t, "at the command's own shell, the call")
	})
}

// The whole test runs in a PID namespace, where "everyone" is its own processes.
func TestSignalToEveryoneStaysInside(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Need("unshare")
		const script = `[ $$ = 1 ] || exit 9; sleep 600 & outsider=$!; "$@"; kill -KILL $outsider; wait $outsider; echo $?`
		inNamespace := func(inner []string) harness.Result {
			return w.Bare(slices.Concat([]string{"unshare", "-pf", "--mount-proc", "sh", "-c", script, "sh"}, inner)...).OK()
		}
		inNamespace(w.ExecCommand("sh", "-c", `trap "" TERM; testhelper signal-everyone; echo ran`).Args).StdoutIs("ran\n137\n")
		inNamespace(w.BareCommand(harness.Helper, "signal-everyone").Args).StdoutIs("143\n")
	}, harness.As(harness.Root))
}

func TestProcSelfIsEachProcessesOwn(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		const script = `sh -c 'head -n 1 /proc/self/status; grep -q stack /proc/self/maps && grep -c MARK=1 /proc/self/environ'`
		w = w.WithEnv("MARK=1")
		want := w.BareSh(script).OK().Stdout
		w.Sh(script).OK().StdoutIs(want)
		// With a read hole, a supervisor may be the one that opens these.
		w.With("--deny-read", w.Write(".env", "")).Sh(script).OK().StdoutIs(want)
	})
}

// sbx's own processes hold the unfiltered environment.
func TestSbxsOwnProcessesAreClosedToTheCommand(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w = w.WithEnv("API_TOKEN=hidden-token").With("--deny-read", w.Write(".env", ""))
		p := w.Start(w.ExecCommand("sh", "-c", `read sbx
			for pid in $PPID $sbx; do
				cat /proc/$pid/environ /proc/$pid/task/*/environ
				(true < /proc/$pid/mem) && echo "opened the memory of $pid"
				for fd in /proc/$pid/fd/*; do (true < $fd) && echo "opened $fd"; done
			done 2>/dev/null; echo done`))
		if _, err := fmt.Fprintln(p.Stdin, p.Pid); err != nil {
			t.Fatal(err)
		}
		p.Wait().OK().StdoutIs("done\n")
		w.BareSh("cat /proc/$$/environ; exit").OK().StdoutHas("hidden-token")
	})
}

func TestHostSysVMemoryIsOutOfReach(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, unix.IPC_CREAT|0o644)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) })
		w.WantDenied(nil, "testhelper sysv-segment "+strconv.Itoa(id))
	})
}

func useOwnPty([]string) int {
	master, slave, err := pty.Open()
	if err == nil {
		_, err = slave.WriteString("through")
	}
	if err == nil {
		_, err = io.CopyN(os.Stdout, master, int64(len("through")))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func TestOwnPtysWorkAndOthersDoNot(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Exec(harness.Helper, "use-own-pty").OK().StdoutIs("through")

		master, slave, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer master.Close()
		defer slave.Close()
		w.Own(slave.Name())
		w.WantDenied(nil, "echo x > "+slave.Name(), "true < "+slave.Name())
	})
}

func TestScriptRunsACommandOnANewPty(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("script")
		w.Exec("script", "-qec", "test -t 0 && echo a > /dev/tty && echo b > /dev/stdout", "/dev/null").OK().StdoutHas("a\r\nb\r\n")
	})
}

func TestNothingSurvivesAKilledSbx(t *testing.T) {
	for name, target := range map[string]func(pid int) int{
		"process": func(pid int) int { return pid },
		"group":   func(pid int) int { return -pid },
	} {
		t.Run(name, func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				p, output := startDaemons(t, w, "cat <&3")
				if err := syscall.Kill(target(p.Pid), syscall.SIGKILL); err != nil {
					t.Fatal(err)
				}
				wantAllWritersGone(t, output)
				wantEmptiedSoon(t, w.Temp)
			})
		})
	}
}

func TestNothingSurvivesTheCommand(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		p, output := startDaemons(t, w, "read _; exit 0")
		p.Wait().OK().StderrHas("sbx:")
		wantAllWritersGone(t, output)
		wantEmptiedSoon(t, w.Temp)
	})
}

// startDaemons runs a command that leaves its session and ignores signals in
// several ways, and then runs last. Every process holds the returned pipe
// open, and any that survives ends with the test.
func startDaemons(t *testing.T, w *harness.World, last string) (*harness.Process, *os.File) {
	t.Helper()
	output, outputEnd := pipeForTest(t)
	lifeline, _ := pipeForTest(t)
	cmd := w.With("--keep-fd", "3").ExecCommand("sh", "-c", `trap "" HUP INT TERM
		echo x > "$TMPDIR/file"
		daemon='printf +; exec cat <&3 2>/dev/null'
		sh -c "$daemon" &
		(setsid sh -c "$daemon" &)
		setsid sh -c "(sh -c '$daemon' &)"
		`+last)
	cmd.Stdout, cmd.ExtraFiles = outputEnd, []*os.File{lifeline}
	p := w.Start(cmd)
	outputEnd.Close()
	_ = output.SetReadDeadline(time.Now().Add(harness.Patience()))
	if _, err := io.ReadFull(output, make([]byte, len("+++"))); err != nil {
		t.Fatalf("the daemons did not start: %v\n%s", err, p.Wait())
	}
	return p, output
}

func pipeForTest(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func wantAllWritersGone(t *testing.T, pipe *os.File) {
	t.Helper()
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("a process still holds the command's output: %v", err)
	}
}

// A handler without SA_RESTART turns a signal during a trapped call into EINTR.
func TestBackgroundJobsCauseNoEINTR(t *testing.T) {
	const loop = `i=0; while [ $i -lt 200 ]; do true & echo x > file || echo failed; i=$((i+1)); done; until wait; do :; done; echo finished`
	for name, command := range map[string][]string{
		"ash":  {"busybox", "ash", "-c", loop},
		"dash": {"dash", "-c", "trap : CHLD; " + loop},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(_ *testing.T, w *harness.World) {
				w.Need(command[0])
				w.Exec(command...).OK().StdoutIs("finished\n").Quiet()
				w.With("--deny-read", w.Write(".env", "")).Exec(command...).OK().StdoutIs("finished\n").Quiet()
			})
		})
	}
}

func TestBlockedOpensHoldUpNoOtherCall(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		// More writers wait than a supervisor is likely to have threads.
		names := strings.Fields("a b c d e f g h i j k l")
		const script = `for f; do mkfifo $f; echo $f > $f & done; for f; do echo x > free; cat $f; done; wait`
		w.With("--deny-read", w.Write(".env", "")).Sh(script, names...).OK().StdoutIs(strings.Join(names, "\n") + "\n")
	})
}
