package integration

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("count-signals", countSignals)
	harness.Register("print-args", func(args []string) int {
		fmt.Printf("%q", args)
		return 0
	})
}

func onLinuxHosts() harness.Option {
	return harness.On(harness.Full, harness.Ubuntu, harness.Docker, harness.WSL2)
}

// countSignals counts one signal until a line of input arrives and no further
// signal has for a moment.
func countSignals(args []string) int {
	caught, line := make(chan os.Signal, 16), make(chan struct{})
	signal.Notify(caught, unix.SignalNum("SIG"+args[0]))
	fmt.Println("ready")
	var quiet <-chan time.Time
	for count := 0; ; {
		select {
		case <-caught:
			count++
			fmt.Println("got", count)
			if count == 1 { // not sooner, since reading asks for the terminal
				go func() {
					_, _ = os.Stdin.Read(make([]byte, 1))
					line <- struct{}{}
				}()
			}
		case <-line:
			quiet = time.After(30 * time.Millisecond)
		case <-quiet:
			fmt.Println("total", count)
			return 0
		}
	}
}

func TestPrefixPassesStatuses(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for _, code := range []int{0, 1, 42, 124, 125, 255} {
			w.Sh("exit " + strconv.Itoa(code)).Exits(code).Quiet()
		}
		for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGKILL, unix.SIGSEGV, unix.SIGQUIT, unix.SIGPIPE, unix.SIGUSR1} {
			if got := w.Sh(fmt.Sprintf("ulimit -c 0; kill -%d $$", sig)).Quiet(); got.Signal != sig {
				t.Errorf("the command died of %v, but sbx: %v", sig, got)
			}
		}
	})
}

func TestPrefixProgramsThatCannotRun(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Exec("no-such-program").Exits(127).StderrHas("sbx: no-such-program: command not found").StdoutIs("")
		w.Exec("").Exits(127)
		w.Write("data", "text")
		w.Exec("./data").Exits(126).StderrHas("permission denied")
		w.Exec(w.Mkdir("dir")).Exits(126)
		w.WriteProgram("bare-script", `echo "ran $1"`)
		w.Exec("./bare-script", "one").OK().StdoutIs("ran one\n")

		hidden := w.WriteProgram("~/private/tool", "#!/bin/sh\necho ran\n")
		w.Symlink(hidden, "tool")
		w.Bare("./tool").OK()
		result := w.Exec("./tool").StdoutIs("")
		if w.Host.HasNamespaces() || result.Code >= 126 {
			result.StderrHas("--allow-read ~/private/tool")
		}
		w.With("--allow-read", hidden).Exec("./tool").OK().StdoutIs("ran\n")
	})
}

func TestPrefixBadUsage(t *testing.T) {
	w := harness.New(t)
	w.Sbx("exec").Refused("no command given")
	w.Sbx("exec", "-c", "touch", "ran").Refused("quote the line")
	w.Sbx("exec", "--alow-read", "x", "--", "touch", "ran").Refused("--alow-read", "--help")
	w.With("--keep-fd", "57").Exec("touch", "ran").Refused("--keep-fd 57")
	w.With("--timeout", "soon").Exec("touch", "ran").Refused("soon")
	w.With("--report", "missing/report.json").Exec("touch", "ran").Refused("missing/report.json")
	w.WantAbsent("ran")
}

func prefixRandomBytes(random *rand.Rand, size, lowest int) string {
	content := make([]byte, size)
	for i := range content {
		content[i] = byte(lowest + random.IntN(256-lowest))
	}
	return string(content)
}

func TestPrefixPassesArgumentsAndStreams(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		random := rand.New(rand.NewPCG(1, 2))
		args := []string{"--help", "", "--", "-c", "!", "a\nb", "$HOME", "*", "--explain", "\xff\xfe", prefixRandomBytes(random, 100_000, 1)}
		for range 300 {
			args = append(args, prefixRandomBytes(random, random.IntN(40), 1))
		}
		command := append([]string{harness.Helper, "print-args"}, args...)
		w.Exec(command...).OK().Quiet().StdoutIs(fmt.Sprintf("%q", args))
		w.Sbx(append([]string{"exec"}, command...)...).OK().StdoutIs(fmt.Sprintf("%q", args))

		input := prefixRandomBytes(random, 2<<20, 0)
		if got := w.WithStdin(input).Exec("tee", "/dev/stderr").OK(); got.Stdout != input || got.Stderr != input {
			t.Errorf("%d bytes came out as %d and %d other ones", len(input), len(got.Stdout), len(got.Stderr))
		}
		w.Sbx("exec", "-c", `printf '%s\n' "a  b" | cat; exit 3`).Exits(3).StdoutIs("a  b\n")
	})
}

