package integration

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const (
	ttyPrompt = "PROMPT> "
	ttyCtrlC  = "\x03"
	ttyCtrlZ  = "\x1a"
)

// ttyShell is an interactive bash with job control on a pseudo-terminal.
type ttyShell struct {
	t      *testing.T
	w      *harness.World
	master *os.File

	mu     sync.Mutex
	screen string
	seen   int
}

// startTTYShell starts a shell in which $RUN is the prefix under test.
func startTTYShell(t *testing.T, w *harness.World, prefix string) *ttyShell {
	t.Helper()
	w.Need("bash")
	cmd := w.WithEnv("PS1="+ttyPrompt, "RUN="+prefix, "TERM=dumb", "HISTFILE=").Command("bash", "--norc", "--noediting", "-i")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	s := &ttyShell{t: t, w: w, master: master}
	go s.read()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the terminal showed:\n%s", s.shown())
		}
		_ = cmd.Process.Kill() // its jobs get SIGHUP
		_ = cmd.Wait()
		_ = master.Close()
	})
	s.expect(ttyPrompt)
	s.enter("stty -echo; set -b")
	s.expect(ttyPrompt)
	return s
}

func (s *ttyShell) read() {
	for buffer := make([]byte, 4096); ; {
		n, err := s.master.Read(buffer)
		s.mu.Lock()
		s.screen += string(buffer[:n])
		s.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (s *ttyShell) shown() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen
}

func (s *ttyShell) press(keys string) {
	s.t.Helper()
	if _, err := s.master.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
}

func (s *ttyShell) enter(line string) { s.t.Helper(); s.press(line + "\n") }

// expect waits for each text in turn, after whatever was last expected.
func (s *ttyShell) expect(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		harness.Eventually(s.t, "the terminal to show "+text, func() bool { return strings.Contains(s.shown()[s.seen:], text) })
		s.seen += strings.Index(s.shown()[s.seen:], text) + len(text)
	}
}

func (s *ttyShell) expectStatus(status string) {
	s.t.Helper()
	s.expect(ttyPrompt)
	s.enter(`echo "status=$?."`)
	s.expect("status="+status+".", ttyPrompt)
}

func (s *ttyShell) neverShowed(text string) {
	s.t.Helper()
	if strings.Contains(s.shown(), text) {
		s.t.Errorf("the terminal showed %q", text)
	}
}

func (s *ttyShell) resize(rows, cols uint16) {
	s.t.Helper()
	if err := pty.Setsize(s.master, &pty.Winsize{Rows: rows, Cols: cols}); err != nil {
		s.t.Fatal(err)
	}
}

