package launch

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/run/warden"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpltest"
)

// rig is a directory with the stand-ins in it. It is also the workspace.
type rig struct {
	*testing.T
	dir     string
	host    Host
	profile *profile.Profile
}

func newRig(t *testing.T) *rig {
	t.Helper()
	if unavailable != "" && os.Getenv("SBX_TEST_NO_SKIP") != "" {
		t.Fatal(unavailable)
	} else if unavailable != "" {
		t.Skip(unavailable)
	}
	r := rigAt(t.TempDir())
	r.T = t
	r.must(os.Mkdir(r.host.TempRoot, 0o700))
	for _, name := range strings.Fields("sandbox-exec sandbox-exec-nested sandbox-exec-inert sandbox-exec-rejecting log log-refusing sbx") {
		r.must(os.Symlink(r.host.Self, r.path(name)))
	}
	return r
}

func rigAt(dir string) *rig {
	self, _ := os.Executable()
	r := &rig{dir: dir}
	r.host = Host{SandboxExec: r.path("sandbox-exec"), Log: r.path("log"), Self: self, TempRoot: r.path("temp")}
	r.profile = &profile.Profile{Files: access.NewRules([]access.Rule{{Path: "/work/\"é\"", Effect: access.AllowWrite, Class: access.Named}}, true)}
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(options sandbox.Options) sandbox.Sandbox {
	r.Helper()
	box, err := r.host.Open(r.profile, options)
	r.must(err)
	r.Cleanup(func() { box.Close() })
	return box
}

func (r *rig) shell(line string, args ...string) sandbox.Command {
	return sandbox.Command{Args: append([]string{"sh", "-c", line, "sh"}, args...), Env: []string{"PATH=/usr/bin:/bin"}, Dir: r.dir}
}

func (r *rig) start(box sandbox.Sandbox, command sandbox.Command) sandbox.Process {
	r.Helper()
	process, err := box.Start(command)
	r.must(err)
	return process
}

func (r *rig) run(command sandbox.Command) sandbox.Event {
	r.Helper()
	return <-r.start(r.open(sandbox.Options{}), command).Events()
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// read waits for a file to have content.
func (r *rig) read(name string) string {
	r.Helper()
	var content []byte
	r.eventually(name+" is written", func() bool {
		content, _ = os.ReadFile(r.path(name))
		return len(content) > 0
	})
	return strings.TrimSuffix(string(content), "\n")
}

func (r *rig) alive(pidFile string) bool {
	pid, err := strconv.Atoi(r.read(pidFile))
	r.must(err)
	return slices.Contains(livingProcesses(), pid)
}

func (r *rig) tempIsGone() bool {
	entries, err := os.ReadDir(r.host.TempRoot)
	return err == nil && len(entries) == 0
}

// detach leaves a process that has lost its parent, group and session.
const detach = `(setsid sh -c 'trap "" TERM HUP; echo $$ >detached; exec sleep 600' &); until [ -s detached ]; do sleep 0.01; done; `

func TestArgumentsEnvironmentAndStatus(t *testing.T) {
	r := newRig(t)
	command := r.shell(`printf '[%s]' "$@" "$DYLD_X" "$PWD" >out; exit 42`, "", "a\nb", "-D", "\xff")
	command.Env = append(command.Env, "DYLD_X=\xfe")
	if event := r.run(command); event != (sandbox.Event{Status: 42 << 8}) {
		t.Errorf("got %+v", event)
	}
	if got, want := r.read("out"), "[][a\nb][-D][\xff][\xfe]["+r.dir+"]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if event := r.run(r.shell(`kill -TERM $$`)); event.Status.Signal() != syscall.SIGTERM {
		t.Errorf("got %+v", event)
	}
}

func TestSandboxExecGetsThisRunsProfile(t *testing.T) {
	r := newRig(t)
	box := r.open(sandbox.Options{})
	<-r.start(box, r.shell("true")).Events()
	var call invocation
	r.must(json.Unmarshal([]byte(r.read("invocation")), &call))
	given, err := sbpltest.Parse(call.Text, call.Params)
	r.must(err)
	_, port, _ := net.SplitHostPort(box.Proxy().Addr().String())
	for query, want := range map[sbpltest.Query]bool{
		{Operation: "network-outbound", Remote: "localhost:" + port}: true,
		{Operation: "network-outbound", Remote: "localhost:1"}:       false,
		{Operation: "file-write-data", Path: "/work/\"é\"/x"}:        true,
		{Operation: "file-write-data", Path: "/work/x"}:              false,
	} {
		if given.Allows(query) != want {
			t.Errorf("%+v: want %v", query, want)
		}
	}
	if !strings.Contains(call.Text, box.TempDir()+`")`) || len(call.Env) > 0 {
		t.Errorf("temp directory %s, environment %q, profile\n%s", box.TempDir(), call.Env, call.Text)
	}
}

func TestFindsProgramsAsExecvpDoes(t *testing.T) {
	r := newRig(t)
	r.must(os.WriteFile(r.path("plain"), []byte("exit 7\n"), 0o700))
	r.must(os.WriteFile(r.path("data"), nil, 0o600))
	command := sandbox.Command{Args: []string{"plain"}, Env: []string{"PATH=/absent:" + r.path("data") + ":" + r.dir}, Dir: r.dir}
	if event := r.run(command); event.Status.ExitStatus() != 7 {
		t.Errorf("a script without #! gave %+v", event)
	}
	for name, want := range map[string]syscall.Errno{"absent": syscall.ENOENT, "./absent": syscall.ENOENT, "data": syscall.EACCES, "./data": syscall.EACCES} {
		command.Args = []string{name}
		_, err := r.open(sandbox.Options{}).Start(command)
		if got, ok := errors.AsType[*sandbox.ExecError](err); !ok || got.Errno != want {
			t.Errorf("%s: got %v", name, err)
		}
	}
	command.Args, command.Dir = []string{"plain"}, r.path("absent")
	if _, err := r.open(sandbox.Options{}).Start(command); err == nil || !strings.Contains(err.Error(), "cannot enter") {
		t.Errorf("a missing directory gave %v", err)
	}
}

func TestOnlyKeptDescriptorsAreInherited(t *testing.T) {
	r := newRig(t)
	out, err := os.Create(r.path("out"))
	r.must(err)
	defer out.Close()
	for _, fd := range []int{200, 201} {
		r.must(syscall.Dup3(int(out.Fd()), fd, 0))
		defer syscall.Close(fd)
	}
	command := r.shell(`exec ls /proc/self/fd >/dev/fd/201`)
	<-r.start(r.open(sandbox.Options{KeepFDs: []int{201}}), command).Events()
	// 3 is the directory that ls is reading.
	if got := strings.Fields(r.read("out")); !slices.Equal(got, []string{"0", "1", "2", "201", "3"}) {
		t.Errorf("the command has descriptors %v", got)
	}
}

func TestChosenFilesReplaceTheCallers(t *testing.T) {
	r := newRig(t)
	out, err := os.Create(r.path("out"))
	r.must(err)
	defer out.Close()
	extra, err := os.Create(r.path("extra"))
	r.must(err)
	defer extra.Close()
	box := r.open(sandbox.Options{Stdio: [3]*os.File{1: out}, ExtraFiles: []*os.File{nil, extra}})
	<-r.start(box, r.shell(`echo one; { echo leaked >&3; } 2>&- || echo two >&4`)).Events()
	if r.read("out") != "one" || r.read("extra") != "two" {
		t.Errorf("got %q and %q", r.read("out"), r.read("extra"))
	}
}

func TestDetachedCommandHasItsOwnSession(t *testing.T) {
	r := newRig(t)
	for _, detached := range []bool{false, true} {
		name := strconv.FormatBool(detached)
		<-r.start(r.open(sandbox.Options{Detached: detached}), r.shell(`cut -d' ' -f6 /proc/self/stat >`+name)).Events()
	}
	if own, _ := unix.Getsid(0); r.read("false") != strconv.Itoa(own) || r.read("true") == r.read("false") {
		t.Errorf("sessions: own %d, attached %s, detached %s", own, r.read("false"), r.read("true"))
	}
}

func TestRlimits(t *testing.T) {
	r := newRig(t)
	command := r.shell(`echo $(ulimit -Sn) $(ulimit -Hn) >out`)
	command.Rlimits = []sandbox.Rlimit{{Resource: syscall.RLIMIT_NOFILE, Max: 77}}
	r.run(command)
	if got := r.read("out"); got != "77 77" {
		t.Errorf("limits are %s", got)
	}
}

func TestStopsAreReported(t *testing.T) {
	r := newRig(t)
	process := r.start(r.open(sandbox.Options{}), r.shell(`kill -STOP $PPID $$; exit 3`))
	if event := <-process.Events(); event.Status.StopSignal() != syscall.SIGSTOP {
		t.Fatalf("got %+v", event)
	}
	r.must(process.Signal(syscall.SIGCONT, sandbox.Group))
	if event := <-process.Events(); event.Status.ExitStatus() != 3 {
		t.Errorf("got %+v", event)
	}
	if _, open := <-process.Events(); open {
		t.Error("an event follows the end")
	}
}

func TestSignalScopes(t *testing.T) {
	for scope, stopped := range map[sandbox.Scope]int{sandbox.Leader: 1, sandbox.Group: 2, sandbox.Everyone: 3} {
		r := newRig(t)
		process := r.start(r.open(sandbox.Options{}), r.shell(detach+`sleep 600 & echo $! >member; echo $$ >leader; wait`))
		r.read("leader")
		r.must(process.Signal(syscall.SIGSTOP, scope))
		for i, name := range []string{"leader", "member", "detached"} {
			isStopped := func() bool {
				stat, _ := os.ReadFile("/proc/" + r.read(name) + "/stat")
				return strings.Contains(string(stat), ") T ")
			}
			if i < stopped {
				r.eventually(name+" stops", isStopped)
			} else if isStopped() {
				t.Errorf("scope %d reached the %s", scope, name)
			}
		}
	}
}

func TestLeftoversEndAndBystandersDoNot(t *testing.T) {
	r, neighbour := newRig(t), newRig(t)
	bystander := exec.Command("sleep", "600")
	r.must(bystander.Start())
	defer func() { _ = bystander.Process.Kill(); _ = bystander.Wait() }()
	other := neighbour.open(sandbox.Options{})
	neighbour.start(other, neighbour.shell(detach+"sleep 600"))
	neighbour.read("detached")

	event := r.run(r.shell(detach + `sleep 600 & echo $! >member`))
	if event.Leftovers != 2 || r.alive("detached") || r.alive("member") {
		t.Errorf("got %+v", event)
	}
	if !neighbour.alive("detached") || !slices.Contains(livingProcesses(), bystander.Process.Pid) {
		t.Error("a process outside the sandbox was killed")
	}
	if other.Close(); neighbour.alive("detached") || !neighbour.tempIsGone() {
		t.Error("Close left something behind")
	}
}

func TestKillingTheWardenEndsTheGroup(t *testing.T) {
	r := newRig(t)
	box := r.open(sandbox.Options{})
	process := r.start(box, r.shell(`echo $$ >leader; kill -TERM $PPID; until [ -e go ]; do sleep 0.01; done; kill -KILL $PPID; sleep 600`))
	r.read("leader")
	r.must(process.Signal(0, sandbox.Leader)) // TERM did not end it
	r.must(os.WriteFile(r.path("go"), nil, 0o600))
	if event := <-process.Events(); !errors.Is(event.Err, warden.ErrGone) {
		t.Errorf("got %+v", event)
	}
	r.eventually("the command ends", func() bool { return !r.alive("leader") })
	if box.Close(); !r.tempIsGone() {
		t.Error("the temp directory is left")
	}
}

func TestTempDirectory(t *testing.T) {
	r := newRig(t)
	box := r.open(sandbox.Options{})
	if info, err := os.Stat(box.TempDir()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
	<-r.start(box, r.shell(`mkdir kept; echo x >kept/x; ln -s "$PWD/kept" "$1/link"; mkdir -p "$1/a/b"; chmod 0 "$1/a" "$1"`, box.TempDir())).Events()
	if notices := box.Close(); len(notices) > 0 || !r.tempIsGone() || r.read("kept/x") != "x" {
		t.Errorf("notices %q", notices)
	}
	shared := r.path("sbx-shared")
	r.must(os.Mkdir(shared, 0o700))
	box = r.open(sandbox.Options{SharedTemp: shared})
	box.Close()
	_, err := os.Stat(box.TempDir())
	r.must(err)
}

func TestRefusals(t *testing.T) {
	for variant, want := range map[string]string{
		"-nested": "already inside another sandbox", "-inert": "did not confine", "-absent": "does not exist",
		"-rejecting": `unknown operation "no-such-operation"`,
	} {
		r := newRig(t)
		r.host.SandboxExec += variant
		box := r.open(sandbox.Options{})
		if _, err := box.Start(r.shell("echo >ran")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", variant, err)
		}
		box.Close()
		if _, err := os.Stat(r.path("ran")); err == nil || !r.tempIsGone() {
			t.Errorf("%s: the command ran, or the temp directory is left", variant)
		}
	}
}

func TestDescribe(t *testing.T) {
	r := newRig(t)
	hasGap := func(d sandbox.Description, id string) bool {
		return slices.ContainsFunc(d.Gaps, func(gap sandbox.Gap) bool { return gap.ID == id })
	}
	host, err := r.host.Describe()
	if err != nil || len(host.Guarantees) == 0 || !hasGap(host, "trustd") || !hasGap(host, "shared-loopback") {
		t.Errorf("got %+v, %v", host, err)
	}
	r.profile.MacOS.Trustd = true
	if run := r.open(sandbox.Options{}).Description(); !hasGap(run, "trustd") || hasGap(run, "shared-loopback") {
		t.Errorf("got %+v", run)
	}
	for variant, want := range map[string]string{"-nested": nestedCause, "-rejecting": "no-such-operation", "-inert": "did not confine"} {
		r := newRig(t)
		r.host.SandboxExec += variant
		if host, err = r.host.Describe(); err == nil || len(host.Guarantees) > 0 || !strings.Contains(host.Missing[0].Cause, want) || !r.tempIsGone() {
			t.Errorf("%s: got %+v, %v", variant, host, err)
		}
	}
}

func TestDescribeTriesTheRealProfile(t *testing.T) {
	r := newRig(t)
	_, err := r.host.Describe()
	r.must(err)
	for _, want := range []string{"ioctl-command", "/Library/Keychains", "ipc-sysv*", "sh-thd", "PATH_0", "trustd"} {
		if !strings.Contains(r.read("invocation"), want) {
			t.Errorf("the last trial's profile lacks %s", want)
		}
	}
	if !r.tempIsGone() {
		t.Error("the scratch home is left")
	}
}

func TestProxyListensOnBothLoopbackAddresses(t *testing.T) {
	r := newRig(t)
	if probe, err := net.Listen("tcp6", "[::1]:0"); err != nil {
		t.Skip("this host has no IPv6")
	} else {
		r.must(probe.Close())
	}
	box := r.open(sandbox.Options{})
	_, port, _ := net.SplitHostPort(box.Proxy().Addr().String())
	second := box.(sandbox.DualStack).ProxyIPv6()
	if got := second.Addr().String(); got != "[::1]:"+port {
		t.Errorf("the second listener is on %s, and the first on port %s", got, port)
	}
	box.Close()
	if _, err := second.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestServiceListeners(t *testing.T) {
	r := newRig(t)
	taken, err := net.Listen("tcp4", "127.0.0.1:0")
	r.must(err)
	port := taken.Addr().(*net.TCPAddr).AddrPort().Port()
	r.profile.Network.AllowPorts = []profile.Service{{Port: 1}, {Host: "db", Port: port}}
	if _, err := r.host.Open(r.profile, sandbox.Options{}); err == nil || !strings.Contains(err.Error(), "must be free") || !r.tempIsGone() {
		t.Errorf("got %v", err)
	}
	r.must(taken.Close())
	if got := r.open(sandbox.Options{}).Services(); len(got) != 1 || got[0].Listener.Addr().String() != taken.Addr().String() {
		t.Errorf("got %+v", got)
	}
	r.profile.Network.Unrestricted = true
	if box := r.open(sandbox.Options{}); box.Proxy() != nil || len(box.Services()) > 0 {
		t.Error("an unrestricted network has listeners")
	}
}

func TestDenialsArriveBeforeCloseReturns(t *testing.T) {
	r := newRig(t)
	var denials []sandbox.Denial
	options := sandbox.Options{Explain: true, OnDenial: func(d sandbox.Denial) { denials = append(denials, d) }}
	box := r.open(options)
	<-r.start(box, r.shell(`printf '%s\n' "$@" >new; mv new denied`,
		"file-read-data /Users/dev/notes", "network-bind local:*:1", "network-bind local:*:2")).Events()
	notices := box.Close()
	want := []sandbox.Denial{{Kind: sandbox.KindRead, Target: "/Users/dev/notes", Rule: "built-in: not granted", Count: 1}}
	if !slices.Equal(denials, want) || len(notices) != 1 || !strings.Contains(notices[0], "macos.localServers") || r.alive("log.pid") {
		t.Errorf("denials %+v, notices %q", denials, notices)
	}

	for variant, want := range map[string]string{"-refusing": "Must be admin", "-absent": "no such file"} {
		r.host.Log = r.path("log" + variant)
		box = r.open(options)
		event := <-r.start(box, r.shell("exit 5")).Events()
		if notices := box.Close(); event.Status.ExitStatus() != 5 || len(notices) != 1 || !strings.Contains(notices[0], want) {
			t.Errorf("%s: got %+v, %q", variant, event, notices)
		}
	}
}

// standInForSbx runs a shell line as a run would, in a process that a test can
// kill or give a terminal. Its arguments are a mode and the line.
func standInForSbx() {
	r := rigAt(filepath.Dir(os.Args[0]))
	box, err := r.host.Open(r.profile, sandbox.Options{Explain: os.Args[1] == "explain", OnDenial: func(sandbox.Denial) {}})
	if err != nil {
		panic(err)
	}
	if os.Args[1] == "ignoring" {
		signal.Ignore(syscall.SIGQUIT, syscall.SIGTSTP)
	}
	command := r.shell(os.Args[2], box.TempDir())
	command.Foreground = os.Args[1] == "foreground"
	process, err := box.Start(command)
	if err != nil {
		panic(err)
	}
	for event := range process.Events() {
		if event.Status.Stopped() {
			fmt.Println("stopped:", event.Status.StopSignal(), process.Foreground())
			_ = process.Signal(syscall.SIGCONT, sandbox.Group)
		}
	}
	box.Close()
	os.Exit(0)
}

func TestNothingSurvivesAKilledSbx(t *testing.T) {
	r := newRig(t)
	sbx := exec.Command(r.path("sbx"), "explain", detach+`echo >"$1/file"; echo $PPID >warden; echo $$ >leader; sleep 600`)
	sbx.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.must(sbx.Start())
	if !r.alive("leader") || !r.alive("log.pid") || r.tempIsGone() {
		t.Fatal("the run did not start")
	}
	r.must(syscall.Kill(-sbx.Process.Pid, syscall.SIGKILL))
	_ = sbx.Wait()
	for _, name := range []string{"leader", "detached", "warden", "log.pid"} {
		r.eventually(name+" ends", func() bool { return !r.alive(name) })
	}
	r.eventually("the temp directory is removed", r.tempIsGone)
}

func TestTheCommandIgnoresWhatSbxDoes(t *testing.T) {
	r := newRig(t)
	for mode, want := range map[string]uint64{"plain": 0, "ignoring": 1<<(syscall.SIGQUIT-1) | 1<<(syscall.SIGTSTP-1)} {
		output, err := exec.Command(r.path("sbx"), mode, "exec grep SigIgn /proc/self/status").Output()
		var got uint64
		_, scanErr := fmt.Sscanf(string(output), "SigIgn: %x", &got)
		r.must(errors.Join(err, scanErr))
		// The tests themselves may run under nohup, or in the background, and glibc's
		// posix_spawn leaves its own two signals, 32 and 33, ignored.
		if got &^= 1<<(syscall.SIGHUP-1) | 1<<(syscall.SIGINT-1) | 3<<31; got != want {
			t.Errorf("%s: the mask is %x, want %x", mode, got, want)
		}
	}
}

func TestTerminal(t *testing.T) {
	for mode, want := range map[string]string{"foreground": "", "background": "stopped: stopped (tty input) <nil>"} {
		r := newRig(t)
		sbx := exec.Command(r.path("sbx"), mode, `read line; echo "got $line"`)
		terminal, err := pty.Start(sbx)
		r.must(err)
		_, err = io.WriteString(terminal, "hello\n")
		r.must(err)
		var lines []string
		for scanner := bufio.NewScanner(terminal); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		r.must(errors.Join(sbx.Wait(), terminal.Close()))
		if got := strings.Join(lines, ""); got != "hello"+want+"got hello" {
			t.Errorf("%s: the terminal shows %q", mode, lines)
		}
		if !strings.Contains(r.read("invocation"), `(literal \"/dev/pts/`) {
			t.Errorf("%s: the profile does not name the terminal", mode)
		}
	}
}
