package launch

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/seatbelt/internal/sbpl"
	"github.com/sbx-run/sbx/seatbelt/internal/sbpltest"
)

// stageVariable counts how often the test binary has started itself.
const stageVariable = "SBX_TEST_LAUNCH_STAGE"

// unavailable says why the stand-in cannot work on this host, or is "".
var unavailable string

// TestMain also plays every other program, chosen by the name of a link to it.
// The tests run in a PID namespace: the warden kills whatever it may signal, and
// a bug in it must have nothing else in reach.
func TestMain(m *testing.M) {
	RunHelper(os.Args)
	switch name := filepath.Base(os.Args[0]); {
	case strings.HasPrefix(name, "sandbox-exec"):
		fmt.Fprintln(os.Stderr, "sandbox-exec:", standInForSandboxExec(name))
		os.Exit(71)
	case strings.HasPrefix(name, "log"):
		standInForLog(name)
	case name == "sbx":
		standInForSbx()
	}
	switch os.Getenv(stageVariable) {
	case "":
		if status, ok := runAgain("1", true); ok {
			os.Exit(status)
		}
		unavailable = "PID namespaces are not available"
	case "1":
		if os.Getpid() != 1 || unix.Mount("proc", "/proc", "proc", 0, "") != nil {
			unavailable = "a fresh /proc cannot be mounted"
			break
		}
		// The warden takes a parent with pid 1 for a dead sbx.
		status, _ := runAgain("2", false)
		os.Exit(status)
	}
	if abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 || abi < 6 {
		unavailable = "Landlock cannot scope signals"
	}
	os.Exit(m.Run())
}

func runAgain(stage string, isolated bool) (status int, started bool) {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), stageVariable+"="+stage), os.Stdout, os.Stderr
	if isolated {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS, Setsid: true, Pdeathsig: syscall.SIGKILL,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
	}
	if cmd.Start() != nil {
		return 1, false
	}
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), true
}

// invocation is what the stand-in for sandbox-exec was given.
type invocation struct {
	sbpl.Program
	Env []string
}

// standInForSandboxExec takes the real one's arguments, checks that the profile
// parses, saves it beside itself and runs the command. Of the profile it
// enforces one rule, the one that this package depends on: Landlock's signal
// scope is Seatbelt's (target same-sandbox).
func standInForSandboxExec(name string) error {
	if name == "sandbox-exec-nested" {
		return fmt.Errorf("sandbox_apply: Operation not permitted")
	}
	call, command, err := parseSandboxExecArgs(os.Args[1:])
	if err != nil {
		return err
	}
	if name == "sandbox-exec-rejecting" {
		call.Text += "(allow no-such-operation)"
	}
	parsed, err := sbpltest.Parse(call.Text, call.Params)
	if err != nil {
		return err
	}
	saved, _ := json.Marshal(call)
	if err := os.WriteFile(filepath.Join(filepath.Dir(os.Args[0]), "invocation"), saved, 0o600); err != nil {
		return err
	}
	runtime.LockOSThread()
	if name != "sandbox-exec-inert" && !parsed.Allows(sbpltest.Query{Operation: "signal"}) {
		if err := scopeSignals(); err != nil {
			return err
		}
	}
	return syscall.Exec(command[0], command, os.Environ())
}

func parseSandboxExecArgs(args []string) (call invocation, command []string, err error) {
	call.Env = os.Environ()
	for ; strings.HasPrefix(args[0], "-") && err == nil; args = args[1:] {
		switch {
		case args[0] == "--":
			return call, args[1:], nil
		case args[0] == "-f":
			var text []byte
			text, err = os.ReadFile(args[1])
			call.Text, args = string(text), args[1:]
		case strings.HasPrefix(args[0], "-D"):
			call.Params = append(call.Params, args[0][2:])
		default:
			err = fmt.Errorf("illegal option %s", args[0])
		}
	}
	return call, args, err
}

func scopeSignals() error {
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_SIGNAL}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// standInForLog cannot see the warden's marks, so it repeats the first until the
// command has written the file "denied". It turns that file's lines into denials,
// late as the real log does, and then repeats the second.
func standInForLog(name string) {
	if name == "log-refusing" {
		fmt.Fprintln(os.Stderr, "log: Must be admin to run 'stream' command")
		os.Exit(64)
	}
	dir := filepath.Dir(os.Args[0])
	_ = os.WriteFile(filepath.Join(dir, "log.pid"), fmt.Append(nil, os.Getpid()), 0o600)
	tag := strings.Split(os.Args[len(os.Args)-1], `"`)[1]
	emit := func(denial string) {
		_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"eventMessage": "Sandbox: sh(1) deny(1) " + denial + "\n" + tag})
	}
	fmt.Println("Filtering the log data")
	var denied []byte
	for ; len(denied) == 0; time.Sleep(5 * time.Millisecond) {
		emit("file-read-metadata " + sbpl.Marker)
		denied, _ = os.ReadFile(filepath.Join(dir, "denied"))
	}
	time.Sleep(100 * time.Millisecond)
	for line := range strings.Lines(string(denied)) {
		emit(strings.TrimSuffix(line, "\n"))
	}
	for ; ; time.Sleep(5 * time.Millisecond) {
		emit("file-read-data " + sbpl.Marker)
	}
}
