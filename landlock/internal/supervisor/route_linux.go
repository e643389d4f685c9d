package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/files"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/ipc"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
)

// arguments reads a call's arguments, by their positions, as the handlers take them.
type arguments struct{ *trap.Call }

func (a arguments) u32(i int) uint32 { return uint32(a.Arg(i)) }

// at is a directory descriptor followed by a path, and path a path alone.
func (a arguments) at(i int) files.Path   { return files.Path{Dir: a.Int(i), Address: a.Arg(i + 1)} }
func (a arguments) path(i int) files.Path { return files.Path{Dir: unix.AT_FDCWD, Address: a.Arg(i)} }

// These are the file that a metadata call changes, which always comes first.
func (a arguments) target() files.Subject { return files.Subject{Path: a.path(0)} }

func (a arguments) link() files.Subject {
	return files.Subject{Path: a.path(0), Flags: unix.AT_SYMLINK_NOFOLLOW}
}

func (a arguments) descriptor() files.Subject {
	return files.Subject{Path: files.Path{Dir: a.Int(0)}, Open: true}
}

func (a arguments) relative(flags int) files.Subject {
	return files.Subject{Path: a.at(0), Flags: flags}
}

// either is for the newest calls, in which a null path means the open descriptor.
func (a arguments) either(flags int) files.Subject {
	return files.Subject{Path: a.at(0), Flags: flags, Open: a.Arg(1) == 0 && flags&unix.AT_EMPTY_PATH != 0}
}

