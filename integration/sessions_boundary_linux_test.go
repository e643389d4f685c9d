package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() { harness.Register("under-a-filter", underAFilter) }

// underAFilter PROGRAM ARG… runs a program under one more seccomp filter, which allows everything.
func underAFilter(args []string) int {
	runtime.LockOSThread()
	program := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if err == nil {
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
			err = errno
		}
	}
	if err == nil {
		err = unix.Exec("/usr/bin/env", append([]string{"env"}, args...), os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

func TestSessionHolderRefusesADifferentlyConfinedCaller(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		holders := filepath.Join(w.Home, ".local/state/sbx/holders/*")
		filtered := func(s agentSession, line string) harness.Result {
			return w.Bare(slices.Concat([]string{harness.Helper, "under-a-filter", "sbx"}, s.args(line))...)
		}
		// Each of these callers has an address of its own, which will lead to the holder of "one".
		one, two := newSession(t, w, "one"), newSession(t, w, "two")
		filtered(one, "true").OK().Quiet()
		two.call("true").OK().Quiet()
		addresses, _ := filepath.Glob(holders)
		w.Sbx("sessions", "end", "--all").OK()
		at, _ := one.serve("tcp", "127.0.0.1:0")
		target, _ := filepath.Glob(holders)
		if len(addresses) != 2 || len(target) != 1 || slices.Contains(addresses, target[0]) {
			t.Fatalf("want three addresses, have %q and %q", addresses, target)
		}
		for _, address := range addresses {
			w.Bare("ln", "-s", target[0], address).OK()
		}

		two.ask("tcp", at).OK().StdoutIs("pong")
		filtered(one, fmt.Sprintf("%s net-ask tcp %s ping", harness.Helper, at)).Fails().StdoutIs("").StderrHas("holder does not answer")
	}, harness.On(harness.Full, harness.Docker))
}

func TestSessionCallsCannotPlantARebaseStepBetweenThem(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		const todo = ".git/rebase-merge/git-rebase-todo"
		w.GitInit()
		s := newSession(t, w, "one")
		s.call(`echo noop >list; (until [ -e go ]; do sleep 0.01; done; echo 'exec false'; : >done) >>list &`).OK()
		s.call("mkdir .git/rebase-merge && mv list " + todo).OK().Quiet()
		w.Write("go", "")
		harness.Eventually(t, "the background job", func() bool { return w.Exists("done") })
		w.Sbx("sessions", "end").OK()
		w.WantFile(todo, "noop\n")
	}, harness.On(harness.Full, harness.Docker))
}

func TestSessionLogHidesASecretOfALaterCall(t *testing.T) {
	const value = "plainlowercasewords"
	w := harness.New(t)
	newSession(t, w, "one").call("true").OK()
	w.Write("~/.config/sbx/policy.yaml", `commands: {block: [forbidden]}`)
	later := newSession(t, w.WithEnv("LATER_TOKEN="+value), "one")
	later.call(": marker " + value).OK()
	later.call("forbidden " + value).StderrHas("blocked")
	later.call("echo >~/file-" + value).Fails()
	w.Sbx("log", "--json").OK().StdoutHas("marker", `"decision":"blocked"`, `"target":"`+w.Home+"/file-").Lacks(value)
}

func TestSessionLogTiesEachCallToItsOwnRecords(t *testing.T) {
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", `commands: {block: [forbidden]}`)
	s := newSession(t, w, "one")
	callers := map[string]int{}
	for _, line := range []string{"echo >~/first", "echo >~/second", "forbidden third"} {
		// The shell becomes sbx, and so tells its number.
		call := s.Run(s.Command(append([]string{"sh", "-c", `echo $$; exec sbx "$@"`, "sh"}, s.args(line)...)...))
		callers[line], _ = strconv.Atoi(strings.TrimSpace(call.Stdout))
	}
	for line := range strings.Lines(w.Sbx("log", "--json").OK().StdoutHas(`"run"`, `"denial"`, `"approval"`).Stdout) {
		var record struct {
			PID     int
			Command string
		}
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.PID != callers[record.Command] {
			t.Errorf("want the pid %d in %s (%v)", callers[record.Command], line, err)
		}
	}
}
