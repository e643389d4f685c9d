// Package host finds out what this kernel offers to this process, by trying it.
// Whether namespaces work shows only when the helper sets them up.
package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Features describes a host.
type Features struct {
	Kernel string
	UID    int
	// LandlockABI is 0 without Landlock, and NoLandlock then says why.
	LandlockABI int
	NoLandlock  error
	// NoNamespaces and NoListener say why a mechanism is missing, or are nil.
	NoNamespaces error
	NoListener   error
	// TakesSockets: pidfd_getfd works.
	TakesSockets bool
}

// Namespaces reports whether namespaces can be set up.
func (f Features) Namespaces() bool { return f.NoNamespaces == nil }

// Listener reports whether a supervisor can run.
func (f Features) Listener() bool { return f.NoListener == nil }

// WSL1 reports whether this is Windows' emulation of Linux rather than a kernel.
func (f Features) WSL1() bool { return strings.HasSuffix(f.Kernel, "-Microsoft") }

// WSL2 reports whether this is Windows' build of Linux.
func (f Features) WSL2() bool { return strings.Contains(f.Kernel, "microsoft") }

// MayRepeatCalls reports whether the kernel may drop the answer to a trapped call when
// a signal comes at the same moment, and restart the call. Some older series have
// the fix too, which the version does not show.
func (f Features) MayRepeatCalls() bool {
	var major, minor int
	_, err := fmt.Sscanf(f.Kernel, "%d.%d", &major, &minor)
	return err != nil || major < 6 || major == 6 && minor < 18
}

// Probe finds every feature but namespaces.
func Probe() Features { return probed() }

var probed = sync.OnceValue(probe)

// isFiltered reports whether a filter may hold the listener or refuse pidfd_getfd.
func isFiltered() bool {
	mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	return err != nil || mode != 0
}

func probe() Features {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail
	f := Features{Kernel: unix.ByteSliceToString(name.Release[:]), UID: unix.Geteuid(), TakesSockets: true}
	f.LandlockABI, f.NoLandlock = landlockABI()
	if isFiltered() {
		f.NoListener, f.TakesSockets = tryListener(), tryTakingDescriptor()
	} else if _, err := filter.Install(nil, true); !errors.Is(err, unix.EFAULT) {
		f.NoListener = fmt.Errorf("the kernel has no seccomp listener with killable waits: %w", err)
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); string(scope) >= "2" && f.NoListener == nil {
		f.NoListener = ErrYama
	}
	return f
}

// ErrYama means that a supervisor could not read the arguments of calls.
var ErrYama = errors.New("kernel.yama.ptrace_scope is above 1, so a supervisor could not read a call's arguments")

func landlockABI() (int, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0, err
	}
	// Before this fix, scoping refused signals between threads of one process.
	const signalScopeFix = 1 << 1
	if errata, err := ll.LandlockGetErrata(); abi >= plan.ABIScopes && (err != nil || errata&signalScopeFix == 0) {
		abi = plan.ABIScopes - 1
	}
	return abi, nil
}

// onSpareThread calls f on a thread that ends afterwards, with all that f did to it.
func onSpareThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- f() // the thread is never unlocked, so it ends with this goroutine
			return
		}
		// The main thread cannot end. While it is held here, another must serve.
		defer runtime.UnlockOSThread()
		result <- onSpareThread(f)
	}()
	return <-result
}

func installListener() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	listener, err := filter.Install([]unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}, true)
	sys.Close(listener)
	return err
}

func tryListener() error {
	switch err := onSpareThread(installListener); {
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("a parent process holds the one seccomp listener: %w", err)
	case err != nil:
		return fmt.Errorf("creating a seccomp listener: %w", err)
	}
	return nil
}

func tryTakingDescriptor() bool {
	pidfd, err := unix.PidfdOpen(unix.Getpid(), 0)
	if err != nil {
		return false
	}
	taken, err := unix.PidfdGetfd(pidfd, pidfd, 0)
	sys.Close(pidfd)
	if err == nil {
		sys.Close(taken)
	}
	return err == nil
}