// route hands a call to its handler. Package filter says which calls a plan traps.
func (s *Supervisor) route(c *trap.Call) error {
	const ioprioOneProcess = 1
	a, f := arguments{c}, s.files.For(c)
	switch c.Number() {
	case unix.SYS_OPENAT:
		return f.Open(a.at(0), a.Int(2), a.u32(3))
	case unix.SYS_OPENAT2:
		return f.Openat2(a.at(0), a.Arg(2), a.Arg(3))
	case unix.SYS_TRUNCATE:
		return f.Truncate(a.path(0), int64(a.Arg(1)))
	case unix.SYS_MKDIRAT:
		return f.Mkdir(a.at(0), a.u32(2))
	case unix.SYS_MKNODAT:
		return f.Mknod(a.at(0), a.u32(2), a.u32(3))
	case unix.SYS_SYMLINKAT:
		return f.Symlink(a.Arg(0), a.at(1))
	case unix.SYS_LINKAT:
		return f.Link(a.at(0), a.at(2), a.Int(4))
	case unix.SYS_UNLINKAT:
		return f.Unlink(a.at(0), a.Int(2))
	case unix.SYS_RENAMEAT:
		return f.Rename(a.at(0), a.at(2), 0)
	case unix.SYS_RENAMEAT2:
		return f.Rename(a.at(0), a.at(2), a.Int(4))
	case unix.SYS_UMASK:
		return c.NoteUmask()

	case unix.SYS_FCHMOD:
		return f.Chmod(a.descriptor(), a.u32(1))
	case unix.SYS_FCHMODAT:
		return f.Chmod(a.relative(0), a.u32(2))
	case unix.SYS_FCHMODAT2:
		return f.Chmod(a.relative(a.Int(3)), a.u32(2))
	case unix.SYS_FCHOWN:
		return f.Chown(a.descriptor(), a.Int(1), a.Int(2))
	case unix.SYS_FCHOWNAT:
		return f.Chown(a.relative(a.Int(4)), a.Int(2), a.Int(3))
	case unix.SYS_UTIMENSAT:
		return f.Utimes(a.relative(a.Int(3)), a.Arg(2), files.Nanoseconds)
	case unix.SYS_SETXATTR:
		return f.Setxattr(a.target(), a.Arg(1), a.Arg(2), a.Arg(3), a.Int(4))
	case unix.SYS_LSETXATTR:
		return f.Setxattr(a.link(), a.Arg(1), a.Arg(2), a.Arg(3), a.Int(4))
	case unix.SYS_FSETXATTR:
		return f.Setxattr(a.descriptor(), a.Arg(1), a.Arg(2), a.Arg(3), a.Int(4))
	case unix.SYS_SETXATTRAT:
		return f.Setxattrat(a.either(a.Int(2)), a.Arg(3), a.Arg(4), a.Arg(5))
	case unix.SYS_REMOVEXATTR:
		return f.Removexattr(a.target(), a.Arg(1))
	case unix.SYS_LREMOVEXATTR:
		return f.Removexattr(a.link(), a.Arg(1))
	case unix.SYS_FREMOVEXATTR:
		return f.Removexattr(a.descriptor(), a.Arg(1))
	case unix.SYS_REMOVEXATTRAT:
		return f.Removexattr(a.either(a.Int(2)), a.Arg(3))
	case unix.SYS_FILE_SETATTR:
		return f.FileSetattr(a.either(a.Int(4)), a.Arg(2), a.Arg(3))
	case unix.SYS_IOCTL:
		return f.SetInodeFlags(a.descriptor(), a.u32(1), a.Arg(2))

	case unix.SYS_FACCESSAT:
		return f.Access(a.at(0), a.Int(2), 0)
	case unix.SYS_FACCESSAT2:
		return f.Access(a.at(0), a.Int(2), a.Int(3))
	case unix.SYS_NEWFSTATAT, unix.SYS_STATX:
		return f.Lookup(a.at(0))
	case unix.SYS_CHDIR:
		return f.Lookup(a.path(0))
	case unix.SYS_EXECVE:
		return f.Exec(a.path(0), 0)
	case unix.SYS_EXECVEAT:
		return f.Exec(a.at(0), a.Int(4))

	case unix.SYS_SOCKET:
		return s.sockets.For(c, f).Socket(a.Int(0), a.Int(1), a.Int(2))
	case unix.SYS_SOCKETPAIR:
		return s.sockets.For(c, f).DatagramPair(a.Int(0), a.Int(1), a.Int(2), a.Arg(3))
	case unix.SYS_BIND:
		return s.sockets.For(c, f).Bind(a.Int(0), a.Arg(1), a.Int(2))
	case unix.SYS_LISTEN:
		return s.sockets.For(c, f).Listen(a.Int(0), a.Int(1))
	case unix.SYS_CONNECT:
		return s.sockets.For(c, f).Connect(a.Int(0), a.Arg(1), a.Int(2))
	case unix.SYS_WRITE:
		return s.sockets.For(c, f).SendTo(a.Int(0), a.Arg(1), a.Arg(2), 0, 0, 0)
	case unix.SYS_SENDTO:
		return s.sockets.For(c, f).SendTo(a.Int(0), a.Arg(1), a.Arg(2), a.Int(3), a.Arg(4), a.u32(5))
	case unix.SYS_WRITEV:
		return s.sockets.For(c, f).WriteVector(a.Int(0), a.Arg(1), a.Arg(2))
	case unix.SYS_SENDMSG:
		return s.sockets.For(c, f).SendMessage(a.Int(0), a.Arg(1), a.Int(2))
	case unix.SYS_SENDMMSG:
		return s.sockets.For(c, f).SendMessages(a.Int(0), a.Arg(1), a.u32(2), a.Int(3))

	case unix.SYS_SHMGET:
		return s.objects.Get(c, ipc.Memory, a.u32(0), a.Arg(1), a.Int(2))
	case unix.SYS_SEMGET:
		return s.objects.Get(c, ipc.Semaphores, a.u32(0), a.Arg(1), a.Int(2))
	case unix.SYS_MSGGET:
		return s.objects.Get(c, ipc.Messages, a.u32(0), 0, a.Int(1))
	case unix.SYS_SHMAT:
		return s.objects.Use(ipc.Memory, a.Int(0))
	case unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP:
		return s.objects.Use(ipc.Semaphores, a.Int(0))
	case unix.SYS_MSGSND, unix.SYS_MSGRCV:
		return s.objects.Use(ipc.Messages, a.Int(0))
	case unix.SYS_SHMCTL:
		return s.objects.Control(ipc.Memory, a.Int(0), a.Int(1))
	case unix.SYS_SEMCTL:
		return s.objects.Control(ipc.Semaphores, a.Int(0), a.Int(2))
	case unix.SYS_MSGCTL:
		return s.objects.Control(ipc.Messages, a.Int(0), a.Int(1))
	case unix.SYS_MQ_OPEN:
		return ipc.OpenQueue(c, s.parent.AskFor, a.Arg(0), a.Int(1), a.u32(2), a.Arg(3))
	case unix.SYS_MQ_UNLINK:
		return ipc.UnlinkQueue(c, s.parent.AskFor, a.Arg(0))

	case unix.SYS_RT_SIGACTION:
		return restartAfterChildren(c, a.Arg(1))
	case unix.SYS_KILL:
		pid, sig := a.Int(0), unix.Signal(a.Int(1))
		return s.signal(pid, sig, func() error { return kill(c, pid, sig) })
	case unix.SYS_PIDFD_SEND_SIGNAL:
		return s.signalByDescriptor(c, a.Int(0), unix.Signal(a.Int(1)), a.Arg(2), a.Int(3))
	case unix.SYS_FCNTL:
		return setOwner(c, a.Int(2))
	case unix.SYS_SETPRIORITY:
		return onPriority(c, a.Int(0) == unix.PRIO_PROCESS, a.Int(1))
	case unix.SYS_IOPRIO_SET:
		return onPriority(c, a.Int(0) == ioprioOneProcess, a.Int(1))
	case unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR:
		return onProcess(c, a.Int(0))
	}
	return routeLegacy(a, f)
}
