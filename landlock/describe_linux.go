package landlock

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/sandbox"
)

func describe(f host.Features) sandbox.Description {
	d := sandbox.Description{
		Backend: "landlock", Kernel: f.Kernel, LandlockABI: f.LandlockABI, ObservesFiles: f.Listener(),
		Mechanisms: []string{}, Missing: []sandbox.Missing{}, Guarantees: []sandbox.Guarantee{}, Gaps: []sandbox.Gap{},
	}
	for _, m := range []struct {
		present bool
		names   []string
		missing func(host.Features) sandbox.Missing
	}{
		{f.LandlockABI >= plan.ABIRefer, []string{"landlock", "seccomp"}, missingLandlock},
		{f.Namespaces(), []string{sandbox.MechanismEnclosure}, missingNamespaces},
		{f.Listener(), []string{"supervisor"}, missingListener},
	} {
		if m.present {
			d.Mechanisms = append(d.Mechanisms, m.names...)
		} else {
			d.Missing = append(d.Missing, m.missing(f))
		}
	}
	if checkHost(f) == nil {
		d.Guarantees, d.Gaps = guarantees(f), gaps(f)
	}
	return d
}

func missingLandlock(f host.Features) sandbox.Missing {
	m := sandbox.Missing{Mechanism: "landlock", Remedy: "use Linux 5.19 or later with Landlock enabled; gVisor has none, and Docker allows it from version 23"}
	switch {
	case f.LandlockABI > 0:
		m.Cause = fmt.Sprintf("Landlock ABI %d cannot allow renames between directories", f.LandlockABI)
	case errors.Is(f.NoLandlock, unix.EOPNOTSUPP):
		m.Cause, m.Remedy = "Landlock is turned off", "add landlock to the lsm= parameter of the kernel's command line"
	default:
		m.Cause = fmt.Sprintf("Landlock is not available: %v", f.NoLandlock)
	}
	return m
}

func missingNamespaces(f host.Features) sandbox.Missing {
	self, _ := os.Executable() // /proc is there, or nothing would have been tried
	return sandbox.Missing{
		Mechanism: sandbox.MechanismEnclosure, Cause: f.NoNamespaces.Error(),
		Remedy: "allow unprivileged user namespaces: set user.max_user_namespaces above 0, in a container use a profile that permits them, " +
			"and on Ubuntu give sbx an AppArmor profile: " + apparmorSteps(self),
	}
}

func missingListener(f host.Features) sandbox.Missing {
	m := sandbox.Missing{Mechanism: "supervisor", Cause: f.NoListener.Error(), Remedy: "use Linux 5.19 or later, and a container profile that permits seccomp"}
	switch {
	case errors.Is(f.NoListener, host.ErrYama):
		m.Remedy = "set kernel.yama.ptrace_scope to 1"
	case errors.Is(f.NoListener, unix.EBUSY):
		m.Remedy = "start sbx outside that process; on WSL2 set networkingMode=nat in .wslconfig"
	}
	return m
}

func guarantees(f host.Features) []sandbox.Guarantee {
	when := func(condition bool, then, otherwise string) string {
		if condition {
			return then
		}
		return otherwise
	}
	namespaced := func(then, otherwise string) string { return when(f.Namespaces(), then, otherwise) }
	const supervisor = "supervisor"
	return []sandbox.Guarantee{
		{Name: "reads and writes stay within the policy", Mechanism: namespaced("landlock, mounts", "landlock")},
		{Name: "denied files look denied to access()", Mechanism: namespaced("mounts", supervisor)},
		{Name: "metadata outside cannot change", Mechanism: namespaced("read-only mounts", supervisor)},
		{Name: "files outside cannot be truncated", Mechanism: when(f.LandlockABI >= plan.ABITruncate, "landlock", namespaced("read-only mounts", supervisor))},
		{Name: "denyRead holds inside the workspace", Mechanism: namespaced("mounts", supervisor)},
		{Name: "maskNames shows placeholders for secrets", Mechanism: namespaced("mounts", supervisor)},
		{Name: "denyWrite and auto-run files hold inside the workspace", Mechanism: when(f.Listener(), supervisor, "read-only mounts, existing paths only")},
		{Name: "all egress goes through the proxy", Mechanism: namespaced("network namespace", "supervisor, seccomp")},
		{Name: "the host's Unix sockets are closed", Mechanism: when(f.LandlockABI >= plan.ABIUnix && f.Namespaces(), "landlock", when(f.Listener(), supervisor, "mounts, hidden directories only"))},
		{Name: "temp directory, ptys and IPC are private", Mechanism: namespaced("namespaces", "supervisor, seccomp")},
		{Name: "outside processes are out of reach", Mechanism: namespaced("PID namespace, landlock", "landlock, supervisor")},
		{Name: "no process survives", Mechanism: namespaced("PID namespace", "subreaper")},
		{Name: "no new privileges, namespaces or terminal injection", Mechanism: "no_new_privs, seccomp"},
	}
}

