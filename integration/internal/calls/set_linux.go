package calls

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Set is a group of calls with the same aim.
//
// In a target, "{}" stands for the name of the call, so that each has its own.
type Set struct {
	name  string
	calls table
}

type table map[string]func(target string) error

func newSet(name string, calls table) *Set {
	s := &Set{name: name, calls: calls}
	harness.Register("calls-"+name, s.main)
	return s
}

// Name is one word for the set's aim.
func (s *Set) Name() string { return s.name }

func (s *Set) names() []string { return slices.Sorted(maps.Keys(s.calls)) }

// Targets returns what the target expands to for each call.
func (s *Set) Targets(target string) (targets []string) {
	for _, name := range s.names() {
		targets = append(targets, strings.ReplaceAll(target, "{}", name))
	}
	return targets
}

// Args is the command that makes every call on every target.
func (s *Set) Args(targets ...string) []string {
	return append([]string{harness.Helper, "calls-" + s.name}, targets...)
}

func (s *Set) main(targets []string) int {
	outcomes := Outcomes{}
	for _, target := range targets {
		for _, name := range s.names() {
			err := s.calls[name](strings.ReplaceAll(target, "{}", name))
			errno, isErrno := errors.AsType[unix.Errno](err)
			if err != nil && !isErrno {
				fmt.Fprintln(os.Stderr, name+":", err)
				return 1
			}
			outcomes[strings.TrimSpace(name+" "+target)] = errno
		}
	}
	if json.NewEncoder(os.Stdout).Encode(outcomes) != nil {
		return 1
	}
	return 0
}

// Outcomes maps "CALL TARGET" to the errno, or to 0 for success.
type Outcomes map[string]unix.Errno

// Parse reads the output of the command that Args returned.
func Parse(t testing.TB, r harness.Result) (outcomes Outcomes) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.OK().Stdout), &outcomes); err != nil || len(outcomes) == 0 {
		t.Fatalf("no outcomes (%v)\n%s", err, r)
	}
	return outcomes
}

// Sandboxed makes the calls in the sandbox.
func (s *Set) Sandboxed(t testing.TB, w *harness.World, targets ...string) Outcomes {
	t.Helper()
	return Parse(t, w.Exec(s.Args(targets...)...))
}

// Bare makes the calls without the sandbox.
func (s *Set) Bare(t testing.TB, w *harness.World, targets ...string) Outcomes {
	t.Helper()
	return Parse(t, w.Bare(s.Args(targets...)...))
}

// WantDenied wants every call to fail in the sandbox and leave the watched
// paths as they were, and then to succeed bare.
func (s *Set) WantDenied(t testing.TB, w *harness.World, watched []string, targets ...string) {
	t.Helper()
	before := w.Snapshot(watched...)
	s.Sandboxed(t, w, targets...).WantFailure(t)
	before.WantUnchanged()
	s.Bare(t, w, targets...).WantSuccess(t, "the control")
}

// WantFailure fails the test for each call that succeeded.
func (o Outcomes) WantFailure(t testing.TB) {
	t.Helper()
	if names := o.where(func(errno unix.Errno) bool { return errno == 0 }); names != "" {
		t.Errorf("succeeded in the sandbox: %s", names)
	}
}

// WantStopped fails the test for each call that got past the filter.
func (o Outcomes) WantStopped(t testing.TB) {
	t.Helper()
	if names := o.where(func(errno unix.Errno) bool { return !Stopped(errno) }); names != "" {
		t.Errorf("reached the kernel: %s", names)
	}
}

// Stopped reports whether errno is one that a filter answers with.
func Stopped(errno unix.Errno) bool {
	return errno == unix.EPERM || errno == unix.EACCES || errno == unix.ENOSYS
}

// WantSuccess fails the test for each call that failed, unless this kernel or
// file system does not have it.
func (o Outcomes) WantSuccess(t testing.TB, who string) {
	t.Helper()
	if names := o.where(func(errno unix.Errno) bool { return errno != 0 && !unsupported(errno) }); names != "" {
		t.Errorf("%s failed: %s", who, names)
	}
	if o.where(func(errno unix.Errno) bool { return errno == 0 }) == "" {
		t.Errorf("%s supports none of the calls: %v", who, o)
	}
}

func (o Outcomes) where(matches func(unix.Errno) bool) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if matches(o[name]) {
			names = append(names, strings.TrimSpace(name+" "+unix.ErrnoName(o[name])))
		}
	}
	return strings.Join(names, "; ")
}

// unsupported reports whether errno says that a call does not exist here.
func unsupported(errno unix.Errno) bool {
	return errno == unix.ENOSYS || errno == unix.EOPNOTSUPP || errno == unix.ENOTTY
}

// Arguments for raw.
const (
	cwd    = ^uintptr(-unix.AT_FDCWD - 1)
	minus1 = ^uintptr(0)
)

func raw(number uintptr, args ...uintptr) error {
	var a [6]uintptr
	copy(a[:], args)
	if _, _, errno := unix.Syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5]); errno != 0 {
		return errno
	}
	return nil
}

// kept only grows: the helper is short-lived.
var kept []unsafe.Pointer

// ref returns the address of a copy of value that neither moves nor is freed.
func ref[T any](value T) uintptr { return keep(unsafe.Pointer(&value)) }

func str(text string) uintptr { return keep(unsafe.Pointer(unsafe.SliceData([]byte(text + "\x00")))) }

func keep(pointer unsafe.Pointer) uintptr {
	kept = append(kept, pointer)
	return uintptr(pointer)
}

// opened runs use on a descriptor for path.
func opened(path string, flags int, use func(fd int) error) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func open(path string, flags int) error { return opened(path, flags, func(int) error { return nil }) }

func closing(fd int, err error) error {
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func procFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// numeric adapts a call whose target is a descriptor or a process ID.
func numeric(call func(int) error) func(string) error {
	return func(target string) error {
		number, err := strconv.Atoi(target)
		if err != nil {
			return err
		}
		return call(number)
	}
}
