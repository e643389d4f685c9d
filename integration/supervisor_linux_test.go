package integration

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("write-and-run", func([]string) int {
		for i := range 300 {
			name := "./program" + strconv.Itoa(i%150) // each is created, and later overwritten
			err := os.WriteFile(name, []byte("not a program"), 0o755)
			if err == nil {
				err = syscall.Exec(name, []string{name}, nil)
			}
			if err != syscall.ENOEXEC {
				fmt.Println(name, err)
				return 1
			}
		}
		return 0
	})
	harness.Register("share-port", func(args []string) int {
		for _, address := range args {
			listener, err := listenSharingPort(address)
			if err != nil {
				fmt.Println(err)
				return 1
			}
			defer func() { _ = listener.Close() }()
		}
		return 0
	})
	harness.Register("async-input", func([]string) int {
		if _, err := unix.FcntlInt(0, unix.F_SETFL, unix.O_ASYNC); err != nil {
			return 1
		}
		return 0
	})
}

func listenSharingPort(address string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	return config.Listen(context.Background(), "tcp", address)
}

func TestFileJustWrittenIsNotBusy(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Exec(harness.Helper, "write-and-run").OK()
	})
}

func TestCommandCannotJoinAHostServicesPort(t *testing.T) {
	// The kernel lets only the service's own user share its port.
	own := harness.User
	if os.Geteuid() == 0 {
		own = harness.Root
	}
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		service, err := listenSharingPort("127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = service.Close() }()
		_, port, _ := net.SplitHostPort(service.Addr().String())
		w.Bare(harness.Helper, "share-port", "127.0.0.2:"+port, service.Addr().String()).OK()
		w.Exec(harness.Helper, "share-port", "127.0.0.2:"+port, service.Addr().String()).Fails().StdoutHas("address already in use")
		w.Exec(harness.Helper, "share-port", "127.0.0.2:"+port, "127.0.0.2:"+port).OK()
	}, harness.On(harness.Ubuntu, harness.Docker), harness.As(own))
}

func TestGrantInSharedMemoryReachesTheHost(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		dir, err := os.MkdirTemp("/dev/shm", "sbxtest") //nolint:usetesting // the place is the point
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		w.Own(dir)
		w.With("--allow-write", dir).Sh(`echo kept > "$1/file"`, dir).OK()
		w.WantFile(dir+"/file", "kept\n")
	})
}

func TestHoleStaysPinnedAfterItsDirectoryIsMadeAgain(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("infra/prod/file", "first\n")
		policy := w.Write("~/policy.yaml", "filesystem: {protect: existing, denyWrite: [infra/prod]}")
		run := w.Start(w.With("--policy", policy).ExecCommand("sh", "-c",
			`echo ready; read _; while test -w infra/prod; do :; done; touch infra/other || exit 0; mv infra moved`))
		run.Await("ready")
		w.BareSh("mv infra old && rm -r old && mkdir -p infra/prod").OK()
		if _, err := run.Stdin.Write([]byte("\n")); err != nil {
			t.Fatal(err)
		}
		run.Wait().Fails()
		w.WantAbsent("moved")
		w.BareSh("mv infra moved").OK()
	})
}

func TestTerminalCannotBeMadeToSignalOnOldLandlock(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = terminal.Close() }()
		sandboxed := withLandlockABI(w, 5).ExecCommand(harness.Helper, "async-input")
		control := w.BareCommand(harness.Helper, "async-input")
		sandboxed.Stdin, control.Stdin = terminal, terminal
		w.Run(sandboxed).Fails()
		w.Run(control).OK()
	})
}
