package integration

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

// hookedLine returns what the real hook makes of an agent's line.
func hookedLine(t *testing.T, w *harness.World, line string, hookFlags ...string) string {
	t.Helper()
	answer := w.WithStdin(hookClaude.payloadFor(w, w.Project, line)).Sbx(append([]string{"hook", "claude"}, hookFlags...)...).OK()
	return hookField(t, answer.Stdout, hookClaude.input+".command")
}

func runHooked(t *testing.T, w *harness.World, line string, hookFlags ...string) harness.Result {
	t.Helper()
	return w.Run(w.Command("sh", "-c", hookedLine(t, w, line, hookFlags...)))
}

// sbxLines returns sbx's own lines of the error output, without their prefix.
func sbxLines(result harness.Result) (lines []string) {
	for line := range strings.SplitSeq(result.Stderr, "\n") {
		if rest, ok := strings.CutPrefix(line, "sbx: "); ok {
			lines = append(lines, rest)
		}
	}
	return lines
}

// silentRead is a read that only a trap can see: no argument or error names the file.
const silentRead = `cat "$(echo ~/notes.tx)t" 2>/dev/null`

func TestAgentsLineAndStepTrapNoReads(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		script := w.Write("step.sh", silentRead)
		runHooked(t, w, silentRead).Fails().Quiet()
		w.Sbx("step", script).Fails().Quiet()

		runHooked(t, w, silentRead, "--explain").Fails().StderrHas("denied read ~/notes.txt")
		w.Sbx("step", "--explain", script).Fails().StderrHas("denied read ~/notes.txt")
		w.Sbx("step", "--fail-on-denial", w.Write("step.sh", silentRead+" || true")).Refused("denied read ~/notes.txt")
	}, observingHosts())
}

func TestFailedReadIsExplainedAfterwards(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		w.Write("~/my data/a b.txt", "")
		w.Write("~/list/one.txt", "")
		w.Mkdir("sub")
		w.Write("read.py", "import os\nopen(os.path.expanduser('~/my data/a b.txt'))\n")
		w.Write("read.sh", "cat ~/notes.txt\n")
		w.Write("german.sh", `echo "cat: $HOME/notes.txt: Keine Berechtigung" >&2; exit 1`)
		w.Symlink(w.Notes, "link")
		for line, fix := range map[string]string{
			`cat ~/notes.txt ~/notes.txt ~/absent`:          "~/notes.txt",
			`cat "$HOME/notes.txt" 2>/dev/null || true`:     "~/notes.txt",
			`f=~/notes.txt; test -r $f`:                     "~/notes.txt",
			`cd sub && wc -l <../../notes.txt`:              "~/notes.txt",
			`cat link`:                                      "~/notes.txt",
			`sh read.sh 2>&1 | tail -n 3`:                   "~/notes.txt",
			`seq 100000; sh read.sh; printf unfinished >&2`: "~/notes.txt",
			`sh german.sh`:                                  "~/notes.txt",
			`python3 read.py`:                               "~/'my data/a b.txt'",
			`cat ~/list/*.txt`:                              "~/list",
		} {
			// One line for the denial, and one for what a model can do about it.
			result := runHooked(t, w, line).Lacks(harness.Canary)
			lines := sbxLines(result)
			if len(lines) != 2 || !strings.HasPrefix(lines[0], "denied read ~/") || !strings.HasSuffix(lines[0], "; allow with --allow-read "+fix) {
				t.Errorf("%s: %q", line, lines)
			}
		}
	})
}

func TestFailureOfItsOwnGetsNoHint(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/.bashrc", "")
		w.Write("private", harness.Canary)
		for _, line := range []string{
			`cat absent ~/absent`, `echo ~/notes.txt; false`, `grep -q x /etc/passwd /dev/stdin </dev/null; false`,
			`echo x >"$TMPDIR/own"; echo "$TMPDIR/own: not found" >&2; false`, `touch /nonexistent/x`, `bash -ic false`,
			`mkdir -p sub && cd sub && cd .. && false`,
		} {
			if lines := sbxLines(runHooked(t, w, line, "--deny-read", "private").Fails()); len(lines) > 0 {
				t.Errorf("%s: %q", line, lines)
			}
		}
	})
}

func TestInferredDenialIsMarkedAndFailsNoRun(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.With("--report", "report.json").Exec("cat", w.Notes).Fails().StderrHas("allow with --allow-read ~/notes.txt")
		w.Bare("cat", "report.json").StdoutHas(`"inferred": true`, `"observedFiles": false`)
		w.With("--fail-on-denial").Sh(`echo "cat: $1: Permission denied" >&2`, w.Notes).OK()
	})
}

