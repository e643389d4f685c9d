package supervisor

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// opening is a call of the open family.
type opening struct {
	name
	flags int
	mode  uint32
	// mayPass: the kernel would refuse this call anywhere that the policy does,
	// whatever the name turns into.
	mayPass bool
}

const tmpfileBit = unix.O_TMPFILE &^ unix.O_DIRECTORY

func (o *opening) writes() bool { return permissions(o.flags)&unix.W_OK != 0 }

func (o *opening) op() access.Op {
	if o.writes() {
		return access.Write
	}
	return access.Read
}

func (c *call) openat(dirfd int, address uint64, flags int, mode uint64) outcome {
	o := opening{flags: flags, mode: uint32(mode) & 0o7777}
	// Opening for writing needs a right that Landlock has on every ABI.
	mayRead := flags&unix.O_ACCMODE != unix.O_WRONLY
	truncatesFreely := c.GuardTruncate && flags&unix.O_TRUNC != 0 && flags&unix.O_ACCMODE == unix.O_RDONLY
	o.mayPass = (!c.GuardReads || !mayRead) && !truncatesFreely
	return c.open(dirfd, address, &o)
}

func (c *call) openat2() outcome {
	var how unix.OpenHow
	if err := c.readExtensible(c.arg(2), c.arg(3), bytesOf(&how)); err != nil {
		return result(err)
	}
	// With no name, the kernel checks the arguments and then fails with ENOENT.
	if _, err := unix.Openat2(-1, "", &how); !errors.Is(err, unix.ENOENT) {
		return result(err)
	}
	o := opening{flags: int(how.Flags), mode: uint32(how.Mode), mayPass: !c.GuardReads && !c.GuardTruncate}
	o.resolve = how.Resolve &^ 0x20 // RESOLVE_CACHED is only a hint
	if o.flags&unix.O_PATH != 0 {
		return o.passOr(fail(unix.ENOSYS)) // such a descriptor cannot be handed over
	}
	return c.open(c.intArg(0), c.arg(1), &o)
}

func (o *opening) passOr(otherwise outcome) outcome {
	if o.mayPass {
		return pass
	}
	return otherwise
}

func (c *call) open(dirfd int, address uint64, o *opening) outcome {
	// Access mode 3 opens for neither reading nor writing, so Landlock asks for no right.
	o.mayPass = o.mayPass && o.flags&unix.O_ACCMODE != unix.O_ACCMODE
	text, err := c.readString(address)
	if err != nil {
		return o.passOr(result(err))
	}
	o.dirfd, o.text = dirfd, text
	if o.flags&(unix.O_CREAT|tmpfileBit) != 0 && o.flags&(unix.O_DIRECTORY|tmpfileBit) != 0 {
		if _, err := unix.Openat(-1, "", o.flags, 0); !errors.Is(err, unix.ENOENT) {
			return result(err) // a combination that this kernel refuses
		}
	}
	if o.flags&unix.O_CREAT != 0 {
		return c.create(o)
	}
	observing := o.mayPass && !o.writes()
	if observing && !c.Explain && c.Hosts == "" && !c.mayBeUnlisted(o.name) {
		return pass
	}
	file, err := c.object(o.name, o.flags&unix.O_NOFOLLOW == 0)
	if err != nil {
		c.reportMissing(o.op(), file.path, plainly)
		if observing {
			return pass
		}
		return result(err)
	}
	return c.openExisting(file, o)
}

// mayBeUnlisted spares tree walks the cost of resolving each directory: a plain
// name below a descriptor is an unlisted directory only if one is called that.
func (c *call) mayBeUnlisted(n name) bool {
	if n.dirfd == unix.AT_FDCWD || strings.Contains(n.text, "/") || n.text == "." || n.text == ".." {
		return true
	}
	return slices.ContainsFunc(c.Unlisted, func(dir string) bool { return path.Base(dir) == n.text })
}

