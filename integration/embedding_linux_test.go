package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/landlock"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

func init() {
	landlock.Init()
	for name, host := range map[string]func(*profile.Profile) error{
		"embed-many": embedMany, "embed-killed": embedKilled, "embed-detached": embedDetached, "embed-closing": embedClosing,
	} {
		harness.Register(name, func([]string) int {
			p, err := profile.Load(profile.Options{})
			if err == nil {
				err = host(p)
			}
			if err != nil {
				fmt.Fprintln(os.Stderr, err)
				return 1
			}
			return 0
		})
	}
}

// embedded is a shell line in a sandbox of this process. It reads descriptor 4.
type embedded struct {
	sandbox.Sandbox
	process sandbox.Process
	input   *os.File
	output  *os.File
}

// embed starts the line from a thread that then ends.
func embed(p *profile.Profile, detached bool, line string) (*embedded, error) {
	in, input, inErr := os.Pipe()
	output, out, outErr := os.Pipe()
	err := errors.Join(inErr, outErr)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	defer out.Close()
	e := &embedded{input: input, output: output}
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread()
		e.Sandbox, err = landlock.Open(p, sandbox.Options{Stdio: [3]*os.File{1: out}, ExtraFiles: []*os.File{nil, in}, Detached: detached})
		if err == nil {
			e.process, err = e.Start(sandbox.Command{Args: []string{"sh", "-c", line}, Env: os.Environ(), Dir: p.Dir})
		}
	})
	thread.Wait()
	return e, err
}

// finish returns the rest of the output, once no process holds it open.
func (e *embedded) finish() (string, sandbox.Event) {
	output, _ := io.ReadAll(e.output)
	end := <-e.process.Events()
	e.Close()
	e.input.Close()
	e.output.Close()
	return string(output), end
}

// hostState describes what a sandbox could change in this process, or leave behind.
func hostState() string {
	var subreaper int32
	var limit unix.Rlimit
	_ = unix.Prctl(unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0, 0, 0)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	inherited, _ := exec.Command("sh", "-c", "ulimit -Sn; umask; pwd; grep -E 'SigIgn|NoNewPrivs|Seccomp' /proc/self/status").Output()
	fds, _ := os.ReadDir("/proc/self/fd")
	children := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return fmt.Sprintf("subreaper %d, limit %v, %d descriptors, %d goroutines, %v, children inherit %q",
		subreaper, limit, len(fds), runtime.NumGoroutine(), children, inherited)
}

func embedMany(p *profile.Profile) error {
	before := hostState()
	other := exec.Command("sh", "-c", "exit 7")
	if err := other.Start(); err != nil {
		return err
	}
	failures := make([]error, 8)
	var all sync.WaitGroup
	for i := range failures {
		all.Go(func() {
			e, err := embed(p, i%2 == 0, `read -r word <&4; [ -e /proc/$$/fd/3 ] || echo "$word"; cat ~/notes.txt 2>/dev/null; read -r _ <&4`)
			if failures[i] = err; err != nil {
				return
			}
			fmt.Fprintln(e.input, i)
			first, _ := bufio.NewReader(e.output).ReadString('\n')
			want := syscall.WaitStatus(0)
			if i < len(failures)/2 {
				fmt.Fprintln(e.input)
			} else {
				want = syscall.WaitStatus(unix.SIGKILL)
				e.Close() // while it runs
			}
			if rest, end := e.finish(); first+rest != fmt.Sprintln(i) || end.Err != nil || end.Status != want {
				failures[i] = fmt.Errorf("sandbox %d printed %q and ended with %+v", i, first+rest, end)
			}
		})
	}
	all.Wait()
	unused, err := landlock.Open(p, sandbox.Options{})
	if err == nil {
		unused.Close()
		_, err = landlock.Describe()
	}
	if _ = other.Wait(); other.ProcessState.ExitCode() != 7 {
		err = errors.Join(err, fmt.Errorf("another child's status was lost: %v", other.ProcessState))
	}
	// A goroutine may be on its last line.
	for deadline := time.Now().Add(10 * time.Second); hostState() != before; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("before: %s\nafter:  %s", before, hostState())
		}
	}
	return errors.Join(append(failures, err)...)
}

