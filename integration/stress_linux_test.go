package integration

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/procs"
)

// stressMaxMemory is for all of sbx's processes, under load.
const stressMaxMemory = 48 << 20

// stressSize returns full under "make stress", and quick otherwise.
func stressSize(quick, full int) int {
	if os.Getenv("SBX_TEST_STRESS") == "full" {
		return full
	}
	return quick
}

// stressWantNothingLeft waits, since sbx does not make its caller wait for teardown.
func stressWantNothingLeft(t *testing.T, w *harness.World, runs ...int) {
	t.Helper()
	for deadline := time.Now().Add(harness.Patience() / 4); ; time.Sleep(5 * time.Millisecond) {
		survivors := procs.Of(runs...)
		files, err := os.ReadDir(w.Temp)
		if err == nil && len(survivors)+len(files) == 0 {
			return
		}
		if time.Now().After(deadline) {
			for _, survivor := range survivors {
				survivor.Kill()
			}
			t.Fatalf("left behind: processes %+v, temp files %v (%v)", survivors, files, err)
		}
	}
}

func TestStressManySandboxesAtOnce(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		const line = `set -e; echo "$1" >"$TMPDIR/id"; echo ready; cat >/dev/null
			cat "$TMPDIR/id" >"out-$1"; if cat ~/notes.txt || echo >>.git/config; then exit 1; fi 2>/dev/null`
		var running []*harness.Process
		var pids []int
		for i := range stressSize(10, 200) {
			run := w.Start(w.ExecCommand("sh", "-c", line, "sh", strconv.Itoa(i)))
			running, pids = append(running, run), append(pids, run.Pid)
		}
		for _, run := range running {
			run.Await("ready")
		}
		for _, run := range running {
			_ = run.Stdin.Close()
		}
		for i, run := range running {
			run.Wait().OK().StdoutIs("ready\n")
			w.WantFile(fmt.Sprintf("out-%d", i), fmt.Sprintln(i))
		}
		stressWantNothingLeft(t, w, pids...)

		logged := 0
		for record := range strings.Lines(w.Sbx("log", "--json", "--event", "run").OK().Stdout) {
			if json.Valid([]byte(record)) && strings.Contains(record, `"exitCode":0`) {
				logged++
			}
		}
		if logged != len(running) {
			t.Errorf("the audit log has %d of %d runs", logged, len(running))
		}
	})
}

func init() {
	// As a container's first process, this reaps only what it started. It prints how many other processes there are then.
	harness.Register("stress-first-process", func(args []string) int {
		for range 10 {
			if err := exec.Command(args[0], args[1:]...).Run(); err != nil {
				return stressStatus(err)
			}
		}
		processes, err := filepath.Glob("/proc/[0-9]*")
		fmt.Println(len(processes) - 1)
		return stressStatus(err)
	})
}

func TestStressRunsLeaveNoZombiesInAContainer(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		if os.Getuid() != 0 {
			harness.Skip(t, "a PID namespace needs root")
		}
		inContainer := func(args ...string) harness.Result {
			return stressWrapped(w, w.Command(append([]string{harness.Helper, "stress-first-process"}, args...)...), "unshare", "--pid", "--fork", "--mount-proc")
		}
		inContainer("sh", "-c", "sleep 0.1 >/dev/null &").OK().StdoutIs("10\n")
		inContainer(w.Binary, "exec", "--", "true").OK().StdoutIs("0\n")
	})
}

// stressNames lists a tree, but for the audit log's files, which rotate.
func stressNames(root string) (names []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && !strings.HasPrefix(entry.Name(), "audit") {
			names = append(names, path)
		}
		return nil
	})
	return names
}

func TestStressRunsInARowLeakNothing(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		// A descriptor can leak only into the command or a surviving process.
		const line = `mkdir "$TMPDIR/dir"; sleep "$1" & exec ls /proc/self/fd`
		var names []string
		var pids []int
		for i := range stressSize(15, 5000) {
			// Not every run leaves a process to kill, since sbx gives it 100 ms first.
			seconds := "0"
			if i%stressSize(3, 25) == 0 {
				seconds = "600"
			}
			run := w.Start(w.ExecCommand("sh", "-c", line, "sh", seconds))
			run.Wait().OK().StdoutIs("0\n1\n2\n3\n") // 3 is the directory that ls reads
			// Checked in batches, before the kernel can reuse an ID.
			if pids = append(pids, run.Pid); i%50 == 0 {
				stressWantNothingLeft(t, w, pids...)
				pids = nil
			}
			if i == 0 {
				names = stressNames(w.Root)
			}
		}
		stressWantNothingLeft(t, w, pids...)
		if now := stressNames(w.Root); !slices.Equal(now, names) {
			t.Errorf("after the first run: %q\nafter the last: %q", names, now)
		}
	})
}

func init() {
	// stress-denials N DIR FILE fails to make N different files in DIR and to
	// read FILE, by turns.
	harness.Register("stress-denials", func(args []string) int {
		count, _ := strconv.Atoi(args[0])
		for i := range count {
			path, flags := args[2], syscall.O_RDONLY
			if i%2 == 0 {
				path, flags = fmt.Sprintf("%s/%0200d", args[1], i), syscall.O_WRONLY|syscall.O_CREAT
			}
			if _, err := syscall.Open(path, flags, 0o600); err == nil {
				return 1
			}
		}
		return 0
	})
	// stress-refusals N asks the proxy for N different names, and wants each refused.
	harness.Register("stress-refusals", func(args []string) int {
		count, _ := strconv.Atoi(args[0])
		return stressStatus(stressRefusals(count))
	})
	// stress-tunnels N ADDRESS opens N tunnels to an echo server, and uses each
	// before it says "ready" and again at the end of its input.
	harness.Register("stress-tunnels", func(args []string) int {
		count, _ := strconv.Atoi(args[0])
		return stressStatus(stressTunnels(count, args[1]))
	})
}

