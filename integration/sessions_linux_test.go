package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/procs"
)

func init() { harness.Register("session-serve", sessionServe) }

// sessionServe NETWORK ADDRESS FILE answers "pong" for ever, once it has written its address to the file.
func sessionServe(args []string) int {
	listener, err := net.Listen(args[0], args[1])
	if err == nil {
		err = os.WriteFile(args[2], []byte(listener.Addr().String()), 0o644)
	}
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			fmt.Println("served") // which must not kill it when nobody reads any more
			_, _ = conn.Read(make([]byte, 100))
			_, _ = conn.Write([]byte("pong"))
			_ = conn.Close()
		}
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

// agentSession makes calls as a hook's lines do. The test's process is the agent.
type agentSession struct {
	*harness.World
	t     *testing.T
	id    string
	flags []string
}

func newSession(t *testing.T, w *harness.World, id string, flags ...string) agentSession {
	w.Need("bash")
	t.Cleanup(func() { w.Sbx("sessions", "end", "--all") })
	return agentSession{w, t, id, flags}
}

func (s agentSession) args(line string) []string {
	return append(append([]string{"exec", "--agent", "gemini", "--session", s.id}, s.flags...), "-c", line)
}

func (s agentSession) call(line string) harness.Result {
	s.t.Helper()
	return s.Sbx(s.args(line)...)
}

func (s agentSession) start(line string) *harness.Process {
	return s.Start(s.SbxCommand(s.args(line)...))
}

// serve leaves a server running, and returns its address and its number inside.
func (s agentSession) serve(network, address string) (at, pid string) {
	s.t.Helper()
	out := s.call(fmt.Sprintf(`rm -f at; %s session-serve %s %s at & until [ -s at ]; do sleep 0.01; done; echo $!`, harness.Helper, network, address)).OK().Quiet()
	return s.Read("at"), strings.TrimSpace(out.Stdout)
}

func (s agentSession) ask(network, address string) harness.Result {
	s.t.Helper()
	return s.call(fmt.Sprintf("%s net-ask %s %s ping", harness.Helper, network, address))
}

type listedSession struct {
	ID, Session string
	Holder      int
	Processes   []struct {
		PID     int
		Command string
		Ports   []int
	}
}

func listSessions(t *testing.T, w *harness.World) []listedSession {
	t.Helper()
	var listed struct{ Sessions []listedSession }
	if err := json.Unmarshal([]byte(w.Sbx("sessions", "--json").OK().Stdout), &listed); err != nil {
		t.Fatal(err)
	}
	return listed.Sessions
}

// sleeper leaves a process running that ignores every polite signal, in a session
// of its own. It returns the holder, and a check that the process still lives.
func (s agentSession) sleeper() (holder int, alive func() bool) {
	s.t.Helper()
	s.call(`rm -f up; setsid sh -c 'trap "" TERM HUP INT; : >up; exec sleep 600' & until [ -e up ]; do sleep 0.01; done`).OK()
	for _, listed := range listSessions(s.t, s.World) {
		if listed.Session == s.id && len(listed.Processes) > 0 {
			return listed.Holder, processLives(s.t, listed.Processes[len(listed.Processes)-1].PID)
		}
	}
	s.t.Fatalf("sbx sessions lists no process of %s", s.id)
	return 0, nil
}

// processLives goes by a handle, so that it never speaks of a later process.
func processLives(t *testing.T, pid int) func() bool {
	t.Helper()
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	return func() bool {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready == 0 || err != nil
	}
}

func awaitEnd(t *testing.T, what string, alive func() bool) {
	t.Helper()
	harness.Eventually(t, what+" to end", func() bool { return !alive() })
}

