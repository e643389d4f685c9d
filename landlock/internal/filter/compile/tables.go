//go:build generate

package main

import (
	"slices"

	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// piece is one filter.Part. Calls that match no rule are left to later pieces,
// unless only is set: that call then gets the fallback.
type piece struct {
	name     string
	rules    []rule
	only     string
	fallback seccomp.ScmpAction
}

// These repeat package filter's, which cannot be imported before it is generated.
const markerOption, markerErrno, firstSlot, slots = 0x73627821, 0xb58, 960, 64

// Inode-flag ioctls, the same on both architectures.
const ioctlSetFlags, ioctlSetFlags32, ioctlSetXattr = 0x40086602, 0x40046602, 0x401c5820

const socketTypeMask = 0xf

const cwd = 1<<32 + unix.AT_FDCWD

// pieces are in the order of filter.Part.
func pieces(t target) []piece {
	return []piece{
		{name: "Base", rules: base()},
		{name: "KnownSockets", only: "socket", fallback: fail(unix.EPROTONOSUPPORT), rules: knownSockets()},
		{name: "KnownSocketPairs", only: "socketpair", fallback: fail(unix.EOPNOTSUPP), rules: unixSockets("socketpair")},
		// Landlock would refuse TIOCGPTPEER with an errno that programs do not fall back from.
		{name: "NoPtyPeer", rules: ioctls(fail(unix.EPERM), unix.TIOCGPTPEER)},
		{name: "NoOpenat2", rules: calls(fail(unix.ENOSYS), "openat2")},
		{name: "NoOwnLandlock", rules: calls(fail(unix.EOPNOTSUPP), "landlock_create_ruleset", "landlock_restrict_self")},
		{name: "NoAsyncIO", rules: []rule{
			when(fail(unix.EINVAL), "fcntl", is(1, unix.F_SETFL), has(2, unix.O_ASYNC)),
			// nginx does not start if this fails, but works without the signals.
			when(fail(0), "ioctl", is(1, 0x5452 /* FIOASYNC */)),
		}},
		{name: "NoHiddenSends", rules: append(multicastJoins(),
			when(fail(unix.EOPNOTSUPP), "sendto", has(3, unix.MSG_FASTOPEN)),
			when(fail(unix.EOPNOTSUPP), "sendmsg", has(2, unix.MSG_FASTOPEN)),
			when(fail(unix.EOPNOTSUPP), "sendmmsg", has(3, unix.MSG_FASTOPEN)),
		)},
		{name: "Supervised", rules: []rule{
			// Once the supervisor is dead a new listener could answer in its place.
			when(fail(unix.EBUSY), "seccomp", is(0, unix.SECCOMP_SET_MODE_FILTER), has(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
			// The supervisor could not read the arguments of a non-dumpable caller.
			when(fail(0), "prctl", is(0, unix.PR_SET_DUMPABLE), is(1, 0)),
			when(notify, "rt_sigaction", is(0, uint64(unix.SIGCHLD)), notNull(1)),
		}},
		{name: "Execs", rules: calls(notify, "execve", "execveat")},
		{name: "Lookups", rules: append(calls(notify, "stat", "lstat", "chdir"),
			when(notify, "newfstatat", masked(3, unix.AT_EMPTY_PATH, 0)), when(notify, "statx", masked(2, unix.AT_EMPTY_PATH, 0)))},
		{name: "Access", rules: calls(notify, "access", "faccessat", "faccessat2")},
		{name: "MetadataByName", rules: append(
			calls(notify, "chmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchownat", "utime", "utimes", "futimesat",
				"setxattr", "lsetxattr", "setxattrat", "removexattr", "lremovexattr", "removexattrat", "file_setattr"),
			when(notify, "utimensat", notNull(1)))},
		{name: "MetadataByFD", rules: append(
			calls(notify, "fchmod", "fchown", "fsetxattr", "fremovexattr"),
			ioctls(notify, ioctlSetFlags, ioctlSetXattr)...)},
		{name: "TimesByFD", rules: calls(notify, "utimensat")},
		{name: "Sockets", rules: calls(notify, "bind", "listen", "connect")},
		{name: "UDP", rules: []rule{
			when(notify, "socket", is(0, unix.AF_INET), socketType(unix.SOCK_DGRAM)),
			when(notify, "socket", is(0, unix.AF_INET6), socketType(unix.SOCK_DGRAM)),
			when(notify, "sendto", notNull(4)),
		}},
		{name: "Datagrams", rules: append(sendsOnSlots(),
			when(notify, "socket", is(0, unix.AF_UNIX), socketType(unix.SOCK_DGRAM)),
			when(notify, "socketpair", socketType(unix.SOCK_DGRAM)))},
		{name: "IPC", rules: calls(notify, "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl",
			"msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink")},
		{name: "NewSockets", rules: calls(notify, "socket")},
		{name: "Signals", rules: slices.Concat(
			calls(notify, "kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal"),
			[]rule{when(notify, "fcntl", is(1, unix.F_SETOWN))},
			// These name the owner in memory, where another thread could change it.
			[]rule{when(fail(unix.EINVAL), "fcntl", is(1, unix.F_SETOWN_EX))},
			ioctls(fail(unix.EINVAL), 0x8901 /* FIOSETOWN */, unix.SIOCSPGRP))},
		{name: "Kills", rules: calls(notify, "kill", "pidfd_send_signal")},
		{name: "Scheduling", rules: []rule{
			when(notify, "prlimit64", notNull(0), notNull(2)),
			when(notify, "sched_setaffinity", notNull(0)),
			when(notify, "sched_setparam", notNull(0)),
			when(notify, "sched_setscheduler", notNull(0)),
			when(notify, "sched_setattr", notNull(0)),
			when(notify, "setpriority"),
			when(notify, "ioprio_set"),
		}},
		{name: "Writes", rules: slices.Concat(
			opens(unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC),
			calls(notify, "umask", "openat2", "creat", "truncate", "mkdir", "mkdirat", "mknod", "mknodat",
				"symlink", "symlinkat", "link", "linkat", "unlink", "unlinkat", "rmdir",
				"rename", "renameat", "renameat2"))},
		{name: "Reads", rules: append(calls(notify, "openat2"),
			when(notify, "open", masked(1, unix.O_PATH, 0)), when(notify, "openat", masked(2, unix.O_PATH, 0)))},
		{name: "Probes", rules: probes(t)},
		{name: "RuntimeProbes", rules: runtimeProbes(t)},
		{name: "Listings", rules: opens(t.directoryFlag)},
	}
}

func base() []rule {
	rules := slices.Concat(
		// Programs fall back from ENOSYS. io_uring makes calls that no filter
		// sees, and clone3 keeps its flags in memory.
		calls(fail(unix.ENOSYS), "io_uring_setup", "io_uring_enter", "io_uring_register", "clone3", "uselib"),
		calls(fail(unix.EPERM),
			"setns", "mount", "umount2", "pivot_root", "chroot", "open_tree", "open_tree_attr", "move_mount", "mount_setattr",
			"fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at", "fanotify_init",
			"bpf", "perf_event_open", "userfaultfd", "add_key", "request_key", "keyctl", "syslog",
			"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot",
			"swapon", "swapoff", "acct", "quotactl", "quotactl_fd", "vhangup", "iopl", "ioperm"),
		// Typing into the user's terminal, or changing what its keys type.
		ioctls(fail(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCSETD),
		[]rule{when(fail(unix.ENOTTY), "ioctl", masked(1, 0xffffff00, 'K'<<8))},
		// These change a file system through a descriptor opened for reading, unseen by Landlock.
		ioctls(fail(unix.EPERM),
			ioctlSetFlags32, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY,
			unix.FS_IOC_ADD_ENCRYPTION_KEY, unix.FS_IOC_REMOVE_ENCRYPTION_KEY,
			0x40087602, 0x40086604, // FS_IOC_SETVERSION, EXT4_IOC_SETVERSION
			0x40047211,             // FAT_IOCTL_SET_ATTRIBUTES
			0x50009401, 0x50009417, // BTRFS_IOC_SNAP_CREATE, and V2
			0x5000940e, 0x50009418, // BTRFS_IOC_SUBVOL_CREATE, and V2
			0x5000940f, 0x5000943f, // BTRFS_IOC_SNAP_DESTROY, and V2
			0x4008941a, 0xc0c89425), // BTRFS_IOC_SUBVOL_SETFLAGS, BTRFS_IOC_SET_RECEIVED_SUBVOL
		[]rule{
			when(fail(markerErrno), "prctl", is(0, markerOption)),
			when(fail(unix.EPERM), "unshare", has(0, unix.CLONE_NEWTIME)),
		})
	for _, flag := range []uint64{
		unix.CLONE_NEWUSER, unix.CLONE_NEWNS, unix.CLONE_NEWPID, unix.CLONE_NEWNET,
		unix.CLONE_NEWIPC, unix.CLONE_NEWUTS, unix.CLONE_NEWCGROUP,
	} {
		rules = append(rules, when(fail(unix.EPERM), "unshare", has(0, flag)), when(fail(unix.EPERM), "clone", has(0, flag)))
	}
	return rules
}

func knownSockets() []rule {
	rules := unixSockets("socket")
	for _, family := range []uint64{unix.AF_INET, unix.AF_INET6} {
		rules = append(rules,
			when(allow, "socket", is(0, family), socketType(unix.SOCK_STREAM), is(2, 0)),
			when(allow, "socket", is(0, family), socketType(unix.SOCK_STREAM), is(2, unix.IPPROTO_TCP)),
			when(allow, "socket", is(0, family), socketType(unix.SOCK_DGRAM), is(2, 0)),
			when(allow, "socket", is(0, family), socketType(unix.SOCK_DGRAM), is(2, unix.IPPROTO_UDP)))
	}
	// getifaddrs needs this one. Without capabilities it can only read.
	return append(rules, when(allow, "socket", is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)))
}

// multicastJoins make the kernel announce a group of the caller's choosing on any interface.
func multicastJoins() []rule {
	join := func(level, option uint64) rule {
		return when(fail(unix.ENODEV), "setsockopt", is(1, level), is(2, option))
	}
	return []rule{
		join(unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP), join(unix.IPPROTO_IP, unix.IP_ADD_SOURCE_MEMBERSHIP),
		join(unix.IPPROTO_IP, unix.MCAST_JOIN_GROUP), join(unix.IPPROTO_IP, unix.MCAST_JOIN_SOURCE_GROUP),
		join(unix.IPPROTO_IPV6, unix.IPV6_ADD_MEMBERSHIP), join(unix.IPPROTO_IPV6, unix.IPV6_JOIN_ANYCAST),
		join(unix.IPPROTO_IPV6, unix.MCAST_JOIN_GROUP), join(unix.IPPROTO_IPV6, unix.MCAST_JOIN_SOURCE_GROUP),
	}
}

// sendsOnSlots traps every way to send on the descriptors that datagram sockets are given.
func sendsOnSlots() []rule {
	var rules []rule
	for _, call := range []string{"write", "writev", "sendto", "sendmsg", "sendmmsg"} {
		rules = append(rules, when(notify, call, masked(0, 0xffffffff&^(slots-1), firstSlot)))
	}
	return rules
}

// probes traps the calls with which programs look for their settings, and spares those
// with which they go through trees, which would take several times as long. A search
// goes by directory descriptors or follows no links. Or it takes its names from the
// command line or in worker threads, whose memory lies above the main thread's heap.
func probes(t target) []rule {
	searching := searchFlags(t)
	inHeap := func(arg uint) seccomp.ScmpCondition {
		return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareLess, Operand1: t.heapEnd}
	}
	return []rule{
		when(notify, "stat"),
		when(notify, "newfstatat", is(0, cwd), masked(3, unix.AT_SYMLINK_NOFOLLOW, 0)),
		when(notify, "statx", is(0, cwd), inHeap(1), masked(2, unix.AT_SYMLINK_NOFOLLOW, 0)),
		when(notify, "open", inHeap(0), masked(1, searching, 0)),
		when(notify, "openat", is(0, cwd), inHeap(1), masked(2, searching, 0)),
	}
}

// runtimeProbes adds the probes of Python, Node, Go and Rust, which keep names
// anywhere. Unlike cat and its kind, these ask for O_CLOEXEC on every open.
func runtimeProbes(t target) []rule {
	flags := searchFlags(t) | unix.O_CLOEXEC
	return []rule{
		when(notify, "statx", is(0, cwd), masked(2, unix.AT_SYMLINK_NOFOLLOW, 0)),
		when(notify, "open", masked(1, flags, unix.O_CLOEXEC)),
		when(notify, "openat", is(0, cwd), masked(2, flags, unix.O_CLOEXEC)),
	}
}

// searchFlags are those of which find, grep and git set one on each open in a tree.
func searchFlags(t target) uint64 { return t.noFollowFlag | unix.O_PATH | unix.O_NOCTTY }

func unixSockets(call string) []rule {
	var rules []rule
	for _, kind := range []uint64{unix.SOCK_STREAM, unix.SOCK_SEQPACKET, unix.SOCK_DGRAM} {
		rules = append(rules, when(allow, call, is(0, unix.AF_UNIX), socketType(kind)))
	}
	return rules
}

func socketType(kind uint64) seccomp.ScmpCondition { return masked(1, socketTypeMask, kind) }

// opens traps the opens that have any of the flags, unless O_PATH voids them.
func opens(flags ...uint64) []rule {
	var rules []rule
	for _, flag := range flags {
		rules = append(rules,
			when(notify, "open", masked(1, flag|unix.O_PATH, flag)),
			when(notify, "openat", masked(2, flag|unix.O_PATH, flag)))
	}
	return rules
}
