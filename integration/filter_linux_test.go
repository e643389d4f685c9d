package integration

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/calls"
	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestFilterStopsDangerousCalls(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		sandboxed := calls.Closed.Sandboxed(t, w, "")
		sandboxed.WantStopped(t)
		// Programs fall back to older calls only on this errno.
		for _, name := range []string{"io_uring_setup", "clone3"} {
			if sandboxed[name] != unix.ENOSYS {
				t.Errorf("%s: %v, want ENOSYS", name, sandboxed[name])
			}
		}
		// The kernel itself refuses some of the others, depending on its
		// configuration and the user.
		control := calls.Closed.Bare(t, w, "")
		for _, name := range []string{"TIOCSTI", "TIOCSTI-high-bits", "TIOCLINUX", "mount", "chroot", "setns", "clone3", "clone-user", "unshare-user"} {
			if calls.Stopped(control[name]) {
				t.Errorf("the control did not reach the kernel: %s: %v", name, control[name])
			}
		}
	})
}

func TestFilterAllowsOnlyKnownSocketKinds(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		calls.OddSockets.Sandboxed(t, w, "").WantFailure(t)
		if errno := calls.OddSockets.Bare(t, w, "")["netlink-user"]; errno != 0 {
			t.Errorf("the control failed: %v", errno)
		}
	})
}

func TestCommandHasNoPrivileges(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		const none = "\t0000000000000000\n"
		id := w.Identity.UID()
		w.Exec("cat", "/proc/self/status").OK().StdoutHas("NoNewPrivs:\t1\n", "Seccomp:\t2\n",
			"CapInh:"+none, "CapPrm:"+none, "CapEff:"+none, "CapAmb:"+none, fmt.Sprintf("Uid:\t%d\t%[1]d\t%[1]d\t%[1]d\n", id))
	})
}

func init() {
	harness.Register("own-landlock-layer", ownLandlockLayer)
	harness.Register("open-descriptors", func([]string) int {
		for fd := range 1024 {
			// What the Go runtime opens is close-on-exec, unlike anything inherited.
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				fmt.Println(fd)
			}
		}
		return 0
	})
}

func TestCommandInheritsNoneOfSbxsDescriptors(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.With("--allow-domain", "example.com").Exec(harness.Helper, "open-descriptors").OK().StdoutIs("0\n1\n2\n")
	})
}

// With a listener of its own, a command could answer for a dead supervisor.
func TestCommandCannotInstallAListener(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Exec(harness.Helper, "features").OK().StdoutHas("listener=false")
		w.Bare(harness.Helper, "features").OK().StdoutHas("listener=true")
	})
}

// ownLandlockLayer forbids itself to create files, and then tries to.
func ownLandlockLayer([]string) int {
	runtime.LockOSThread()
	handled := uint64(unix.LANDLOCK_ACCESS_FS_MAKE_REG)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno == 0 {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	}
	switch {
	case errno != 0:
		fmt.Println("layer refused")
	case os.WriteFile("file", nil, 0o644) != nil:
		fmt.Println("layer holds")
	default:
		fmt.Println("layer bypassed")
	}
	return 0
}

func TestSupervisorDoesNotBypassTheCommandsOwnLandlockLayer(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Bare(harness.Helper, "own-landlock-layer").OK().StdoutIs("layer holds\n")
		w.Exec(harness.Helper, "own-landlock-layer").OK().StdoutHas("layer").Lacks("bypassed")
		w.WantAbsent("file")
	})
}

func TestDebuggersWorkOnOwnChildren(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("strace", "gdb")
		w.Exec("strace", "-f", "-o", "trace", "sh", "-c", "echo traced > file; /bin/true").OK()
		w.WantFile("file", "traced\n")
		if trace := w.Read("trace"); !strings.Contains(trace, `execve("/bin/true"`) {
			t.Errorf("the trace lacks the grandchild:\n%s", trace)
		}
		w.Exec("gdb", "-nx", "-batch", "-ex", "starti", "-ex", "set *(long *)($sp - 64) = 4242", "-ex", "print *(long *)($sp - 64)", "-ex", "continue", "/bin/true").
			OK().StdoutHas("= 4242", "exited normally")
	})
}
