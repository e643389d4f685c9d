package stage

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Mode says which namespaces a stage starts in.
type Mode string

// The modes.
const (
	Enclosed    Mode = "enclosed"
	HostNetwork Mode = "host-network" // enclosed, but with the host's network
	Bare        Mode = "bare"
	resumed     Mode = "resumed"
)

// Stage is the parent's handle on a second stage.
type Stage struct {
	PID  int
	Conn *wire.Conn

	reaped sync.Once
}

type spawned struct {
	stage *Stage
	err   error
}

// earlyEnclosed and earlyBare are stages that were spawned before anybody asked.
// The second is spawned only if the first could not be.
var earlyEnclosed, earlyBare atomic.Pointer[chan spawned]

// spawnEarly overlaps the stage's start, and the kernel's slow making of a
// network namespace, with sbx's own start.
func spawnEarly() {
	enclosed, bare := make(chan spawned, 1), make(chan spawned, 1)
	earlyEnclosed.Store(&enclosed)
	go func() {
		stage, err := start(Enclosed)
		if err != nil {
			earlyBare.Store(&bare)
		}
		enclosed <- spawned{stage, err}
		if err != nil {
			stage, err = start(Bare)
			bare <- spawned{stage, err}
		}
	}()
}

// Spawn starts a second stage. It runs until its connection is closed or its
// command ends, and the caller reaps it.
func Spawn(mode Mode) (*Stage, error) {
	early := &earlyEnclosed
	if mode == Bare {
		early = &earlyBare
	}
	if result := early.Swap(nil); result != nil {
		ready := <-*result
		if mode != HostNetwork {
			return ready.stage, ready.err
		}
		if ready.err == nil {
			ready.stage.Abandon()
		}
	}
	stage, err := start(mode)
	// A host may refuse only network namespaces.
	if err == nil {
		if result := earlyBare.Swap(nil); result != nil {
			if ready := <-*result; ready.err == nil {
				ready.stage.Abandon()
			}
		}
	}
	return stage, err
}

// Abandon ends a stage that has started nothing, and reaps it in the background.
func (s *Stage) Abandon() {
	sys.Close(s.Conn.FD)
	go s.Reap()
}