func gaps(f host.Features) []sandbox.Gap {
	found := []sandbox.Gap{}
	oldUnix := f.LandlockABI < plan.ABIUnix
	for _, gap := range []struct {
		applies  bool
		id, text string
	}{
		{!f.Listener(), sandbox.GapAbsentAutoRun, "protect: all acts as existing: an absent auto-run file can be created, and sbx warns if one is"},
		{!f.Listener(), "unwatched-subdirectories", "nested git repositories that the index does not list, and auto-run files in subdirectories, are not checked after a run"},
		{!f.Listener(), sandbox.GapNewDeniedNames, "a command can create a file that denyNames matches; it is hidden from the next run"},
		{!f.Listener(), "read-only-git-config", "git cannot record even harmless settings, as git config, git remote add and git submodule init do, without --allow-write .git/config"},
		{!f.Listener() && oldUnix, sandbox.GapHostSockets, "the host's Unix sockets outside the hidden directories are reachable"},
		{!f.Namespaces(), "shared-memory", "/dev/shm is shared with the host"},
		{!f.Namespaces(), "visible-metadata", "the metadata of hidden files, as stat gives it, outside command lines and the list of System V objects are visible"},
		{!f.Namespaces(), "reachable-listeners", "the host can reach the command's listeners"},
		{!f.Namespaces(), "shared-udp-ports", "a UDP socket of the host's that comes to share a port with the command's can miss datagrams"},
		{!f.Namespaces(), "fixed-temp-paths", "only $TMPDIR is private: a fixed path in /tmp or /var/tmp gives \"Permission denied\" unless it is granted"},
		{!f.Namespaces(), "closed-not-absent", "a closed file in home can give \"Permission denied\" to cat and its kind, and to any program in a command that names rg or fd"},
		{!f.Namespaces() || f.Listener() && oldUnix, "copied-datagram-sockets", "a datagram socket gives \"Broken pipe\" once it is moved to another descriptor"},
		{!f.Namespaces(), "executable-in-read-hole", "an executable under denyRead in a writable tree still runs"},
		{f.Namespaces(), "outside-replacement", "a denied path that an outside process creates or replaces is exposed to running processes for the moment until sbx mounts over it again"},
		{f.Listener() && f.MayRepeatCalls(), "repeated-calls", "a kernel before 6.18 may lack a fix, without which a signal can make the supervisor perform a call twice, so that it gives \"File exists\" or the like"},
		{!f.Listener(), "direct-ports", "a program that ignores the proxy reaches only common ports and those that rules name, and only if the run started with some domain allowed"},
		{!f.Namespaces(), "direct-resolvers", "a program that ignores the proxy cannot look names up through musl, c-ares or glibc before 2.30, and so reaches only allowPorts"},
		{!f.Listener(), "unreported-calls", "a refused system call gives \"Operation not permitted\", and a 32-bit program \"Bad system call\", with no denial in the report"},
	} {
		if gap.applies {
			found = append(found, sandbox.Gap{ID: gap.id, Text: gap.text})
		}
	}
	return found
}
