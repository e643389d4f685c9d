package supervisor

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// Calls that change mode, owner, times and attributes. Landlock knows nothing
// of these, so where read-only mounts do not stop them none may pass.

// subject is how a call names the file to change.
type subject struct {
	dirfd   int
	address uint64
	flags   int
	// open: the call takes an open descriptor and no name.
	open bool
}

func named(address uint64, flags int) subject {
	return subject{dirfd: unix.AT_FDCWD, address: address, flags: flags}
}

func descriptor(fd int) subject { return subject{dirfd: fd, open: true} }

// at is the subject of a call that takes a directory, a name and AT_ flags.
func (c *call) at(flagsArg int) subject {
	s := subject{dirfd: c.intArg(0), address: c.arg(1)}
	if flagsArg >= 0 {
		s.flags = c.intArg(flagsArg)
	}
	return s
}

// atOrDescriptor is at for the newer calls, where no name means the open descriptor.
func (c *call) atOrDescriptor(flagsArg int) subject {
	s := c.at(flagsArg)
	s.open = s.address == 0 && s.flags&unix.AT_EMPTY_PATH != 0
	return s
}

func (c *call) resolveSubject(s subject) (object, error) {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return object{}, unix.EINVAL
	}
	if !s.open {
		return c.objectAt(s.dirfd, s.address, s.flags)
	}
	if s.dirfd < 0 {
		return object{}, unix.EBADF
	}
	file, err := c.lookup(name{dirfd: s.dirfd}, true)
	// The link to an O_PATH descriptor has no permission bits.
	var link unix.Stat_t
	if c.inProc(func(dir int) error { return unix.Fstatat(dir, procLink(s.dirfd), &link, unix.AT_SYMLINK_NOFOLLOW) }) != nil || link.Mode&0o600 == 0 {
		return object{}, unix.EBADF
	}
	return file, err
}

// change checks the subject and calls perform with a path to that very file. A
// link in /proc/self/fd leads to the file itself, even if that is a symbolic link.
func (c *call) change(s subject, perform func(path string) error) outcome {
	return c.changeHandle(s, func(handle int) error { return perform(sys.FDPath(handle)) })
}

// changeHandle is change for the calls that take an O_PATH descriptor, which is faster.
func (c *call) changeHandle(s subject, perform func(handle int) error) outcome {
	if c.isFresh(s) {
		return result(perform(c.fresh.handle))
	}
	file, err := c.resolveSubject(s)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(file.fd, &stat)
	}
	if err != nil {
		c.reportMissing(access.Write, file.path, plainly)
		return result(err)
	}
	if verdict := c.decideMetadata(file.path, &stat); !verdict.Allowed {
		c.reportFile(access.Write, file.path, verdict, plainly)
		return fail(unix.EPERM)
	}
	c.touch(file.fd, "", file.path)
	if !c.GuardMetadata {
		return pass
	}
	return result(perform(file.fd))
}

// decideMetadata is stricter than decideFile: leave to write to a device, or in
// a directory that the host shares, is no leave to change its node.
func (c *call) decideMetadata(path string, stat *unix.Stat_t) access.Verdict {
	if c.ptys.owns(stat) || isAnonymous(path, stat) || c.isPrivate(path) {
		return access.Verdict{Allowed: true}
	}
	kind := stat.Mode & unix.S_IFMT
	verdict := c.decide(access.Write, path)
	if kind == unix.S_IFREG {
		verdict = c.decideFile(access.Write, path, stat)
	}
	if verdict.Allowed && (kind == unix.S_IFCHR || kind == unix.S_IFBLK || verdict.Rule.Class == access.Builtin && verdict.Rule.Path == path) {
		return access.Verdict{}
	}
	return verdict
}

