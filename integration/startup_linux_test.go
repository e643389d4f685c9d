package integration

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestClosedStandardStreamsAreNotTakenForTheChannel(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Bare("sh", "-c", `exec "$0" exec -c 'for fd in 0 1; do readlink /proc/$$/fd/$fd; done | cat >streams' <&- >&-`, w.Binary).OK()
		w.WantFile("streams", "/dev/null\n/dev/null\n")
	})
}

func TestTheCommandInheritsAffinityAndTimerSlack(t *testing.T) {
	const show = "cat /proc/self/timerslack_ns; grep Cpus_allowed: /proc/self/status"
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		outside := w.BareSh(show).OK().Stdout
		w.Write("~/open.yaml", "network: {unrestricted: true}\n")
		for range 5 {
			w.Exec("sh", "-c", show).OK().StdoutIs(outside)
			w.With("--policy", w.Path("~/open.yaml")).Exec("sh", "-c", show).OK().StdoutIs(outside)
		}
	})
}

// The Go runtime raises it in each of sbx's processes.
func TestTheCommandInheritsTheLimitOnOpenFiles(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		const show = `echo $(ulimit -Sn) $(ulimit -Hn)`
		for limits, want := range map[string]string{"ulimit -Sn 77; ulimit -Hn 900": "77 900\n", "ulimit -n 300": "300 300\n"} {
			w.Bare("sh", "-c", limits+`; exec "$0" exec -c "$1"`, w.Binary, show).OK().StdoutIs(want)
			w.Bare("sh", "-c", limits+`; exec "$0" exec -- "$0" exec -c "$1"`, w.Binary, show).OK().StdoutIs(want)
		}
	})
}

// They are meant for the command, but sbx's own runtime reads them too.
func TestTheGoRuntimesSettingsBreakNothing(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		for _, setting := range []string{"GOMEMLIMIT=1MiB", "GOGC=1", "GOMAXPROCS=1"} {
			w.WithEnv(setting).Exec("env").OK().Quiet().StdoutHas(setting)
		}
	})
}

func init() {
	harness.Register("block-usr1", func(args []string) int {
		runtime.LockOSThread()
		_ = unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGUSR1 - 1)}}, nil)
		fmt.Println(unix.Exec(args[0], args, os.Environ()))
		return 1
	})
	harness.Register("await-usr1", func([]string) int {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, unix.SIGUSR1)
		fmt.Println("ready")
		fmt.Println(<-caught)
		return 0
	})
}

func TestASignalThatTheCallerBlockedIsStillForwarded(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		run := w.Start(w.Command(harness.Helper, "block-usr1", w.Binary, "exec", "--", harness.Helper, "await-usr1"))
		run.Await("ready")
		if err := run.Signal(unix.SIGUSR1); err != nil {
			t.Fatal(err)
		}
		run.Wait().OK().StdoutHas(unix.SIGUSR1.String())
	})
}

// Such a mount answers every question with an error, or never.
func TestAMountWithoutItsServerInTheWorkspaceStopsNothing(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		runtime.LockOSThread() // for good, so that the namespace ends with the test
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err != nil {
			harness.Skip(t, "a private mount needs root: %v", err)
		}
		// The second lies beside the hidden home, and so is granted by name.
		for _, dir := range []string{w.Mkdir("mnt"), w.Mkdir(w.Root + "/mnt")} {
			fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
			if err != nil {
				t.Skip("this machine has no FUSE: ", err)
			}
			options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", fuse.Fd())
			if err := errors.Join(unix.Mount("lost", dir, "fuse", 0, options), fuse.Close()); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }()
			w.Bare("stat", dir).Fails()
		}
		w.Sh("echo made >file").OK().Quiet()
		w.WantFile("file", "made\n")
	})
}
