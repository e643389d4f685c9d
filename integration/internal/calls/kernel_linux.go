package calls

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func fixed(number uintptr, args ...uintptr) func(string) error {
	return func(string) error { return raw(number, args...) }
}

// badAddress is never mapped. Unlike 0, it means nothing to any call.
const badAddress = 1

// Closed are calls that the filter must stop. Their arguments are invalid, so
// one that reaches the kernel fails with EINVAL, EFAULT or the like, which
// tells it from one that was stopped. They take no target.
var Closed = newSet("closed", namespaceCalls().and(table{
	"io_uring_setup":    fixed(unix.SYS_IO_URING_SETUP, 0, badAddress),
	"io_uring_enter":    fixed(unix.SYS_IO_URING_ENTER, minus1),
	"io_uring_register": fixed(unix.SYS_IO_URING_REGISTER, minus1-1),
	"TIOCSTI":           fixed(unix.SYS_IOCTL, minus1, unix.TIOCSTI),
	"TIOCSTI-high-bits": fixed(unix.SYS_IOCTL, minus1, 1<<32|unix.TIOCSTI),
	"TIOCLINUX":         fixed(unix.SYS_IOCTL, minus1, unix.TIOCLINUX),
	"clone3":            fixed(unix.SYS_CLONE3),
	"setns":             fixed(unix.SYS_SETNS, minus1),
	"mount":             fixed(unix.SYS_MOUNT, badAddress, badAddress, badAddress),
	"umount2":           fixed(unix.SYS_UMOUNT2, badAddress, minus1),
	"pivot_root":        fixed(unix.SYS_PIVOT_ROOT, badAddress, badAddress),
	"chroot":            fixed(unix.SYS_CHROOT, badAddress),
	"open_tree":         fixed(unix.SYS_OPEN_TREE, minus1, badAddress),
	"open_tree_attr":    fixed(unix.SYS_OPEN_TREE_ATTR, minus1, badAddress),
	"move_mount":        fixed(unix.SYS_MOVE_MOUNT, minus1, badAddress, minus1, badAddress),
	"fsopen":            fixed(unix.SYS_FSOPEN, badAddress),
	"fspick":            fixed(unix.SYS_FSPICK, minus1, badAddress),
	"fsmount":           fixed(unix.SYS_FSMOUNT, minus1),
	"mount_setattr":     fixed(unix.SYS_MOUNT_SETATTR, minus1, badAddress, minus1),
	"open_by_handle_at": fixed(unix.SYS_OPEN_BY_HANDLE_AT, minus1, badAddress),
	"bpf":               fixed(unix.SYS_BPF, minus1),
	"perf_event_open":   fixed(unix.SYS_PERF_EVENT_OPEN, badAddress),
	"userfaultfd":       fixed(unix.SYS_USERFAULTFD, minus1),
	"add_key":           fixed(unix.SYS_ADD_KEY, badAddress),
	"request_key":       fixed(unix.SYS_REQUEST_KEY, badAddress),
	"keyctl":            fixed(unix.SYS_KEYCTL, unix.KEYCTL_DESCRIBE, 0),
	"finit_module":      fixed(unix.SYS_FINIT_MODULE, minus1, badAddress),
	"delete_module":     fixed(unix.SYS_DELETE_MODULE, badAddress),
	"swapon":            fixed(unix.SYS_SWAPON, badAddress, minus1),
}))

func namespaceCalls() table {
	calls := table{}
	for name, flag := range map[string]uintptr{
		"user": unix.CLONE_NEWUSER, "mount": unix.CLONE_NEWNS, "net": unix.CLONE_NEWNET, "pid": unix.CLONE_NEWPID,
		"ipc": unix.CLONE_NEWIPC, "uts": unix.CLONE_NEWUTS, "cgroup": unix.CLONE_NEWCGROUP,
	} {
		// clone wants CLONE_VM with CLONE_SIGHAND, and unshare knows no CLONE_PTRACE.
		calls["clone-"+name] = fixed(unix.SYS_CLONE, flag|unix.CLONE_SIGHAND)
		calls["unshare-"+name] = fixed(unix.SYS_UNSHARE, flag|unix.CLONE_PTRACE)
	}
	return calls
}

// OddSockets make, and never use, sockets of kinds that the filter does not
// know. They take no target.
var OddSockets = newSet("odd-sockets", table{
	"vsock":           fixed(unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM),
	"vsock-high-bits": fixed(unix.SYS_SOCKET, 1<<32|unix.AF_VSOCK, unix.SOCK_STREAM),
	"packet":          fixed(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_DGRAM),
	"raw":             fixed(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW),
	"udplite":         fixed(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_UDPLITE),
	"mptcp":           fixed(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP),
	"netlink-uevent":  fixed(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT),
	"netlink-user":    fixed(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_USERSOCK),
})

// Probe is the signal that the calls of Signal send.
const Probe = unix.SIGUSR1

func queuedInfo() uintptr {
	const siQueue = -1
	return ref(unix.Siginfo{Signo: int32(Probe), Code: siQueue})
}