func (c *call) chmod(s subject, mode uint64) outcome {
	return c.change(s, func(path string) error {
		if stat := new(unix.Stat_t); unix.Stat(path, stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(path, uint32(mode))
	})
}

func (c *call) chown(s subject, uid, gid int) outcome {
	return c.changeHandle(s, func(handle int) error { return unix.Fchownat(handle, "", uid, gid, unix.AT_EMPTY_PATH) })
}

// timeUnit is the unit of the fraction in a call's two timestamps.
type timeUnit int64

const (
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
	wholeSeconds timeUnit = 0 // there is no fraction
)

func (c *call) utimes(s subject, address uint64, unit timeUnit) outcome {
	if s.address == 0 && s.dirfd != unix.AT_FDCWD {
		if s.open = true; s.flags != 0 {
			return fail(unix.EINVAL)
		}
	}
	times, err := c.readTimes(address, unit)
	if err != nil || times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return result(err)
	}
	return c.changeHandle(s, func(handle int) error { return unix.UtimesNanoAt(handle, "", times, unix.AT_EMPTY_PATH) })
}

func (c *call) readTimes(address uint64, unit timeUnit) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	if unit == wholeSeconds {
		var seconds [2]int64
		err := c.read(address, bytesOf(&seconds))
		return []unix.Timespec{{Sec: seconds[0]}, {Sec: seconds[1]}}, err
	}
	var times [2]unix.Timespec
	err := c.read(address, bytesOf(&times))
	for i := range times {
		if unit == microseconds && uint64(times[i].Nsec) >= 1e6 {
			err = unix.EINVAL
		}
		times[i].Nsec *= int64(unit)
	}
	return times[:], err
}

const maxAttributeSize = 65536

func (c *call) readAttributeName(address uint64) (string, error) {
	attribute, err := c.readString(address)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return attribute, err
}

func (c *call) setxattr(s subject, nameAddress, valueAddress, size uint64, flags int) outcome {
	attribute, err := c.readAttributeName(nameAddress)
	if err != nil {
		return result(err)
	}
	if size > maxAttributeSize {
		return fail(unix.E2BIG)
	}
	value := make([]byte, size)
	if err := c.read(valueAddress, value); err != nil {
		return result(err)
	}
	return c.change(s, func(path string) error { return unix.Setxattr(path, attribute, value, flags) })
}

func (c *call) setxattrat() outcome {
	var args struct {
		value       uint64
		size, flags uint32
	}
	if err := c.readExtensible(c.arg(4), c.arg(5), bytesOf(&args)); err != nil {
		return result(err)
	}
	return c.setxattr(c.atOrDescriptor(2), c.arg(3), args.value, uint64(args.size), int(args.flags))
}

func (c *call) removexattr(s subject, nameAddress uint64) outcome {
	attribute, err := c.readAttributeName(nameAddress)
	if err != nil {
		return result(err)
	}
	return c.change(s, func(path string) error { return unix.Removexattr(path, attribute) })
}

func (c *call) fileSetattr() outcome {
	var attr [24]byte
	if err := c.readExtensible(c.arg(2), c.arg(3), attr[:]); err != nil {
		return result(err)
	}
	return c.change(c.atOrDescriptor(4), func(path string) error {
		cPath, cwd := append([]byte(path), 0), unix.AT_FDCWD
		return sys.Check(unix.Syscall6(unix.SYS_FILE_SETATTR, uintptr(cwd), uintptr(unsafe.Pointer(&cPath[0])), uintptr(unsafe.Pointer(&attr)), uintptr(len(attr)), 0, 0))
	})
}

// setInodeFlags handles FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR.
func (c *call) setInodeFlags() outcome {
	request := uint32(c.arg(1))
	var argument [28]byte // struct fsxattr
	size := len(argument)
	if request == unix.FS_IOC_SETFLAGS {
		size = 4
	}
	if err := c.read(c.arg(2), argument[:size]); err != nil {
		return result(err)
	}
	return c.change(descriptor(c.intArg(0)), func(path string) error {
		if stat := new(unix.Stat_t); unix.Stat(path, stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			return unix.ENOTTY
		}
		fd, err := c.hold(unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			return err
		}
		return sys.Check(unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(&argument))))
	})
}