func TestManySandboxesLeaveTheirHostProcessAsItWas(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.GitInit()
		w.Run(w.Command("sh", "-c", `ulimit -Sn 500; exec "$0" embed-many`, harness.Helper)).OK().Quiet()
		w.BareSh("cat ~/notes.txt").StdoutHas(harness.Canary)
	})
}

func embedClosing(p *profile.Profile) error {
	e, err := embed(p, true, `echo early; exec >&-; read -r code <&4; exit "$code"`)
	if err != nil {
		return err
	}
	output, _ := io.ReadAll(e.output)
	fmt.Fprintln(e.input, 5)
	_, end := e.finish()
	fmt.Printf("%s%d", output, end.Status.ExitStatus())
	return end.Err
}

func TestAStreamThatTheCommandClosesEndsWhileItRuns(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Run(w.Command(harness.Helper, "embed-closing")).OK().StdoutIs("early\n5")
	})
}

func childOf(pid int) int {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if status, _ := os.ReadFile("/proc/" + entry.Name() + "/status"); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			child, _ := strconv.Atoi(entry.Name())
			return child
		}
	}
	panic(fmt.Sprint("no child of ", pid))
}

func embedKilled(p *profile.Profile) error {
	for depth, role := range []string{"helper", "supervisor"} {
		e, err := embed(p, true, `(setsid sh -c 'echo ready; exec cat <&4' &); exec cat <&4`)
		if err != nil {
			return err
		}
		_, _ = bufio.NewReader(e.output).ReadString('\n')
		victim := os.Getpid()
		for range depth + 1 {
			victim = childOf(victim)
		}
		if err := unix.Kill(victim, unix.SIGKILL); err != nil {
			return err
		}
		_, end := e.finish()
		fmt.Printf("%s: %v\n", role, end.Err != nil && strings.Contains(end.Err.Error(), "was killed"))
	}
	return nil
}

// The host process is no subreaper, so it could not end the daemon itself.
func TestADaemonSurvivesNeitherOfTheHelperProcesses(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Run(w.Command(harness.Helper, "embed-killed")).OK().StdoutIs("helper: true\nsupervisor: true\n")
		wantEmptiedSoon(t, w.Temp)
	})
}

func embedDetached(p *profile.Profile) error {
	signal.Ignore(unix.SIGHUP) // closing the terminal sends it
	master, terminal, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	if err := unix.IoctlSetInt(int(terminal.Fd()), unix.TIOCSCTTY, 0); err != nil {
		return err
	}
	for _, detached := range []bool{false, true} {
		e, err := embed(p, detached, `(true </dev/tty) 2>/dev/null && echo terminal || echo none`)
		if err != nil {
			return err
		}
		output, _ := e.finish()
		fmt.Print(output)
	}
	return nil
}

func TestADetachedCommandHasNoControllingTerminal(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Run(w.Command(harness.Helper, "embed-detached")).OK().StdoutIs("terminal\nnone\n")
	})
}

// Before Landlock ABI 6, only a PID namespace's first process is safe from signals there.
func TestStoppingTheSupervisorDoesNotSwitchOffTheTimeout(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w = withLandlockABI(w, 2).With("--policy", w.Write("~/limits.yaml", "limits: {timeout: 2s}\n"))
		w.Sh(`kill -STOP $PPID && echo stopped; exec sleep 600`).Exits(124).StdoutIs("stopped\n")
	}, harness.On(harness.Full, harness.WSL2))
}

// The launcher's own runtime is far larger than these limits when it takes them on.
func TestTinyLimitsApplyToTheCommandAlone(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w = w.With("--policy", w.Write("~/limits.yaml", "limits: {memory: 16MiB, processes: 1}\n"))
		if !w.Host.HasNamespaces() { // the count would be shared with other tests
			w.Write("~/limits.yaml", "limits: {memory: 16MiB}\n")
		}
		for range 5 {
			w.Exec("echo", strings.Repeat("x", 100_000)).OK().Quiet().StdoutHas("xxx")
		}
	}, harness.As(harness.User))
}

func TestArgumentsAndPathsNeedNotBeUTF8(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		const name = "caf\xe9"
		w.Write(name+"/file", "found\n")
		w.In(w.Path(name)).WithEnv("WORD="+name).Sh(`cat file; echo "$1 $WORD"`, name).OK().StdoutIs("found\n" + name + " " + name + "\n")
	})
}
