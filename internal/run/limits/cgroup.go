package limits

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile"
)

const cgroupPrefix = "sbx-run-"

var errNotDelegated = errors.New("cgroup v2 is not delegated")

// cgroup is the control group of one run.
type cgroup struct {
	dir   string
	procs *os.File
}

func newCgroup(want profile.Limits) (*cgroup, error) {
	const mount = "/sys/fs/cgroup"
	for line := range strings.Lines(readText("/proc/self/cgroup")) {
		if own, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			parent, settings, err := planCgroup(mount, filepath.Join(mount, own), want)
			if err != nil {
				return nil, err
			}
			return createCgroup(parent, settings)
		}
	}
	return nil, errNotDelegated
}

// planCgroup chooses where the run's cgroup goes and what its files hold.
//
// Only the root can hold both processes and children with controllers, so the
// new cgroup is nearly always a sibling of sbx's own. The command then leaves
// sbx's cgroup, and takes that one's limits along so as not to shed them.
func planCgroup(mount, own string, want profile.Limits) (parent string, settings map[string]string, err error) {
	parent, settings = own, map[string]string{}
	if own != mount {
		parent = filepath.Dir(own)
		for _, name := range []string{"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max", "io.max", "cpuset.cpus", "cpuset.mems"} {
			if value := readText(filepath.Join(own, name)); value != "" {
				settings[name] = value
			}
		}
	}
	controllers := strings.Fields(readText(filepath.Join(parent, "cgroup.subtree_control")))
	if !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids") || !delegated(mount, parent) {
		return "", nil, errNotDelegated
	}
	lower := func(name string, value uint64) {
		if inherited, err := strconv.ParseUint(settings[name], 10, 64); err == nil {
			value = min(value, inherited)
		}
		settings[name] = strconv.FormatUint(value, 10)
	}
	if want.Memory > 0 {
		lower("memory.max", want.Memory)
		lower("memory.swap.max", 0)
	}
	if want.Processes > 0 {
		lower("pids.max", uint64(want.Processes))
	}
	return parent, settings, nil
}

// delegated reports whether dir is ours to add to. Root may write anywhere, but
// must keep out of the parts of the tree that a service manager looks after.
func delegated(mount, dir string) bool {
	if unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) != nil {
		return false
	}
	if os.Geteuid() != 0 || dir == mount {
		return true
	}
	for ; len(dir) > len(mount); dir = filepath.Dir(dir) {
		if _, err := unix.Getxattr(dir, "user.delegate", nil); err == nil {
			return true
		}
	}
	return false
}

func createCgroup(parent string, settings map[string]string) (*cgroup, error) {
	removeAbandoned(parent)
	dir, err := os.MkdirTemp(parent, cgroupPrefix)
	if err != nil {
		return nil, err
	}
	group := &cgroup{dir: dir}
	for name, value := range settings {
		// The swap file is absent from kernels that do not account for swap.
		if err := writeSetting(filepath.Join(dir, name), value); err != nil && name != "memory.swap.max" {
			group.remove()
			return nil, err
		}
	}
	if group.procs, err = os.OpenFile(filepath.Join(dir, "cgroup.procs"), os.O_WRONLY, 0); err != nil {
		group.remove()
		return nil, err
	}
	return group, nil
}

// removeAbandoned removes the cgroups of runs that were killed. The kernel
// refuses to remove one in use, and a young one may be about to be joined.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), cgroupPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = unix.Rmdir(filepath.Join(parent, entry.Name()))
		}
	}
}

// remove waits briefly for killed processes to leave. If they take longer, a
// later run removes the directory.
func (c *cgroup) remove() {
	if c.procs != nil {
		_ = c.procs.Close()
	}
	for try := 0; errors.Is(unix.Rmdir(c.dir), unix.EBUSY) && try < 100; try++ {
		time.Sleep(time.Millisecond)
	}
}

// events returns one counter of a file of "name count" lines.
func (c *cgroup) events(file, counter string) int {
	for line := range strings.Lines(readText(filepath.Join(c.dir, file))) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), counter+" "); ok {
			count, _ := strconv.Atoi(value)
			return count
		}
	}
	return 0
}

// writeSetting writes line by line, since io.max takes one device at a time.
func writeSetting(path, value string) error {
	for line := range strings.Lines(value) {
		if err := os.WriteFile(path, []byte(line), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// readText returns a kernel file's content, or "" if there is no such file.
func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}