func TestSessionServerIsReachedAndKilledFromLaterCalls(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		at, pid := s.serve("tcp", "127.0.0.1:0")
		for range 2 {
			s.ask("tcp", at).OK().Quiet().StdoutIs("pong")
		}
		w.Sbx("sessions").OK().StdoutHas("gemini session one in "+w.Project, "session-serve", "(port "+netPort(at)+")")

		s.call(`echo kept >"$TMPDIR/file"`).OK()
		elsewhere := newSession(t, w.In(w.Mkdir("~/other")), "one")
		for _, stranger := range []agentSession{newSession(t, w, "two"), elsewhere} {
			stranger.ask("tcp", at).Fails().StdoutIs("")
			stranger.call(`cat "$TMPDIR/file"`).Fails().StdoutIs("")
			stranger.call("grep -qa session-serv[e] /proc/" + pid + "/cmdline && kill -0 " + pid).Fails()
		}
		w.Exec(harness.Helper, "net-ask", "tcp", at, "ping").Fails()

		s.call(`cat "$TMPDIR/file"`).OK().StdoutIs("kept\n")
		s.call("kill " + pid + " && while kill -0 " + pid + " 2>/dev/null; do sleep 0.01; done").OK().Quiet()
		s.ask("tcp", at).Fails()
	})
}

// Before ABI 6 the supervisor alone keeps signals in, and before ABI 9 Unix sockets.
func TestSessionOnOlderLandlock(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = w.TestBuild().WithEnv("SBX_TEST_LANDLOCK_ABI=3")
		s, stranger := newSession(t, w, "one"), newSession(t, w, "two")
		at, pid := s.serve("unix", "socket")
		s.ask("unix", at).OK().StdoutIs("pong")
		stranger.ask("unix", at).Fails()
		stranger.call("grep -qa session-serv[e] /proc/" + pid + "/cmdline && kill -0 " + pid).Fails()
		s.call("kill " + pid + " && while kill -0 " + pid + " 2>/dev/null; do sleep 0.01; done").OK().Quiet()
	}, harness.On(harness.Full, harness.Docker))
}

func TestSessionSharesUnixSocketsButNotTheHosts(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		for _, address := range []string{"$TMPDIR/socket", "socket", fmt.Sprint("@sbx-test-", time.Now().UnixNano())} {
			s.serve("unix", address)
			s.ask("unix", address).OK().Quiet().StdoutIs("pong")
			newSession(t, w, "two").ask("unix", address).Fails()
		}
		w.Start(w.BareCommand(harness.Helper, "session-serve", "unix", "hosts", "ready"))
		harness.Eventually(t, "the host's server", func() bool { return w.Exists("ready") })
		w.Bare(harness.Helper, "net-ask", "unix", "hosts", "ping").OK()
		s.ask("unix", "hosts").Fails()
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}

func TestSessionSignalsReachOnlyItsCommands(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("pkill")
		s := newSession(t, w, "one")
		group := strings.TrimSpace(s.call(`set -m; sh -c 'sleep 601 & sleep 601' & echo $!`).OK().Stdout)
		s.call("sleep 602 &").OK()
		s.call("kill -- -" + group).OK()
		s.call("pkill -fx 'sleep 602' -s $(ps -o sid= -p " + strings.TrimSpace(s.call("sleep 602 & echo $!").Stdout) + ")").OK()
		harness.Eventually(t, "one process to be left", func() bool { return len(listSessions(t, w)[0].Processes) == 1 })

		// Before Landlock could scope signals, that is an accepted gap of namespaces, and
		// without them the supervisor acts as if no outside process were in a group.
		if scoped := harness.LandlockABI() >= 6; w.Host.HasListener() && (scoped || !w.Host.HasNamespaces()) {
			supervisor := strings.TrimSpace(s.call("sleep 603 & echo $PPID").OK().Stdout)
			s.call("kill -0 " + supervisor).Fails()
			refusal := map[bool]string{true: "not permitted", false: "No such process"}[scoped]
			s.call("kill -0 -- -$(ps -o pgid= -p " + supervisor + " | tr -d ' ')").Fails().StderrHas(refusal)
		}
		if holder := strconv.Itoa(listSessions(t, w)[0].Holder); !w.Host.HasNamespaces() {
			w.BareSh("kill -0 " + holder).OK()
			s.call("kill -0 " + holder).Fails()
			w.BareSh("cat /proc/" + holder + "/environ").OK().StdoutHas("HOME=")
			s.call("cat /proc/" + holder + "/environ").Fails().StdoutIs("")
		}
	})
}