func TestPrefixDescriptors(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("bash")
		shell := func(line string) harness.Result { return w.Run(w.Command("bash", "-c", line)) }
		shell(`sbx exec -- cat <(echo one) <(echo two)`).OK().StdoutIs("one\ntwo\n")
		shell(`sbx exec -- dd status=none if=<(echo one)`).OK().StdoutIs("one\n")
		shell(`sbx exec --keep-fd 7 -- sh -c 'cat <&7' 7<~/notes.txt`).OK().StdoutIs(harness.Canary)
		shell(`sbx exec -- sh -c 'cat <&7' 7<~/notes.txt`).Fails().Lacks(harness.Canary)
		// Naming a number must not hand over a descriptor of sbx's own.
		w.Sh(`for n in 3 4 5 6 7 8 9; do (: <&$n) 2>/dev/null && echo $n; done; :`,
			"/dev/fd/3 /dev/fd/4 /dev/fd/5 /dev/fd/6 /dev/fd/7 /dev/fd/8 /dev/fd/9").OK().StdoutIs("")
	})
}

func TestPrefixForwardsEachSignalOnce(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		for i, name := range []string{"INT", "TERM", "HUP", "QUIT", "USR1", "USR2"} {
			p := w.Start(w.ExecCommand(harness.Helper, "count-signals", name))
			p.Await("ready")
			target := p.Pid
			if i%2 == 0 {
				target = -p.Pid // sbx leads a group
			}
			if err := unix.Kill(target, unix.SignalNum("SIG"+name)); err != nil {
				t.Fatal(err)
			}
			p.Await("got 1")
			p.Wait().OK().StdoutHas("total 1")
		}
	})
}

func TestPrefixWaitsForCleanUp(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		p := w.Start(w.ExecCommand("sh", "-c", `trap 'echo cleaning; read a; echo $a >cleaned; exit 9' TERM; sleep 600 & echo ready; wait`))
		p.Await("ready")
		if err := p.Signal(unix.SIGTERM); err != nil {
			t.Fatal(err)
		}
		p.Await("cleaning")
		_, _ = io.WriteString(p.Stdin, "yes\n")
		p.Wait().Exits(9)
		w.WantFile("cleaned", "yes\n")
	})
}

// Wait fails if a survivor holds standard output open.
func TestPrefixLeavesNothingBehind(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Sh(`sleep 600 & sleep 600 &`).OK().StderrHas("sbx: ended 2 processes that the command left running")
		w.With("--quiet").Sh(`sleep 600 &`).OK().Quiet()
		for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP} {
			p := w.Start(w.ExecCommand("sh", "-c", `touch "$TMPDIR/file"; (trap '' TERM INT HUP; echo ready; exec sleep 600) & wait`))
			p.Await("ready")
			if err := p.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if got := p.Wait(); got.Signal != sig {
				t.Errorf("after %v: %v", sig, got)
			}
		}
		harness.Eventually(t, "the temp directories to go", func() bool {
			entries, _ := os.ReadDir(w.Temp)
			return len(entries) == 0
		})
	})
}

func TestPrefixKeepsIgnoredSignalsIgnored(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		const survive = `kill -HUP $$; kill -INT $$; kill -TSTP $$; echo ready; read a; echo survived`
		p := w.Start(w.Command("sh", "-c", `trap '' HUP INT QUIT TSTP; exec sbx exec -- sh -c "$0"`, survive))
		p.Await("ready")
		for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP} {
			if err := p.Signal(sig); err != nil {
				t.Fatal(err)
			}
		}
		p.Wait().OK().StdoutHas("survived")
	})
}

func TestPrefixKeepsItsStatusWhenStderrIsClosed(t *testing.T) {
	w := harness.New(t)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	_ = reader.Close()
	cmd := w.ExecCommand("sh", "-c", "sleep 600 & exit 3")
	cmd.Stderr = writer
	w.Run(cmd).Exits(3)
}

func TestPrefixCommandManagesItsOwnProcesses(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		if w.Host != harness.Mac { // its ps is setuid, which Seatbelt does not run
			w.Need("ps")
			w.Sh(`ps -p $$`).OK()
		}
		outside := w.Start(w.BareCommand("cat"))
		w.Sh(`sleep 600 & kill $! && wait $!`).Exits(143)
		w.BareSh(`kill -0 $1`, strconv.Itoa(outside.Pid)).OK()
		w.Sh(`kill $1`, strconv.Itoa(outside.Pid)).Fails()
		outside.Wait().OK()
	})
}

func TestSessionSharesTemp(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		one, other := w.WithEnv("SBX_SESSION=../one"), w.WithEnv("SBX_SESSION=other")
		one.Sh(`echo kept >"$TMPDIR/file"`).OK().Quiet()
		one.Sh(`cat "$TMPDIR/file"`).OK().StdoutIs("kept\n")
		onHost := strings.TrimSpace(w.BareSh(`ls "$TMPDIR"/sbx-sessions-*/*/file`).OK().Stdout)
		for _, stranger := range []*harness.World{other, w} {
			stranger.Sh(`cat "$TMPDIR/file" "$1"`, onHost).Fails().StdoutIs("")
		}
	}, onLinuxHosts())
}

func TestSessionRefusesAPlantedLink(t *testing.T) {
	w := harness.New(t, onLinuxHosts())
	w.Symlink(w.Home, fmt.Sprint(w.Temp, "/sbx-sessions-", w.Identity.UID()))
	w.WithEnv("SBX_SESSION=one").Exec("touch", "ran").Refused("not a private directory")
	w.WantAbsent("ran")
}
