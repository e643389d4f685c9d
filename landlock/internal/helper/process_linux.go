// Package helper is the processes between sbx and the command. Each is this same
// program, started again in a role:
//
//	sbx                       plans; never confined
//	└─ helper                 sets the sandbox up, keeps its mounts in place, clears it away
//	   └─ supervisor          waits for the command, signals it, answers its trapped calls
//	      └─ launcher         confines itself and becomes the command
//
// Landlock, seccomp and capabilities bind one thread, and a Go program has
// several. Starting a process from one confined thread is what confines all of
// them. So each role holds less privilege than the one above it, and no thread
// that the command could trace shares memory with one that it must not.
//
// Read the files in this order: process (starting a role), client (sbx's side),
// setup (the helper), command (the supervisor) and launcher; then keeper, the role
// that is above the helpers of a group. Package wire has the protocol.
package helper

import (
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// A role's command line is processName, the role, and the numbers of the
// command's descriptors. It inherits those under the same numbers, and its
// connection to the process above under the next one.
const processName = "sbx-stage"

type role string

const (
	keeperRole     role = "keeper"
	helperRole     role = "helper"
	supervisorRole role = "supervisor"
	launcherRole   role = "launcher"
)

// Files maps each descriptor of the command to the one in this process that it is a copy of.
type Files map[int]int

// Numbers returns the command's descriptors in order.
func (f Files) Numbers() []int { return slices.Sorted(maps.Keys(f)) }

// connection is the first number that is neither the command's nor a standard stream's.
func (f Files) connection() int { return slices.Max(append(f.Numbers(), unix.Stderr)) + 1 }

// A role needs nothing that this package does not import, so it does not wait for
// main. The rest of a program's initialisers may be slow or have effects, and
// would run again in each role. Nor can a main that forgets Init ever run as one.
func init() { Init() }

// Init plays this process's role and exits. If it has none, Init returns at once.
func Init() {
	if len(os.Args) < 2 || os.Args[0] != processName {
		return
	}
	runtime.LockOSThread() // what a role does to its thread must stay with it
	if err := play(role(os.Args[1]), os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s is for sbx alone to start: %v\n", processName, err)
		os.Exit(125)
	}
	os.Exit(0)
}

// play fails only if there is no connection to report on.
func play(r role, numbers []string) error {
	files := Files{}
	for _, number := range numbers {
		fd, err := strconv.Atoi(number)
		if err != nil {
			return err
		}
		files[fd] = fd
	}
	conn, err := wire.Adopt(files.connection())
	if err != nil {
		return err
	}
	switch r {
	case keeperRole:
		runKeeper(conn)
	case helperRole:
		runHelper(conn, files)
	case supervisorRole:
		runSupervisor(conn, files)
	case launcherRole:
		runLauncher(conn)
	default:
		return fmt.Errorf("unknown role %q", r)
	}
	return nil
}

// spawn starts a role, which inherits the calling thread's privileges and
// confinement. It returns the new process and a socket that leads to it.
func spawn(r role, files Files, attributes *syscall.SysProcAttr) (pid, socket int, err error) {
	pair, err := wire.Pair()
	if err != nil {
		return 0, -1, err
	}
	defer sys.Close(pair[1])

	const closed = ^uintptr(0)
	table := append(slices.Repeat([]uintptr{closed}, files.connection()), uintptr(pair[1]))
	args := []string{processName, string(r)}
	for _, number := range files.Numbers() {
		table[number], args = uintptr(files[number]), append(args, strconv.Itoa(number))
	}
	// A role gets none of sbx's variables, so it has no secret to lose. Its
	// threads count towards limits.processes, so they must not grow with the machine.
	env := []string{"GOMAXPROCS=4"}
	if r == launcherRole {
		env = []string{"GOMAXPROCS=1"} // so that it starts no thread while it takes on that limit
	}
	pid, err = syscall.ForkExec("/proc/self/exe", args, &syscall.ProcAttr{Dir: "/", Env: env, Files: table, Sys: attributes})
	if err != nil {
		sys.Close(pair[0])
		return 0, -1, err
	}
	return pid, pair[0], nil
}

// withstood are the signals that, left to the Go runtime, would end or stop even a PID 1.
var withstood = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT, unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}

// standGuard makes this process fit to outlive the command and clear up after it.
// It must come after spawn, or the command would inherit the ignored signals.
func standGuard() error {
	signal.Ignore(withstood...)
	return becomeReaper()
}

func becomeReaper() error {
	// Landlock already keeps the command from tracing this process. This is a second barrier.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("refusing tracers: %w", err)
	}
	// Orphans come here rather than to init, so that they can be found and ended.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	return nil
}
