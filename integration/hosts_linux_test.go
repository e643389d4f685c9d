package integration

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	harness.Register("features", func([]string) int {
		fmt.Printf("uid=%d landlock=%t listener=%t\n", os.Getuid(), harness.LandlockABI() > 0, installListener() == 0)
		return 0
	})
}

// installListener installs a filter that allows everything and has a listener.
func installListener() unix.Errno {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	program := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	return errno
}

// Every other test trusts that a simulated host withholds what it says.
func TestSimulatedHostsWithholdFeatures(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("unshare")
		listener := w.Host.HasListener() || w.Host == harness.None
		w.Run(w.Command(harness.Helper, "features")).OK().
			StdoutIs(fmt.Sprintf("uid=%d landlock=%t listener=%t\n", w.Identity.UID(), w.Host != harness.None, listener))
		if r := w.Run(w.Command("unshare", "-Urm", "true")); (r.Code == 0) != w.Host.HasNamespaces() {
			t.Errorf("want namespaces: %t\n%s", w.Host.HasNamespaces(), r)
		}
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker, harness.WSL2, harness.None, harness.DockerOnWSL))
}