func TestSessionBackgroundStaysConfinedAndKeepsTheProxy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		address, log := netServer(t, "tcp", "127.0.0.1:0")
		web, _ := netWebServer(t, "127.0.0.1:0")
		w.Need("curl")
		s := newSession(t, w, "one", "--allow-port", netPort(address), "--allow-port", netPort(web))
		s.call(fmt.Sprintf(`(until [ -e go ]; do sleep 0.01; done
			cat ~/notes.txt >stolen; echo x >%[1]s/planted; echo x >made
			%[2]s net-ask tcp %[3]s late; curl -sf --noproxy '' -x "$HTTP_PROXY" http://%[4]s/ && : >fetched
			curl -s http://denied.invalid/; : >done) &`, w.Outside, harness.Helper, address, web)).OK()
		s.ask("tcp", address).OK()
		w.Write("go", "")
		harness.Eventually(t, "the background job", func() bool { return w.Exists("done") })
		w.WantFile("stolen", "")
		w.WantAbsent(w.Outside + "/planted")
		w.WantFile("made", "x\n")
		w.WantFile("fetched", "")
		log.want(t, "ping", "late")

		// Its denials are told once, and are not those of the call that tells them.
		s.flags = append(s.flags, "--fail-on-denial")
		s.call("true").OK().StderrHas("in the background ((until", "--allow-domain denied.invalid")
		s.call("true").OK().Quiet()
		w.Sbx("log", "--json").OK().StdoutHas(`"target":"denied.invalid:80"`)
	})
}

func TestSessionCallsRunInParallelWithTheirOwnOutcomes(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		const calls = 6
		s := newSession(t, w, "one")
		var running []*harness.Process
		for i := range calls {
			running = append(running, s.start(fmt.Sprintf(
				`: >"$TMPDIR/%[1]d.here"; until set -- "$TMPDIR"/*.here; [ $# = %[2]d ]; do sleep 0.02; done; curl -so /dev/null http://host%[1]d.invalid; cat; exit 1%[1]d`, i, calls)))
		}
		var feeding sync.WaitGroup
		for i, p := range running {
			feeding.Go(func() { _, _ = fmt.Fprint(p.Stdin, "input ", i) })
		}
		feeding.Wait()
		for i, p := range running {
			p.Wait().Exits(10 + i).StdoutIs(fmt.Sprint("input ", i)).StderrHas(fmt.Sprintf("host%d.invalid", i)).Lacks(fmt.Sprintf("host%d.invalid", (i+1)%calls))
		}
		if listed := listSessions(t, w); len(listed) != 1 {
			t.Errorf("want one session, got %+v", listed)
		}
		if runs := strings.Count(w.Sbx("log", "--json").OK().Stdout, `"event":"run"`); runs != calls {
			t.Errorf("the log has %d runs", runs)
		}
	})
}

func TestSessionCallKeepsItsOwnSettings(t *testing.T) {
	w := harness.New(t)
	s := newSession(t, w, "one")
	s.call("true").OK()
	moved := agentSession{w.In(w.Mkdir("sub")).WithEnv("COLOUR=red"), t, "one", []string{"--workspace", w.Project, "--report", "report.json"}}
	moved.Run(moved.Command(append([]string{"sh", "-c", `umask 027; exec sbx "$@" 7<~/notes.txt`, "sh"}, moved.args("pwd; echo $COLOUR; umask; cat /dev/fd/7")...)...)).
		OK().StdoutIs(w.Path("sub") + "\nred\n0027\n" + harness.Canary)
	if !strings.Contains(w.Read("sub/report.json"), `"exitCode": 0`) {
		t.Errorf("the report is %s", w.Read("sub/report.json"))
	}
	if got := s.call("kill -USR1 $$"); got.Signal != unix.SIGUSR1 {
		t.Errorf("the command died of USR1, but sbx: %v", got)
	}
	w.WithEnv("SBX_SESSION_IDLE=soon").Sbx(s.args("touch ran")...).Refused("SBX_SESSION_IDLE")
	w.Write(".sbx.yaml", "comands: {}\n")
	s.call("touch ran").Refused(".sbx.yaml:1")
	w.WantAbsent("ran")
}