func stressStatus(err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func stressDialProxy() (net.Conn, error) {
	return net.Dial("tcp", strings.TrimPrefix(os.Getenv("http_proxy"), "http://"))
}

func stressConnect(address string) (net.Conn, error) {
	conn, err := stressDialProxy()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.0\r\n\r\n", address)
	_, err = fmt.Fscanf(conn, "HTTP/1.0 200 Connection established\n\n")
	return conn, err
}

func stressRefusals(count int) error {
	conn, err := stressDialProxy()
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		requests := bufio.NewWriter(conn)
		for i := range count {
			fmt.Fprintf(requests, "GET http://n%060d.invalid/ HTTP/1.1\r\nHost: a\r\n\r\n", i)
		}
		_ = requests.Flush()
	}()
	for answers := bufio.NewReader(conn); count > 0; count-- {
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusForbidden {
			return fmt.Errorf("the proxy answered %s", response.Status)
		}
	}
	return nil
}

func stressTunnels(count int, address string) (err error) {
	tunnels := make([]net.Conn, count)
	for i := range tunnels {
		if tunnels[i], err = stressConnect(address); err != nil {
			return fmt.Errorf("tunnel %d: %w", i, err)
		}
	}
	useAll := func() error {
		for i, tunnel := range tunnels {
			fmt.Fprintln(tunnel, i)
		}
		for i, tunnel := range tunnels {
			var echoed int
			if _, err := fmt.Fscanln(tunnel, &echoed); err != nil || echoed != i {
				return errors.Join(fmt.Errorf("tunnel %d echoed %d", i, echoed), err)
			}
		}
		return nil
	}
	if err := useAll(); err != nil {
		return err
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return useAll()
}

func TestStressOpenTunnels(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		count := stressSize(200, 2000)
		server := netListen(t, "tcp", "127.0.0.1:0")
		var open atomic.Int64
		go func() {
			for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
				open.Add(1)
				go func() {
					_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 16))
					conn.Close()
					open.Add(-1)
				}()
			}
		}()
		address := server.Addr().String()
		run := w.Start(w.With("--allow-domain", address).ExecCommand(harness.Helper, "stress-tunnels", strconv.Itoa(count), address))
		run.Await("ready")
		memory := procs.MemoryOf(procs.Own(run.Pid, w.Binary)).Unshared
		t.Logf("%d tunnels, %d KiB of memory", open.Load(), memory>>10)
		if open.Load() != int64(count) || memory == 0 || memory > stressMaxMemory {
			t.Errorf("want %d tunnels in at most %d KiB", count, stressMaxMemory>>10)
		}
		run.Wait().OK().Quiet()
		harness.Eventually(t, "every tunnel is closed", func() bool { return open.Load() == 0 })
	})
}

func TestStressDenialsStayBounded(t *testing.T) {
	const maxLines, maxReport = 20, 2 << 20
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		count := stressSize(10_000, 1_000_000)
		flood := []string{harness.Helper, "stress-denials", strconv.Itoa(count), w.Outside, w.Notes}
		if !w.Host.HasListener() { // sbx sees no file denials there
			flood = []string{harness.Helper, "stress-refusals", strconv.Itoa(count)}
		}
		run := w.Start(w.With("--explain", "--report", "report.json").ExecCommand(
			append([]string{"sh", "-ec", `"$@"; echo ready; exec cat`, "sh"}, flood...)...))
		run.Await("ready")
		memory := procs.MemoryOf(procs.Own(run.Pid, w.Binary))
		result := run.Wait().OK()

		content := w.Read("report.json")
		var report struct {
			Denials        []struct{ Count int }
			OmittedDenials int
		}
		if err := json.Unmarshal([]byte(content), &report); err != nil {
			t.Fatal(err)
		}
		counted := report.OmittedDenials
		for _, denial := range report.Denials {
			counted += denial.Count
		}
		t.Logf("%d of %d denials counted, %d KiB of memory, a report of %d bytes", counted, count, memory.Unshared>>10, len(content))
		if len(report.Denials) == 0 || report.OmittedDenials == 0 || counted < count {
			t.Error("the report must list some denials, and count all the others")
		}
		if memory.Unshared == 0 || memory.Unshared > stressMaxMemory || strings.Count(result.Stderr, "\n") > maxLines || len(content) > maxReport {
			t.Errorf("too much, with this on standard error:\n%.4000s", result.Stderr)
		}
		if w.Host.HasListener() {
			w.Bare(flood...).Fails() // the control: the first open works
		}
	})
}

// stressWrapped runs a prepared command through another program, which the simulated host does not restrict.
func stressWrapped(w *harness.World, cmd *exec.Cmd, wrapper ...string) harness.Result {
	w.Need(wrapper[0])
	wrapped := exec.Command(w.Which(wrapper[0]), slices.Concat(wrapper[1:], cmd.Args)...)
	wrapped.Dir, wrapped.Env, wrapped.Stdin, wrapped.SysProcAttr = cmd.Dir, cmd.Env, cmd.Stdin, cmd.SysProcAttr
	return w.Run(wrapped)
}
