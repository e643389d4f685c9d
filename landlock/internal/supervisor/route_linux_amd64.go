package supervisor

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/files"
)

// routeLegacy routes the calls that newer architectures have only in their *at form.
func routeLegacy(a arguments, f files.Request) error {
	switch a.Number() {
	case unix.SYS_OPEN:
		return f.Open(a.path(0), a.Int(1), a.u32(2))
	case unix.SYS_CREAT:
		return f.Open(a.path(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, a.u32(1))
	case unix.SYS_MKDIR:
		return f.Mkdir(a.path(0), a.u32(1))
	case unix.SYS_MKNOD:
		return f.Mknod(a.path(0), a.u32(1), a.u32(2))
	case unix.SYS_SYMLINK:
		return f.Symlink(a.Arg(0), a.path(1))
	case unix.SYS_LINK:
		return f.Link(a.path(0), a.path(1), 0)
	case unix.SYS_UNLINK:
		return f.Unlink(a.path(0), 0)
	case unix.SYS_RMDIR:
		return f.Unlink(a.path(0), unix.AT_REMOVEDIR)
	case unix.SYS_RENAME:
		return f.Rename(a.path(0), a.path(1), 0)
	case unix.SYS_STAT, unix.SYS_LSTAT:
		return f.Lookup(a.path(0))
	case unix.SYS_ACCESS:
		return f.Access(a.path(0), a.Int(1), 0)
	case unix.SYS_CHMOD:
		return f.Chmod(a.target(), a.u32(1))
	case unix.SYS_CHOWN:
		return f.Chown(a.target(), a.Int(1), a.Int(2))
	case unix.SYS_LCHOWN:
		return f.Chown(a.link(), a.Int(1), a.Int(2))
	case unix.SYS_UTIME:
		return f.Utimes(a.target(), a.Arg(1), files.WholeSeconds)
	case unix.SYS_UTIMES:
		return f.Utimes(a.target(), a.Arg(1), files.Microseconds)
	case unix.SYS_FUTIMESAT:
		return f.Utimes(a.relative(0), a.Arg(2), files.Microseconds)
	}
	return unix.ENOSYS
}