func TestSessionInterruptedCallLeavesNothingAndSparesOthers(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		_, alive := s.sleeper()
		for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGKILL} {
			p := s.start(`trap 'exit 9' TERM INT; (trap '' TERM INT; echo ready; exec sleep 700) & wait`)
			p.Await("ready")
			if err := p.Signal(sig); err != nil {
				t.Fatal(err)
			}
			if got := p.Wait(); sig != unix.SIGKILL {
				got.Exits(9)
			}
			harness.Eventually(t, "the call's processes to end", func() bool { return len(listSessions(t, w)[0].Processes) == 1 })
		}
		if !alive() {
			t.Error("an earlier call's process ended too")
		}
	})
}

func TestSessionsEnd(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		one, two, far := newSession(t, w, "one"), newSession(t, w, "two"), newSession(t, w.In(w.Mkdir("~/other")), "far")
		holder, first := one.sleeper()
		holds := processLives(t, holder)
		_, second := two.sleeper()
		_, third := far.sleeper()
		want := func(alive ...bool) {
			t.Helper()
			if got := []bool{first(), second(), third()}; fmt.Sprint(got) != fmt.Sprint(alive) {
				t.Fatalf("alive: %v, want %v", got, alive)
			}
		}
		running := one.start("echo ready; sleep 600")
		running.Await("ready")
		w.Sbx("sessions", "end", "nobody").Refused("nobody")
		one.call("sbx sessions end --all").Refused("outside")
		want(true, true, true)

		w.Sbx("sessions", "end", listSessions(t, w)[0].ID).OK().StdoutHas("session one")
		want(false, true, true)
		running.Wait().Refused(`"sbx sessions end"`)
		awaitEnd(t, "the holder", holds)
		one.call("true").OK()
		w.Sbx("sessions", "end").OK()
		want(false, false, true)
		w.Sbx("sessions", "end", "--all").OK()
		want(false, false, false)
		w.Sbx("sessions").OK().StdoutIs("no session is alive\n")
	})
}

func TestSessionEndsWithItsAgent(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		newSession(t, w, "one")
		w.Write("agent", `bash -c 'timeout 100 sbx exec --agent codex --session one -c "sleep 600 &"; :'; echo ready; read stop`)
		agent := w.Start(w.Command("sh", "agent"))
		agent.Await("ready")
		time.Sleep(600 * time.Millisecond) // the shells between have gone, and the holder has looked
		listed := listSessions(t, w)[0]
		alive, holds := processLives(t, listed.Processes[0].PID), processLives(t, listed.Holder)
		agent.Wait()
		awaitEnd(t, "the background process", alive)
		awaitEnd(t, "the holder", holds)
	})
}

func TestSessionEndsWhenIdle(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		_, alive := s.sleeper()
		s.World = w.WithEnv("SBX_SESSION_IDLE=100ms")
		running := s.start("sleep 0.7; echo ready; cat")
		if running.Await("ready"); !alive() {
			t.Error("the session ended while a call ran")
		}
		running.Wait().OK()
		awaitEnd(t, "the background process", alive)
	}, harness.On(harness.Full, harness.Docker))
}

func TestSessionTimeoutBindsBackgroundProcesses(t *testing.T) {
	w := harness.New(t)
	s := newSession(t, w, "one", "--timeout", "2s")
	s.call("sleep 600 &")
	harness.Eventually(t, "the process to end", func() bool { return len(listSessions(t, w)[0].Processes) == 0 })
}