// Reap waits until the stage is gone.
func (s *Stage) Reap() {
	s.reaped.Do(func() {
		for {
			if _, err := unix.Wait4(s.PID, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
}

func start(mode Mode) (*Stage, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, sys.Wrap("socketpair", err)
	}
	child, err := fork(mode, pair[1])
	sys.Close(pair[1])
	if err != nil {
		sys.Close(pair[0])
		return nil, err
	}
	stage := &Stage{PID: child.PID, Conn: &wire.Conn{FD: pair[0]}}
	if mode != Bare {
		err = mapIDs(child.PID)
	}
	if _, failure := child.Receive(); failure != nil {
		err = failure
	}
	if err != nil {
		stage.Abandon()
		return nil, err
	}
	return stage, nil
}

func fork(mode Mode, channel int) (*spawn.Child, error) {
	program, err := spawn.New(0)
	if err != nil {
		return nil, err
	}
	// In a group of its own the stage misses the signals meant for sbx's job.
	program.Add("setpgid", unix.SYS_SETPGID)
	program.Add("keeping the channel open", unix.SYS_FCNTL, uintptr(channel), unix.F_SETFD)
	// Growing the descriptor table stalls a process with threads for milliseconds
	// at each doubling. Now there is only one thread, and the table survives exec.
	program.Add("making room for descriptors", unix.SYS_FCNTL, uintptr(channel), unix.F_DUPFD_CLOEXEC, 1000).Optional()
	var namespaces uintptr
	if mode != Bare {
		namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
		// No mount of the stage's may propagate to the host. Done here, this also
		// shows early that a host lets namespaces be made but not used.
		program.Add("making mounts private in new namespaces", unix.SYS_MOUNT, 0, program.String("/"), 0, unix.MS_REC|unix.MS_PRIVATE)
		keepCapabilities(program)
	}
	if mode == Enclosed {
		namespaces |= unix.CLONE_NEWNET
	}
	program.RestoreSignals(0)
	program.Exec([]string{selfPath}, arguments(mode, channel), environment())
	child, err := program.Fork(namespaces)
	if namespaces == 0 {
		return child, sys.Wrap("fork", err)
	}
	return child, sys.Wrap("creating namespaces", err)
}

// keepCapabilities carries what the set-up needs across exec, which would
// otherwise take it all from a process that is not root in its namespace.
func keepCapabilities(program *spawn.Program) {
	needed := []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP}
	if unix.Geteuid() == 0 {
		needed = append(needed, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER)
	}
	var set uint32
	for _, capability := range needed {
		set |= 1 << capability
	}
	header, data := sys.Capabilities(set, set)
	program.Add("keeping capabilities", unix.SYS_CAPSET, spawn.Address(program, header), spawn.Address(program, data))
	for _, capability := range needed {
		program.Add("keeping capabilities", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
}

// mapIDs gives the user its own ids in the namespace. Root maps every id that
// it can, so that other users' files keep their owners.
func mapIDs(pid int) error {
	for _, ids := range []struct {
		file string
		own  int
	}{{"uid_map", unix.Geteuid()}, {"gid_map", unix.Getegid()}} {
		path := sys.ProcPath(pid, ids.file)
		if unix.Geteuid() == 0 && sys.WriteFile(unix.AT_FDCWD, path, 0, identityMap(ids.file)) == nil {
			continue
		}
		if ids.file == "gid_map" {
			if err := sys.WriteFile(unix.AT_FDCWD, sys.ProcPath(pid, "setgroups"), 0, "deny"); err != nil {
				return sys.Wrap("writing setgroups", err)
			}
		}
		own := strconv.Itoa(ids.own)
		if err := sys.WriteFile(unix.AT_FDCWD, path, 0, own+" "+own+" 1"); err != nil {
			return sys.Wrap("writing "+ids.file, err)
		}
	}
	return nil
}

func identityMap(file string) string {
	own, _ := sys.ReadFile("/proc/self/" + file) // an empty map is refused, and the caller falls back
	var identity strings.Builder
	for line := range strings.Lines(own) {
		if fields := strings.Fields(line); len(fields) == 3 {
			identity.WriteString(fields[0] + " " + fields[0] + " " + fields[2] + "\n")
		}
	}
	return identity.String()
}

// inheritedIgnored is read before sbx handles any signal itself. The Go runtime
// has by then replaced the dispositions of all but HUP, INT and the job-control
// signals.
var inheritedIgnored uint64

// IgnoredSignals returns the set of signals that sbx inherited as ignored.
func IgnoredSignals() uint64 { return inheritedIgnored }

func readIgnoredSignals() (set uint64) {
	for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		if sys.SignalAction(sig, nil).Handler == sys.HandlerIgnore {
			set |= sys.SignalBit(sig)
		}
	}
	return set
}

// inheritedFileLimit is the soft limit on open files that sbx was started with.
var inheritedFileLimit unix.Rlimit

// FileLimit returns the limit on open files that sbx was started with.
func FileLimit() unix.Rlimit { return inheritedFileLimit }

// readFileLimit recovers the limit that package syscall raised for this
// process. It tells nobody the old value, but restores it before any exec, so
// an exec that is bound to fail reveals it.
func readFileLimit() (original unix.Rlimit) {
	var raised unix.Rlimit
	if unix.Prlimit(0, unix.RLIMIT_NOFILE, nil, &raised) != nil {
		return original
	}
	_ = syscall.Exec("", nil, nil)
	_ = unix.Prlimit(0, unix.RLIMIT_NOFILE, &raised, &original)
	return original
}