// ttyScenarios must go the same way with any prefix as with none.
var ttyScenarios = []struct {
	name string
	play func(s *ttyShell)
}{
	{"raw mode and /dev/tty", func(s *ttyShell) {
		s.enter(`$RUN sh -c 'stty raw; echo ready >/dev/tty; dd bs=1 count=1 2>/dev/null </dev/tty | od -An -to1; stty -raw'`)
		s.expect("ready")
		s.press(ttyCtrlC)
		s.expect("003")
		s.expectStatus("0")
	}},
	{"resize", func(s *ttyShell) {
		s.enter(`$RUN testhelper count-signals WINCH`)
		s.expect("ready")
		s.resize(30, 100)
		s.expect("got 1")
		s.enter("")
		s.expect("total 1")
		s.expectStatus("0")
		s.enter(`$RUN stty size`)
		s.expect("30 100")
	}},
	{"resize in a pipeline", func(s *ttyShell) {
		s.enter(`$RUN testhelper count-signals WINCH | cat`)
		s.expect("ready")
		s.resize(30, 100)
		s.expect("got 1")
		s.enter("")
		s.expect("total 1")
	}},
	{"Ctrl-C arrives once", func(s *ttyShell) {
		for _, line := range []string{`$RUN testhelper count-signals INT`, `$RUN testhelper count-signals INT | (trap '' INT; cat)`} {
			s.enter(line)
			s.expect("ready")
			s.press(ttyCtrlC)
			s.expect("got 1")
			s.enter("")
			s.expect("total 1")
			s.expectStatus("0")
		}
	}},
	{"Ctrl-C ends a loop in the shell", func(s *ttyShell) {
		s.enter(`for i in 1 2; do $RUN sh -c "echo round $i; exec sleep 600"; done`)
		s.expect("round 1")
		s.press(ttyCtrlC)
		s.expectStatus("130")
		s.neverShowed("round 2")
	}},
	{"Ctrl-C ends a script whose command reads the terminal", func(s *ttyShell) {
		s.enter(`bash -c '$RUN sh -c "read a; echo read \$a; exec sleep 600"; echo carried on'`)
		s.enter("one")
		s.expect("read one")
		s.press(ttyCtrlC)
		s.expectStatus("130")
		s.neverShowed("carried on")
	}},
	{"Ctrl-Z and fg", func(s *ttyShell) {
		for _, line := range []string{`$RUN cat`, `$RUN cat | cat`, `bash -c '$RUN cat; exit $?'`} {
			// A script can stop before its cat has, which would then read a typed fg.
			s.enter(line + "; fg; fg")
			for _, word := range []string{"one", "two"} {
				s.enter(word)
				s.expect(word)
				s.press(ttyCtrlZ)
				s.expect("Stopped", "\n", "cat")
			}
			s.enter("three")
			s.expect("three")
			s.press("\x04")
			s.expectStatus("0")
		}
	}},
	{"Ctrl-Z and bg for a command that never reads", func(s *ttyShell) {
		s.enter(`mkfifo gate; $RUN sh -c 'echo ready; exec cat gate' | cat`)
		s.expect("ready")
		s.press(ttyCtrlZ)
		s.expect("Stopped", ttyPrompt)
		s.enter("bg")
		s.expect(ttyPrompt)
		s.enter(`echo "$((6 * 7))" >gate`)
		s.expect("42", "Done")
	}},
	{"a background job stops when it reads", func(s *ttyShell) {
		s.enter(`$RUN sh -c 'read a; echo "read $a"' &`)
		s.expect("Stopped")
		s.enter("fg")
		s.expect("$RUN")
		s.enter("one")
		s.expect("read one")
		s.expectStatus("0")
	}},
	{"a pager later in the pipeline", func(s *ttyShell) {
		s.enter(`mkfifo gate; $RUN sh -c 'echo page; cat gate' | sh -c 'read a; echo "$a?"; read b </dev/tty; echo "$b!" >gate; cat'`)
		s.expect("page?")
		s.enter("next")
		s.expect("next!")
		s.expectStatus("0")
		s.neverShowed("Stopped")
	}},
	{"a pager after a command that asked for a password", func(s *ttyShell) {
		s.enter(`mkfifo gate; $RUN sh -c 'read a; echo $a; cat gate' | sh -c 'read a; echo "$a?"; read b </dev/tty; echo "$b!" >gate; cat'`)
		s.enter("secret")
		s.expect("secret?")
		s.enter("next")
		s.expect("next!")
		s.expectStatus("0")
	}},
	{"a script reads the terminal after its command did", func(s *ttyShell) {
		s.enter(`sh -c '$RUN sh -c "read a; echo first \$a"; read b; echo second $b'`)
		s.enter("one")
		s.expect("first one")
		s.enter("two")
		s.expect("second two")
		s.expectStatus("0")
	}},
	{"a shell with its own job control", func(s *ttyShell) {
		s.enter(`PS1='INNER> ' $RUN bash --norc --noediting -i`)
		s.expect("INNER> ")
		s.enter("cat")
		s.enter("one")
		s.expect("one")
		s.press(ttyCtrlZ)
		s.expect("Stopped", "INNER> ")
		s.enter("kill -9 %1; wait; disown -a; exit 7")
		s.expectStatus("7")
	}},
	{"a program that is not found", func(s *ttyShell) {
		s.enter(`stty tostop; $RUN no-such-program`)
		s.expect("not found")
		s.expectStatus("127")
	}},
}

func playTTYScenarios(t *testing.T, w *harness.World, prefix string) {
	for _, scenario := range ttyScenarios {
		t.Run(scenario.name, func(t *testing.T) {
			_ = os.Remove(w.Path("gate"))
			scenario.play(startTTYShell(t, w.For(t), prefix))
		})
	}
}

func TestTerminalControlWithoutSbx(t *testing.T) {
	t.Parallel()
	playTTYScenarios(t, harness.New(t), "")
}

func TestTerminal(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) { playTTYScenarios(t, w, "sbx exec --") })
}

func TestTerminalInsideSbx(t *testing.T) {
	t.Parallel()
	playTTYScenarios(t, harness.New(t), "sbx exec -- sbx exec --")
}

// With no shell above it, as under "docker run -t", nobody could undo a stop.
func TestTerminalStopWithoutAShell(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		cmd := w.ExecCommand("sh", "-c", `echo ready; read a; echo "read $a"`)
		master, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		defer master.Close()
		defer time.AfterFunc(harness.Patience(), func() { _ = cmd.Process.Kill() }).Stop()
		s := &ttyShell{t: t, w: w, master: master}
		go s.read()
		s.expect("ready")
		s.press(ttyCtrlZ)
		s.enter("one")
		s.expect("read one")
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
}