// watchedForms are shell prefixes that run a script whose output sbx watches.
var watchedForms = []string{"sbx exec --agent claude -- bash", "sbx step", "sbx exec -- bash"}

func TestWatchingKeepsTheKindAndOrderOfStreams(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.NotOnMac("/dev/fd does not tell whether two descriptors are one file")
		w.Write("kinds.sh", `for fd in 1 2; do for kind in p S f c; do if test -$kind /dev/fd/$fd; then echo $kind >>kinds; fi; done; done
			if test /dev/fd/1 -ef /dev/fd/2; then echo same >>kinds; fi`)
		w.Write("turns.sh", `for i in {1..2000}; do echo out $i; echo err $i >&2; done; cat "$(echo ~/notes.tx)t" || true`)
		want := w.BareSh("bash turns.sh 2>&1 | head -n 4000").OK().Stdout
		for _, form := range watchedForms {
			shell := func(line string) harness.Result {
				return w.Run(w.Command("bash", "-c", strings.ReplaceAll(line, "RUN", form))).OK()
			}
			shell(`rm -f kinds; RUN kinds.sh; RUN kinds.sh 2>&1; RUN kinds.sh >log 2>&1; RUN kinds.sh >/dev/null 2>log`)
			w.WantFile("kinds", "p\np\n"+"p\np\nsame\n"+"f\nf\nsame\n"+"c\nf\n")
			for _, line := range []string{`RUN turns.sh 2>&1`, `RUN turns.sh >log 2>&1; cat log`, `: >log; RUN turns.sh >>log 2>>log; cat log`} {
				if got := shell(line).StdoutHas("\nsbx: denied read ~/notes.txt").Stdout; !strings.HasPrefix(got, want) {
					t.Errorf("%s: %s changed the output", form, line)
				}
			}
			// What an earlier run left in the log explains nothing.
			shell(`RUN kinds.sh >>log 2>&1; grep -c "denied read" log`).StdoutIs("1\n")
		}
	})
}

// Node gives its children sockets where other programs give pipes.
func TestWatchingKeepsASocketASocket(t *testing.T) {
	w := harness.New(t)
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	defer ours.Close()
	defer theirs.Close()
	cmd := w.With("--agent", "claude").ExecCommand("sh", "-c", `test -S /dev/fd/2 && echo socket >&2; cat "$(echo ~/notes.tx)t"`)
	cmd.Stderr = theirs
	w.Run(cmd).Fails()
	conn, err := net.FileConn(ours)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(harness.Patience()))
	got := make([]byte, 4096)
	n, _ := conn.Read(got)
	if got := string(got[:n]); !strings.HasPrefix(got, "socket\n") || !strings.Contains(got, "sbx: denied read ~/notes.txt") {
		t.Errorf("the socket carried %q", got)
	}
}

func TestWatchingLeavesATerminalAlone(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		s := startTTYShell(t, w, "")
		s.enter(hookedLine(t, w, `test -t 1 && test -t 2 && echo "a term"inal; cat ~/notes.txt`))
		s.expect("a terminal")
		s.expect("allow with --allow-read ~/notes.txt")
		s.expectStatus("1")
	}, harness.On(harness.Full, harness.Docker, harness.Mac))
}

func TestWatchingPassesAllOutputAndAClosedPipe(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		want := w.BareSh("seq 1000000 | cksum").OK().Stdout
		run := "sbx exec --agent claude -- "
		w.Run(w.Command("bash", "-c", run+"seq 1000000 | { sleep 0.2; cksum; }")).OK().StdoutIs(want)
		w.Run(w.Command("bash", "-c", run+"yes | head -n 1; echo ${PIPESTATUS[0]}")).OK().StdoutIs("y\n141\n")
		// A reader that has stalled does not keep sbx from timing out.
		stalled := text.ShellJoin([]string{"bash", "-c", "until test -e ended; do sleep 0.05; done"})
		w.Run(w.Command("bash", "-c", "{ sbx exec --agent claude --timeout 300ms -- yes; echo $? >ended; } | "+stalled)).OK()
		w.WantFile("ended", "124\n")
	})
}

func TestWatchingNeitherAwaitsNorEndsABackgroundProcess(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		runHooked(t, w, `{ until test -e returned; do sleep 0.05; done; seq 100000 && touch survived; } & echo early`).OK().StdoutIs("early\n")
		w.Write("returned", "")
		harness.Eventually(t, "the background process to go on", func() bool { return w.Exists("survived") })
	})
}