func (c *call) openExisting(file object, o *opening) outcome {
	var stat unix.Stat_t
	if err := unix.Fstat(file.fd, &stat); err != nil {
		return result(err)
	}
	kind := stat.Mode & unix.S_IFMT
	switch {
	case o.flags&unix.O_DIRECTORY != 0 && kind != unix.S_IFDIR:
		return fail(unix.ENOTDIR)
	case kind == unix.S_IFLNK:
		return fail(unix.ELOOP)
	case kind == unix.S_IFDIR && o.flags&tmpfileBit == 0 && (o.writes() || o.flags&unix.O_CREAT != 0):
		return fail(unix.EISDIR)
	case kind == unix.S_IFCHR && !c.Enclosed:
		if answer, done := c.openTerminal(file, &stat, o); done {
			return answer
		}
	case c.Hosts != "" && file.path == c.HostsPath && !o.writes():
		fd, err := c.hold(sys.MemoryFile("hosts", []byte(c.Hosts)))
		if err != nil {
			return result(err)
		}
		return c.returnFD(fd, o.flags&unix.O_CLOEXEC != 0)
	}
	if pid, ok := procOwner(file.path); ok && o.writes() && kind == unix.S_IFREG {
		if !slices.Contains(ownProcFiles[:], path.Base(file.path)) {
			return fail(unix.EACCES)
		}
		if c.Enclosed || !sys.IsDescendant(pid) {
			return o.passOr(fail(unix.EACCES))
		}
		return c.reopen(file.fd, kind, o)
	}
	return c.openChecked(file, &stat, o)
}

// ownProcFiles are the writable files in /proc/PID that affect that process
// alone. Debuggers need the first.
var ownProcFiles = [...]string{"mem", "comm", "oom_score_adj", "oom_adj", "coredump_filter", "clear_refs", "timerslack_ns"}

func (c *call) openChecked(file object, stat *unix.Stat_t, o *opening) outcome {
	verdict, op := c.decideFile(o.op(), file.path, stat), o.op()
	if verdict.Allowed && o.writes() && o.flags&unix.O_ACCMODE != unix.O_WRONLY {
		verdict, op = c.decideFile(access.Read, file.path, stat), access.Read
	}
	kind := stat.Mode & unix.S_IFMT
	if !verdict.Allowed {
		if kind == unix.S_IFDIR && op == access.Read && c.isPassable(file.path) {
			// Many tools look at every directory above the workspace.
			c.reportFile(op, file.path, verdict, incidentally)
			return o.passOr(fail(unix.EACCES))
		}
		c.reportFile(op, file.path, verdict, plainly)
		if op == access.Read && verdict.Rule.Class == access.Baseline {
			return o.passOr(fail(unix.EACCES)) // such as the enclosure's own, empty directories
		}
		return fail(unix.EACCES)
	}
	if o.writes() {
		c.touch(file.fd, "", file.path)
	}
	if o.mayPass && (!o.writes() || !c.inTree(file.path)) && (kind != unix.S_IFDIR || !c.isUnlisted(file.path)) {
		return pass
	}
	return c.reopen(file.fd, kind, o)
}

// reopen opens the very file that was checked, and hands it to the caller.
func (c *call) reopen(handle int, kind uint32, o *opening) outcome {
	fd, err := c.openHandle(handle, kind, o)
	if err != nil {
		return result(err)
	}
	if kind != unix.S_IFIFO && !o.writes() {
		return c.sendFD(fd, o.flags&unix.O_CLOEXEC != 0)
	}
	return c.returnFD(fd, o.flags&unix.O_CLOEXEC != 0)
}

func (c *call) openHandle(handle int, kind uint32, o *opening) (fd int, err error) {
	flags := o.flags&^(unix.O_CREAT|unix.O_NOFOLLOW) | unix.O_NOCTTY | unix.O_CLOEXEC
	attempt := func() (err error) {
		fd, err = c.hold(unix.Openat(c.ownFDs, strconv.Itoa(handle), flags, o.mode))
		return err
	}
	switch {
	case flags&tmpfileBit != 0:
		err = c.withUmask(attempt)
	case kind == unix.S_IFIFO && flags&unix.O_NONBLOCK == 0:
		err = c.blocking(attempt)
	default:
		err = attempt()
	}
	return fd, err
}

func (c *call) truncate() outcome {
	file, err := c.objectAt(unix.AT_FDCWD, c.arg(0), 0)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(file.fd, &stat)
	}
	if int64(c.arg(1)) < 0 {
		return fail(unix.EINVAL)
	}
	if err != nil {
		c.reportMissing(access.Write, file.path, plainly)
		return result(err)
	}
	if verdict := c.decideFile(access.Write, file.path, &stat); !verdict.Allowed && stat.Mode&unix.S_IFMT == unix.S_IFREG {
		c.reportFile(access.Write, file.path, verdict, plainly)
		return fail(unix.EACCES)
	}
	c.touch(file.fd, "", file.path)
	if !c.GuardTruncate && !c.inTree(file.path) {
		return pass
	}
	return result(unix.Truncate(sys.FDPath(file.fd), int64(c.arg(1))))
}
