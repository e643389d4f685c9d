package randomfs

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Fixed is the directory that every base directory must hold.
const Fixed = "fixed"

const helper = "randomfs"

func init() { harness.Register(helper, run) }

// Openat2 says how far a sequence uses that call.
type Openat2 string

// The extents.
const (
	AnyOpenat2         Openat2 = "any"
	Openat2WithoutPath Openat2 = "no-O_PATH"
	NoOpenat2          Openat2 = "none"
)

// Args is the command that runs a sequence in each base directory, whose name
// is its seed. It prints each log, and an empty line after it.
func Args(steps int, openat2 Openat2, bases ...string) []string {
	return append([]string{harness.Helper, helper, strconv.Itoa(steps), string(openat2)}, bases...)
}

func run(args []string) int {
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	steps, _ := strconv.Atoi(args[0])
	threads := []thread{newThread(), newThread(), newThread()}
	for _, base := range args[2:] {
		seed, err := strconv.ParseUint(filepath.Base(base), 10, 64)
		if err = errors.Join(err, os.Chdir(base)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		s := &sequence{random: rand.New(rand.NewPCG(seed, 0)), base: base, openat2: Openat2(args[1]), slots: [...]int{-1, -1, -1, -1, -1, -1}}
		unix.Umask(0o022)
		for range steps {
			pick(s, threads...).do(func() { fmt.Fprintln(out, s.step()) })
		}
		fmt.Fprintln(out)
		for slot := range s.slots {
			s.store(slot, -1)
		}
	}
	return 0
}

// thread runs functions on one OS thread that has no capabilities, so that
// root meets the same permission checks bare as in the sandbox.
type thread chan func()

func newThread() thread {
	t := make(thread)
	go func() {
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			panic(err)
		}
		for work := range t {
			work()
		}
	}()
	return t
}

func (t thread) do(work func()) {
	done := make(chan struct{})
	t <- func() {
		defer close(done)
		work()
	}
	<-done
}

type sequence struct {
	random  *rand.Rand
	base    string
	openat2 Openat2
	// slots hold descriptors, or -1. Logs name slots, since the numbers depend
	// on what the Go runtime could open.
	slots [6]int
	// line is the log line of the step in progress.
	line []string
}

func (s *sequence) step() string {
	s.line = nil
	outcome := "ok"
	if err := pick(s, operations...)(s); err != nil {
		outcome = err.Error()
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			outcome = unix.ErrnoName(errno)
		}
	}
	return strings.ReplaceAll(strings.Join(s.line, " "), s.base, "BASE") + " = " + outcome
}

func (s *sequence) log(format string, args ...any) {
	s.line = append(s.line, fmt.Sprintf(format, args...))
}

func pick[T any](s *sequence, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *sequence) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *sequence) store(slot, fd int) {
	if s.slots[slot] >= 0 {
		unix.Close(s.slots[slot])
	}
	s.slots[slot] = fd
}

func (s *sequence) slot() int {
	slot := s.random.IntN(len(s.slots))
	s.log("fd#%d", slot)
	return slot
}

func (s *sequence) descriptor() int { return s.slots[s.slot()] }

func (s *sequence) name() string { return pick(s, "a", "b", "c", "d", "e") }

// relative is mostly short, so that calls often meet what others made.
func (s *sequence) relative() string {
	path := s.name()
	for s.oneIn(3) {
		path += pick(s, "/", "/", "/", "//", "/./") + s.name()
	}
	switch s.random.IntN(40) {
	case 0, 1, 2:
		return path + "/"
	case 3:
		return path + "/."
	case 4:
		return "./" + path
	case 5:
		return Fixed + "/../" + path
	default:
		return path
	}
}

// path returns a path for a call that takes no directory descriptor.
func (s *sequence) path() string {
	prefix, path := "", s.relative()
	switch s.random.IntN(60) {
	case 0, 1, 2, 3, 4, 5:
		path = s.base + "/" + path
	case 6:
		path = "/proc/self/cwd/" + path
	case 7:
		path = "/proc/thread-self/root" + s.base + "/" + path
	case 8, 9:
		prefix = s.viaDescriptor() + "/"
	case 10:
		s.log("(long name)")
		return strings.Repeat("n", pick(s, unix.NAME_MAX+1, unix.PathMax))
	case 11:
		path = ""
	}
	s.log("%q", path)
	return prefix + path
}

func (s *sequence) viaDescriptor() string {
	dir := pick(s, "/proc/self/fd/", "/dev/fd/")
	s.log("%s", dir)
	return dir + strconv.Itoa(s.descriptor())
}

// followedPath is like path for a call that follows a last link.
func (s *sequence) followedPath() string {
	if s.oneIn(12) {
		if path := s.viaDescriptor(); !strings.HasSuffix(path, "-1") {
			return path
		}
	}
	return s.path()
}

// at returns a directory descriptor and a path.
func (s *sequence) at() (int, string) {
	if s.oneIn(5) {
		return s.descriptor(), s.path()
	}
	return unix.AT_FDCWD, s.path()
}

func (s *sequence) mode() uint32 {
	mode := pick[uint32](s, 0o777, 0o777, 0o777, 0o755, 0o755, 0o700, 0o666, 0o644, 0o500, 0o300, 0o1777, 0o2755, 0o4755, 0)
	s.log("mode=%o", mode)
	return mode
}

// flag returns one of the flags, or more often none.
func (s *sequence) flag(flags ...int) int {
	if !s.oneIn(3) {
		return 0
	}
	flag := pick(s, flags...)
	s.log("flags=%#x", flag)
	return flag
}