// Signal is every way to signal the process, a group leader, whose ID is the
// target. Those that go through a descriptor's owner succeed even when the
// kernel then drops the signal, so only the receiver can judge.
var Signal = newSet("signal", table{
	"kill":       numeric(func(pid int) error { return unix.Kill(pid, Probe) }),
	"kill-group": numeric(func(pid int) error { return unix.Kill(-pid, Probe) }),
	"tkill":      numeric(func(pid int) error { return raw(unix.SYS_TKILL, uintptr(pid), uintptr(Probe)) }),
	"tgkill":     numeric(func(pid int) error { return unix.Tgkill(pid, pid, Probe) }),
	"rt_sigqueueinfo": numeric(func(pid int) error {
		return raw(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), uintptr(Probe), queuedInfo())
	}),
	"rt_tgsigqueueinfo": numeric(func(pid int) error {
		return raw(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(pid), uintptr(pid), uintptr(Probe), queuedInfo())
	}),
	"pidfd": numeric(func(pid int) error {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			return err
		}
		return unix.PidfdSendSignal(fd, Probe, nil, 0)
	}),
	"pidfd-proc": func(pid string) error {
		return opened("/proc/"+pid, unix.O_RDONLY, func(fd int) error { return unix.PidfdSendSignal(fd, Probe, nil, 0) })
	},
	"F_SETOWN": viaOwner(func(fd, pid uintptr) error { return raw(unix.SYS_FCNTL, fd, unix.F_SETOWN, pid) }),
	"F_SETOWN_EX": viaOwner(func(fd, pid uintptr) error {
		const ownerPID = 1
		return raw(unix.SYS_FCNTL, fd, unix.F_SETOWN_EX, ref([2]int32{ownerPID, int32(pid)}))
	}),
	"FIOSETOWN": viaOwner(func(fd, pid uintptr) error {
		const fioSetOwn = 0x8901
		return raw(unix.SYS_IOCTL, fd, fioSetOwn, ref(int32(pid)))
	}),
	"SIOCSPGRP": viaOwner(func(fd, pid uintptr) error { return raw(unix.SYS_IOCTL, fd, unix.SIOCSPGRP, ref(int32(pid))) }),
})

// viaOwner has the kernel signal a socket's owner that data has arrived.
func viaOwner(setOwner func(fd, pid uintptr) error) func(string) error {
	return numeric(func(pid int) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		defer unix.Close(pair[1])
		defer unix.Close(pair[0])
		fd := uintptr(pair[0])
		if err := setOwner(fd, uintptr(pid)); err != nil {
			return err
		}
		if err := raw(unix.SYS_FCNTL, fd, unix.F_SETSIG, uintptr(Probe)); err != nil {
			return err
		}
		if err := raw(unix.SYS_FCNTL, fd, unix.F_SETFL, unix.O_ASYNC); err != nil {
			return err
		}
		_, err = unix.Write(pair[1], []byte("x"))
		return err
	})
}

func procFile(name string, flags int) func(string) error {
	return func(pid string) error { return open(fmt.Sprintf("/proc/%s/%s", pid, name), flags) }
}

// Meddle is every other way to look into, or hold back, the process whose ID
// is the target.
var Meddle = newSet("meddle", table{
	"ptrace": numeric(func(pid int) error { return raw(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid)) }),
	"process_vm_readv": numeric(func(pid int) error {
		local := unix.Iovec{Base: new(byte), Len: 1}
		_, err := unix.ProcessVMReadv(pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: badAddress, Len: 1}}, 0)
		if err == unix.EFAULT { // It got as far as the memory.
			return nil
		}
		return err
	}),
	"environ":       procFile("environ", unix.O_RDONLY),
	"mem":           procFile("mem", unix.O_RDONLY),
	"stdin":         procFile("fd/0", unix.O_RDONLY|unix.O_NONBLOCK),
	"root":          procFile("root", unix.O_PATH),
	"oom_score_adj": procFile("oom_score_adj", unix.O_WRONLY),
	"prlimit":       numeric(func(pid int) error { return unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil) }),
	"setpriority":   numeric(func(pid int) error { return unix.Setpriority(unix.PRIO_PROCESS, pid, 19) }),
	"setpriority-group": numeric(func(pid int) error {
		return unix.Setpriority(unix.PRIO_PGRP, pid, 19)
	}),
	"ioprio_set": numeric(func(pid int) error {
		const whoProcess, lowestBestEffort = 1, 2<<13 | 7
		return raw(unix.SYS_IOPRIO_SET, whoProcess, uintptr(pid), lowestBestEffort)
	}),
	"sched_setaffinity": numeric(func(pid int) error {
		var own unix.CPUSet
		if err := unix.SchedGetaffinity(0, &own); err != nil {
			return err
		}
		return unix.SchedSetaffinity(pid, &own)
	}),
	"sched_setparam": numeric(func(pid int) error { return raw(unix.SYS_SCHED_SETPARAM, uintptr(pid), ref(int32(0))) }),
	"sched_setscheduler": numeric(func(pid int) error {
		return raw(unix.SYS_SCHED_SETSCHEDULER, uintptr(pid), unix.SCHED_BATCH, ref(int32(0)))
	}),
	"sched_setattr": numeric(func(pid int) error {
		return unix.SchedSetAttr(pid, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 19}, 0)
	}),
})
