package supervisor

import "golang.org/x/sys/unix"

// handle answers the call in hand.
func (c *call) handle() outcome {
	for _, family := range [...]func(*call) (outcome, bool){
		(*call).handleFile, (*call).handleMetadata, (*call).handleLegacy, (*call).handleSocket, (*call).handleProcess,
	} {
		if answer, known := family(c); known {
			return answer
		}
	}
	return fail(unix.ENOSYS)
}

func (c *call) handleFile() (outcome, bool) {
	switch c.number {
	case unix.SYS_OPENAT:
		return c.openat(c.intArg(0), c.arg(1), c.intArg(2), c.arg(3)), true
	case unix.SYS_OPENAT2:
		return c.openat2(), true
	case unix.SYS_UMASK:
		return c.noteUmaskCall(), true
	case unix.SYS_TRUNCATE:
		return c.truncate(), true
	case unix.SYS_MKDIRAT:
		return c.mkdir(c.intArg(0), c.arg(1), c.arg(2)), true
	case unix.SYS_MKNODAT:
		return c.mknod(c.intArg(0), c.arg(1), c.arg(2), c.arg(3)), true
	case unix.SYS_SYMLINKAT:
		return c.symlink(c.arg(0), c.intArg(1), c.arg(2)), true
	case unix.SYS_LINKAT:
		return c.link(c.intArg(0), c.arg(1), c.intArg(2), c.arg(3), c.intArg(4)), true
	case unix.SYS_UNLINKAT:
		return c.unlink(c.intArg(0), c.arg(1), c.intArg(2)), true
	case unix.SYS_RENAMEAT:
		return c.rename(c.intArg(0), c.arg(1), c.intArg(2), c.arg(3), 0), true
	case unix.SYS_RENAMEAT2:
		return c.rename(c.intArg(0), c.arg(1), c.intArg(2), c.arg(3), c.intArg(4)), true
	case unix.SYS_FACCESSAT:
		return c.access(c.intArg(0), c.arg(1), c.intArg(2), 0), true
	case unix.SYS_FACCESSAT2:
		return c.access(c.intArg(0), c.arg(1), c.intArg(2), c.intArg(3)), true
	case unix.SYS_NEWFSTATAT, unix.SYS_STATX:
		return c.observeLookup(c.intArg(0), c.arg(1)), true
	case unix.SYS_CHDIR:
		return c.observeLookup(unix.AT_FDCWD, c.arg(0)), true
	case unix.SYS_EXECVE:
		return c.exec(unix.AT_FDCWD, c.arg(0), 0), true
	case unix.SYS_EXECVEAT:
		return c.exec(c.intArg(0), c.arg(1), c.intArg(4)), true
	}
	return outcome{}, false
}

// noFlags stands for the flags argument of a call that has none.
const noFlags = -1

func (c *call) handleMetadata() (outcome, bool) {
	switch c.number {
	case unix.SYS_FCHMOD:
		return c.chmod(descriptor(c.intArg(0)), c.arg(1)), true
	case unix.SYS_FCHMODAT:
		return c.chmod(c.at(noFlags), c.arg(2)), true
	case unix.SYS_FCHMODAT2:
		return c.chmod(c.at(3), c.arg(2)), true
	case unix.SYS_FCHOWN:
		return c.chown(descriptor(c.intArg(0)), c.intArg(1), c.intArg(2)), true
	case unix.SYS_FCHOWNAT:
		return c.chown(c.at(4), c.intArg(2), c.intArg(3)), true
	case unix.SYS_UTIMENSAT:
		return c.utimes(c.at(3), c.arg(2), nanoseconds), true
	case unix.SYS_SETXATTR:
		return c.setxattr(named(c.arg(0), 0), c.arg(1), c.arg(2), c.arg(3), c.intArg(4)), true
	case unix.SYS_LSETXATTR:
		return c.setxattr(named(c.arg(0), unix.AT_SYMLINK_NOFOLLOW), c.arg(1), c.arg(2), c.arg(3), c.intArg(4)), true
	case unix.SYS_FSETXATTR:
		return c.setxattr(descriptor(c.intArg(0)), c.arg(1), c.arg(2), c.arg(3), c.intArg(4)), true
	case unix.SYS_SETXATTRAT:
		return c.setxattrat(), true
	case unix.SYS_REMOVEXATTR:
		return c.removexattr(named(c.arg(0), 0), c.arg(1)), true
	case unix.SYS_LREMOVEXATTR:
		return c.removexattr(named(c.arg(0), unix.AT_SYMLINK_NOFOLLOW), c.arg(1)), true
	case unix.SYS_FREMOVEXATTR:
		return c.removexattr(descriptor(c.intArg(0)), c.arg(1)), true
	case unix.SYS_REMOVEXATTRAT:
		return c.removexattr(c.atOrDescriptor(2), c.arg(3)), true
	case unix.SYS_FILE_SETATTR:
		return c.fileSetattr(), true
	case unix.SYS_IOCTL:
		return c.setInodeFlags(), true
	}
	return outcome{}, false
}

func (c *call) handleSocket() (outcome, bool) {
	switch c.number {
	case unix.SYS_SOCKET:
		return c.socket(c.intArg(0), c.intArg(1), c.intArg(2)), true
	case unix.SYS_SOCKETPAIR:
		return c.datagramPair(), true
	case unix.SYS_BIND:
		return c.bind(), true
	case unix.SYS_LISTEN:
		return c.listen(), true
	case unix.SYS_CONNECT:
		return c.connect(), true
	}
	return outcome{}, false
}

func (c *call) handleProcess() (outcome, bool) {
	const ioprioOneProcess = 1
	switch c.number {
	case unix.SYS_RT_SIGACTION:
		return c.restartAfterChildren(), true
	case unix.SYS_KILL:
		return c.kill(c.intArg(0), unix.Signal(c.intArg(1))), true
	case unix.SYS_PIDFD_SEND_SIGNAL:
		return c.signalByDescriptor(), true
	case unix.SYS_FCNTL:
		return c.setOwner(c.intArg(2)), true
	case unix.SYS_SETPRIORITY:
		return c.onPriority(unix.PRIO_PROCESS), true
	case unix.SYS_IOPRIO_SET:
		return c.onPriority(ioprioOneProcess), true
	case unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR:
		return c.onProcess(c.intArg(0)), true
	}
	return outcome{}, false
}
