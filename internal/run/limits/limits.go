// Package limits bounds a run's memory and processes: with a cgroup of its own
// where cgroup v2 is delegated, and with resource limits elsewhere.
package limits

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/sandbox"
)

// Mechanism is what enforces a limit.
type Mechanism string

// The mechanisms. A run with a limit whose mechanism is None is refused.
const (
	Cgroup Mechanism = "cgroup v2"
	Rlimit Mechanism = "rlimit"
	Timer  Mechanism = "timer"
	None   Mechanism = "none"
)

// Limit says how one limit is enforced. Its JSON form is part of
// "sbx doctor --json" and of reports.
type Limit struct {
	Name string `json:"name"`
	// Value is in seconds, bytes or processes, and absent from doctor's output.
	Value     float64   `json:"value,omitempty"`
	Mechanism Mechanism `json:"mechanism"`
	// Bounds says what the mechanism does and does not bound.
	Bounds string `json:"bounds"`
}

var (
	timeoutByTimer = Limit{Name: "timeout", Mechanism: Timer,
		Bounds: "wall-clock time; every process gets SIGTERM, then SIGKILL"}
	memoryByCgroup = Limit{Name: "memory", Mechanism: Cgroup,
		Bounds: "all processes together, with shared memory and the files they put in memory; swap is off"}
	processesByCgroup = Limit{Name: "processes", Mechanism: Cgroup,
		Bounds: "the command's processes and threads together"}
	processesByRlimit = Limit{Name: "processes", Mechanism: Rlimit,
		Bounds: "processes and threads, approximately: without namespaces the user's other programs share the count"}
)

// Describe says how this host would enforce each limit.
func Describe() []Limit {
	if group, err := newCgroup(profile.Limits{}); err == nil {
		group.remove()
		return []Limit{timeoutByTimer, memoryByCgroup, processesByCgroup}
	}
	return []Limit{timeoutByTimer, memoryWithoutCgroup(), processesWithoutCgroup()}
}

// Bounds are the limits of one run, ready to be put on its command.
type Bounds struct {
	// Limits describes those that are set.
	Limits  []Limit
	Rlimits []sandbox.Rlimit
	group   *cgroup
}

// Prepare chooses a mechanism for each limit that is set, or fails if there is
// none. ownUserNamespace says that the kernel counts the command's processes
// apart from the user's others. The caller calls Release after the run.
func Prepare(want profile.Limits, ownUserNamespace bool) (*Bounds, error) {
	b := &Bounds{}
	b.describe(timeoutByTimer, want.Timeout.Seconds())
	if want.Memory == 0 && want.Processes == 0 {
		return b, nil
	}
	if group, err := newCgroup(want); err == nil {
		b.group = group
		b.describe(memoryByCgroup, float64(want.Memory))
		b.describe(processesByCgroup, float64(want.Processes))
		return b, nil
	}
	return b, b.useRlimits(want, ownUserNamespace)
}

// helperThreads is room for the backend's own threads, which the kernel counts
// against RLIMIT_NPROC along with the command's.
const helperThreads = 20

func (b *Bounds) useRlimits(want profile.Limits, ownUserNamespace bool) error {
	if want.Memory > 0 {
		if err := b.addRlimit(memoryWithoutCgroup(), unix.RLIMIT_DATA, want.Memory, 0); err != nil {
			return err
		}
	}
	if want.Processes == 0 {
		return nil
	}
	others := uint64(helperThreads)
	if !ownUserNamespace {
		others += countUserTasks()
	}
	return b.addRlimit(processesWithoutCgroup(), unix.RLIMIT_NPROC, uint64(want.Processes), others)
}

func (b *Bounds) addRlimit(limit Limit, resource int, value, alreadyUsed uint64) error {
	if limit.Mechanism == None {
		return fmt.Errorf("limits.%s cannot be enforced here: %s", limit.Name, limit.Bounds)
	}
	var current unix.Rlimit
	if err := unix.Getrlimit(resource, &current); err != nil {
		return fmt.Errorf("limits.%s: %w", limit.Name, err)
	}
	// A policy must not raise a limit that the caller had set lower.
	b.Rlimits = append(b.Rlimits, sandbox.Rlimit{Resource: resource, Max: min(value+alreadyUsed, current.Cur)})
	b.describe(limit, float64(value))
	return nil
}

func (b *Bounds) describe(limit Limit, value float64) {
	if value > 0 {
		limit.Value = value
		b.Limits = append(b.Limits, limit)
	}
}

// CgroupProcs is the file through which the command joins its cgroup, or nil.
func (b *Bounds) CgroupProcs() *os.File {
	if b.group == nil {
		return nil
	}
	return b.group.procs
}

// Release removes the cgroup, and says which limits the command ran into where
// the kernel has recorded that.
func (b *Bounds) Release() (notices []string) {
	if b.group == nil {
		return nil
	}
	if b.group.events("memory.events", "oom_kill") > 0 {
		notices = append(notices, "the command reached limits.memory, and the kernel killed a process")
	}
	if b.group.events("pids.events", "max") > 0 {
		notices = append(notices, "the command reached limits.processes, and could not start another process or thread")
	}
	b.group.remove()
	return notices
}