func TestSessionFollowsThePolicy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		const policy = "~/.config/sbx/policy.yaml"
		w.Write(policy, "filesystem: {denyNames: ['*.key']}\n")
		w.Write("secret", harness.Canary)
		s := newSession(t, w, "one")
		at, _ := s.serve("tcp", "127.0.0.1:0")

		// A wider policy, and rules that sbx derives, apply at once and end nothing.
		s.call("cat ~/notes.txt").Fails()
		w.Write(policy, "filesystem: {denyNames: ['*.key'], allowRead: [~/notes.txt]}\ncommands: {block: [sudo]}\n")
		s.call("cat ~/notes.txt").OK().StdoutIs(harness.Canary)
		w.GitInit()
		w.Write("new.key", harness.Canary)
		s.call("cat new.key").Fails().Lacks(harness.Canary).StderrHas("may still read it")
		s.ask("tcp", at).OK()

		w.Write(policy, "filesystem: {denyNames: ['*.key']}\n")
		s.ask("tcp", at).Fails().StderrHas("ended the session's background processes", "filesystem.allowRead")

		// It takes no further run.
		_, alive := s.sleeper()
		w.Write(".sbx.yaml", "filesystem: {denyRead: [secret]}\ncommands: {block: [sudo]}\n")
		s.call("sudo true").Refused("blocked") // which starts no sandbox
		awaitEnd(t, "the background process", alive)
		s.call("cat secret").Fails().Lacks(harness.Canary).StderrHas("filesystem.denyRead")
	})
}

// ownProcesses lists a holder, its keeper, the first helper, and so on down.
func ownProcesses(holder int) (own []procs.Process) {
	for _, p := range procs.Of(holder) {
		if len(own) == 0 && p.PID == holder || len(own) > 0 && p.Parent == own[len(own)-1].PID {
			own = append(own, p)
		}
	}
	return own
}

func TestSessionSurvivesTheDeathOfItsOwnProcesses(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		for depth := range 4 { // the holder, the keeper, a helper, a supervisor
			holder, alive := s.sleeper()
			own := ownProcesses(holder)
			own[depth].Kill()
			awaitEnd(t, "the background process", alive)
			if depth < 3 {
				awaitEnd(t, "the keeper", func() bool { return len(procs.Of(own[1].PID)) > 0 })
			}
			s.call("echo again").OK().StdoutIs("again\n")
			w.Sbx("sessions", "end").OK()
		}
		running := s.start("echo ready; sleep 600")
		running.Await("ready")
		holder := listSessions(t, w)[0].Holder
		holds := processLives(t, holder)
		procs.Process{PID: holder, Session: holder}.Kill()
		running.Wait().Refused("holder was killed")
		awaitEnd(t, "the holder", holds)
		w.Sbx("sessions").OK().StdoutIs("no session is alive\n")
	})
}

func TestSessionHolderIsOutOfASandboxsReach(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		s.call("true").OK()
		dir := w.In(w.Home).BareSh(`echo .local/state/sbx/holders/*`).OK().Stdout
		connect := fmt.Sprintf("cd ~ && %s net-ask unix %s ''", harness.Helper, strings.TrimSpace(dir))
		w.BareSh(connect).Fails().StderrHas("no answer") // it connected
		s.call(connect).Fails().StderrHas("dial unix")
		s.call(`ls -l /proc/$$/fd`).OK().Lacks("socket:")
		// A line inside the sandbox runs there, and not in the holder.
		s.call("sbx exec --agent gemini --session one --allow-read ~/notes.txt -c 'cat ~/notes.txt'").Fails().Lacks(harness.Canary)
	})
}

func TestSessionWithoutAHolderStillRunsConfined(t *testing.T) {
	w := harness.New(t)
	w.Write("~/.local/state/sbx/holders", "")
	newSession(t, w, "one").call("echo ran; cat ~/notes.txt").Fails().StdoutIs("ran\n").StderrHas("cannot reach the session's servers")
}

func TestSessionHolderDoesNotGrow(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		s := newSession(t, w, "one")
		s.call("true").OK()
		holder := listSessions(t, w)[0].Holder
		held := func() int {
			descriptors, err := os.ReadDir(fmt.Sprint("/proc/", holder, "/fd"))
			if err != nil {
				t.Fatal(err)
			}
			return len(descriptors) + len(procs.Of(holder))
		}
		before := held()
		for range 3 {
			s.call("sleep 0.2 &").OK()
			s.call("no-such-program").Exits(127)
		}
		harness.Eventually(t, "the holder to let go of its calls", func() bool { return held() <= before })
	}, harness.On(harness.Full, harness.Docker))
}

