package birth

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
)

// A Go program takes milliseconds to reach its first init function, and a run
// needs two of them. So that they start side by side, a build without cgo forks
// the stage before the runtime starts: hook_linux_*.s call beforeRuntime from
// the place where cgo would set itself up. A build with cgo forks later.

// early holds the children of beforeRuntime by mode, and whether each is still to be taken.
var early [Enclosed + 1]struct {
	child   Child
	waiting atomic.Bool
}

func takeEarly(mode Mode) *Child {
	if early[mode].waiting.Swap(false) {
		return &early[mode].child
	}
	return nil
}

// commandLine holds the start of this process's arguments, each ended by a zero byte.
var commandLine struct {
	text [4096]byte
	size int
}

// CommandLine returns enough of the arguments to tell a stage and its
// descriptors, for use before package os has them.
//
//go:nosplit
//go:norace
func CommandLine() string {
	if commandLine.size == 0 {
		fd, _, errno := syscall.RawSyscall6(unix.SYS_OPENAT, 0, cString("/proc/self/cmdline\x00"), unix.O_RDONLY|unix.O_CLOEXEC, 0, 0, 0)
		if errno != 0 {
			return ""
		}
		size, _, errno := syscall.RawSyscall6(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&commandLine.text)), uintptr(len(commandLine.text)), 0, 0, 0)
		if call(unix.SYS_CLOSE, fd, 0, 0); errno == 0 {
			commandLine.size = int(size)
		}
	}
	return unsafe.String(&commandLine.text[0], commandLine.size)
}

// Expected reports whether this process will most likely need a stage.
//
//go:nosplit
//go:norace
func Expected() bool {
	line := CommandLine()
	for i := range len(line) {
		if line[i] == 0 {
			rest := line[i+1:]
			return (startsWith(rest, "exec\x00") || startsWith(rest, "step\x00") || startsWith(rest, "-c\x00")) &&
				call(unix.SYS_PRCTL, filter.MarkerOption, 0, 0) != filter.MarkerErrno
		}
	}
	return false
}

// startsWith does without the runtime's comparison, which asks what the processor can do.
//
//go:nosplit
//go:norace
func startsWith(s, prefix string) bool {
	for i := range len(prefix) {
		if i == len(s) || s[i] != prefix[i] {
			return false
		}
	}
	return true
}

//go:nosplit
//go:norace
func beforeRuntime() {
	// The runtime has yet to fill closed standard descriptors, which a channel would take.
	for fd := range uintptr(3) {
		if call(unix.SYS_FCNTL, fd, unix.F_GETFD, 0) != 0 {
			return
		}
	}
	expected := Expected()
	if expected && !forkEarly(Enclosed) {
		forkEarly(Bare)
	}
	isStage := startsWith(CommandLine(), Name+"\x00")
	if expected || isStage {
		slackenTimers()
	}
	if isStage {
		withholdFiles()
	}
}

var _ = beforeRuntime // only the assembly calls it

//go:nosplit
//go:norace
func forkEarly(mode Mode) bool {
	c := &early[mode].child
	if c.mode = mode; c.prepare() {
		c.forked(c.thread.Fork(c.cloneFlags(), run, unsafe.Pointer(c)))
	}
	early[mode].waiting.Store(true)
	return c.PID != 0
}
