package supervisor

import "golang.org/x/sys/unix"

// handleLegacy answers the calls that newer architectures have only in their *at form.
func (c *call) handleLegacy() (outcome, bool) {
	const cwd = unix.AT_FDCWD
	switch c.number {
	case unix.SYS_OPEN:
		return c.openat(cwd, c.arg(0), c.intArg(1), c.arg(2)), true
	case unix.SYS_CREAT:
		return c.openat(cwd, c.arg(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.arg(1)), true
	case unix.SYS_MKDIR:
		return c.mkdir(cwd, c.arg(0), c.arg(1)), true
	case unix.SYS_MKNOD:
		return c.mknod(cwd, c.arg(0), c.arg(1), c.arg(2)), true
	case unix.SYS_SYMLINK:
		return c.symlink(c.arg(0), cwd, c.arg(1)), true
	case unix.SYS_LINK:
		return c.link(cwd, c.arg(0), cwd, c.arg(1), 0), true
	case unix.SYS_UNLINK:
		return c.unlink(cwd, c.arg(0), 0), true
	case unix.SYS_RMDIR:
		return c.unlink(cwd, c.arg(0), unix.AT_REMOVEDIR), true
	case unix.SYS_RENAME:
		return c.rename(cwd, c.arg(0), cwd, c.arg(1), 0), true
	case unix.SYS_STAT, unix.SYS_LSTAT:
		return c.observeLookup(cwd, c.arg(0)), true
	case unix.SYS_ACCESS:
		return c.access(cwd, c.arg(0), c.intArg(1), 0), true
	case unix.SYS_CHMOD:
		return c.chmod(named(c.arg(0), 0), c.arg(1)), true
	case unix.SYS_CHOWN:
		return c.chown(named(c.arg(0), 0), c.intArg(1), c.intArg(2)), true
	case unix.SYS_LCHOWN:
		return c.chown(named(c.arg(0), unix.AT_SYMLINK_NOFOLLOW), c.intArg(1), c.intArg(2)), true
	case unix.SYS_UTIME:
		return c.utimes(named(c.arg(0), 0), c.arg(1), wholeSeconds), true
	case unix.SYS_UTIMES:
		return c.utimes(named(c.arg(0), 0), c.arg(1), microseconds), true
	case unix.SYS_FUTIMESAT:
		return c.utimes(c.at(noFlags), c.arg(2), microseconds), true
	}
	return outcome{}, false
}