func TestPlainExecKeepsNothingInASession(t *testing.T) {
	w := harness.New(t).WithEnv("SBX_SESSION=one")
	w.Sh("sleep 600 &").OK().StderrHas("ended 1 process")
	w.Sbx("sessions").OK().StdoutIs("no session is alive\n")
}

func TestSessionReviewsWhatTheBackgroundPlants(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		s := newSession(t, w, "one")
		plant := func(name string) (hook string) {
			s.call(fmt.Sprintf(`(until [ -e go-%[1]s ]; do sleep 0.01; done; git init -q %[1]s; cd %[1]s; git commit -qm x --allow-empty; cd ..; git add %[1]s
				printf '#!/bin/sh\n' >%[1]s/.git/hooks/post-checkout; chmod +x %[1]s/.git/hooks/post-checkout; : >done-%[1]s; sleep 600) &`, name)).OK()
			w.Write("go-"+name, "")
			harness.Eventually(t, "the background job", func() bool { return w.Exists("done-" + name) })
			w.WantFile(name+"/.git/hooks/post-checkout", "#!/bin/sh\n")
			return name + "/.git/hooks/post-checkout"
		}
		hook := plant("first")
		s.call("true").OK().StderrHas("warning:", "first")
		w.WantAbsent(hook)
		hook = plant("second")
		w.Sbx("sessions", "end").OK().StderrHas("warning:", "second")
		w.WantAbsent(hook)
	}, harness.On(harness.Full, harness.Docker))
}

func TestSessionPublishesAPortAcrossCalls(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		free := netListen(t, "tcp", "127.0.0.1:0")
		at := free.Addr().String()
		_ = free.Close()
		s := newSession(t, w, "one", "--publish", netPort(at))
		s.call("true").OK()
		s.serve("tcp", at)
		s.ask("tcp", at).OK().Quiet()
		harness.Eventually(t, "the host to reach the server", func() bool {
			answer, _ := netExchange("tcp", at, "ping")
			return answer == "pong"
		})
	})
}

func TestSessionCallHasATerminal(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		newSession(t, w, "one")
		s := startTTYShell(t, w, "sbx exec --agent vscode --session one -c")
		s.enter(`$RUN '(while sleep 0.05; do echo chatter >/dev/tty && echo x >>ticks; done) & stty size </dev/tty; read a; echo "got $a"'`)
		s.expect("24 80")
		s.enter("word")
		s.expect("got word")
		s.expectStatus("0")
		w.Write("ticks", "")
		harness.Eventually(t, "the background job to go on", func() bool { return len(w.Read("ticks")) > 2 })

		s.enter(`$RUN 'echo ready; read a; stty size; echo "then $a"; exec sleep 600'`)
		s.expect("ready")
		s.resize(30, 100)
		s.press(ttyCtrlZ)
		s.expect("Stopped")
		s.enter("fg")
		s.enter("more")
		s.expect("30 100", "then more")
		s.press(ttyCtrlC)
		s.expectStatus("130")
	})
}

func TestShellIsInteractiveAndConfined(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/.bashrc", "alias hi='echo from-rc'\nPS1='mine> '\n")
		s := startTTYShell(t, w.WithEnv("SHELL=/bin/bash"), "")
		s.enter("sbx shell")
		s.expect("(sbx) ")
		s.enter("cat ~/notes.txt; hi; sleep 600 & jobs")
		s.expect("not found", "Running", "(sbx) ")
		s.enter("exit 3")
		s.expect("ended 1 process")
		s.expectStatus("3")
		s.neverShowed(strings.TrimSpace(harness.Canary))
		s.neverShowed(".bash")

		s.enter("sbx shell --allow-read ~/.bashrc")
		s.expect("(sbx) mine> ")
		s.enter("hi; exit")
		s.expect("from-rc")
		s.expectStatus("0")
	})
}
