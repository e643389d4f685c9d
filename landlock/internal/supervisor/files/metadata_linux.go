package files

import (
	"cmp"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// Calls that change mode, owner, times and attributes. Landlock knows nothing of
// these, so none may continue unless read-only mounts would stop it. Most are
// performed on a link in /proc/self/fd, which leads to the very file that was
// checked, even if that is a symbolic link.

// Subject is how a call names the file to change.
type Subject struct {
	Path
	// Flags are AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
	Flags int
	// Open says that the call takes Dir as an open descriptor, and no name.
	Open bool
}

func (r Request) subject(s Subject) (resolve.File, error) {
	switch {
	case s.Flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return resolve.File{}, unix.EINVAL
	case !s.Open:
		return r.file(s.Path, s.Flags)
	case !r.call.IsOpen(s.Dir):
		return resolve.File{}, unix.EBADF
	}
	return r.resolve.Descriptor(s.Dir)
}

// change checks the subject and then calls perform.
func (r Request) change(s Subject, perform func(*resolve.File) error) error {
	f, err := r.subject(s)
	if err != nil {
		r.Log.Missing(access.Write, f.Path, report.Plain)
		return err
	}
	if verdict := r.Policy.Metadata(r.facts(&f)); !verdict.Allowed && !r.ptys.owns(&f) {
		r.Log.File(access.Write, f.Path, verdict, report.Plain)
		return unix.EPERM
	}
	r.touch(f.Place, "")
	if !r.Plan.EnforceMetadata {
		return trap.Continue
	}
	return perform(&f)
}

// Chmod handles the chmod family.
func (r Request) Chmod(s Subject, mode uint32) error {
	return r.change(s, func(f *resolve.File) error {
		if f.Type() == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(sys.FDPath(f.FD), mode)
	})
}

// Chown handles the chown family.
func (r Request) Chown(s Subject, uid, gid int) error {
	// A user namespace knows no other user, so the kernel would say EINVAL, which programs do not expect.
	if me := unix.Geteuid(); r.Plan.Namespaced && me != 0 && (uid != -1 && uid != me || gid != -1 && gid != unix.Getegid()) {
		_, err := r.subject(s)
		return cmp.Or[error](err, unix.EPERM)
	}
	return r.change(s, func(f *resolve.File) error { return unix.Fchownat(f.FD, "", uid, gid, unix.AT_EMPTY_PATH) })
}

// TimeUnit is the unit of the fraction in a call's two timestamps.
type TimeUnit int64

// The units, in nanoseconds.
const (
	Nanoseconds  TimeUnit = 1
	Microseconds TimeUnit = 1000
	WholeSeconds TimeUnit = 0 // there is no fraction
)

// Utimes handles the utime family.
func (r Request) Utimes(s Subject, address uint64, unit TimeUnit) error {
	if s.Address == 0 && s.Dir != unix.AT_FDCWD {
		if s.Open = true; s.Flags != 0 {
			return unix.EINVAL
		}
	}
	times, err := r.readTimes(address, unit)
	if err != nil || times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return err
	}
	return r.change(s, func(f *resolve.File) error { return unix.UtimesNanoAt(f.FD, "", times, unix.AT_EMPTY_PATH) })
}

func (r Request) readTimes(address uint64, unit TimeUnit) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	if unit == WholeSeconds {
		var seconds [2]int64
		err := r.call.Read(address, trap.BytesOf(&seconds))
		return []unix.Timespec{{Sec: seconds[0]}, {Sec: seconds[1]}}, err
	}
	var times [2]unix.Timespec
	err := r.call.Read(address, trap.BytesOf(&times))
	for i := range times {
		if unit == Microseconds && uint64(times[i].Nsec) >= 1e6 {
			err = unix.EINVAL
		}
		times[i].Nsec *= int64(unit)
	}
	return times[:], err
}

func (r Request) readAttributeName(address uint64) (string, error) {
	attribute, err := r.call.ReadString(address)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return attribute, err
}

// Setxattr handles setxattr, lsetxattr and fsetxattr.
func (r Request) Setxattr(s Subject, nameAddress, valueAddress, size uint64, flags int) error {
	const maxSize = 65536
	attribute, err := r.readAttributeName(nameAddress)
	if err != nil {
		return err
	}
	if size > maxSize {
		return unix.E2BIG
	}
	value := make([]byte, size)
	if err := r.call.Read(valueAddress, value); err != nil {
		return err
	}
	return r.change(s, func(f *resolve.File) error { return unix.Setxattr(sys.FDPath(f.FD), attribute, value, flags) })
}

// Setxattrat handles setxattrat.
func (r Request) Setxattrat(s Subject, nameAddress, argsAddress, argsSize uint64) error {
	var args struct {
		value       uint64
		size, flags uint32
	}
	if err := r.call.ReadExtensible(argsAddress, argsSize, trap.BytesOf(&args)); err != nil {
		return err
	}
	return r.Setxattr(s, nameAddress, args.value, uint64(args.size), int(args.flags))
}

// Removexattr handles the removexattr family.
func (r Request) Removexattr(s Subject, nameAddress uint64) error {
	attribute, err := r.readAttributeName(nameAddress)
	if err != nil {
		return err
	}
	return r.change(s, func(f *resolve.File) error { return unix.Removexattr(sys.FDPath(f.FD), attribute) })
}

// FileSetattr handles file_setattr.
func (r Request) FileSetattr(s Subject, address, size uint64) error {
	var attr [24]byte // struct file_attr
	if err := r.call.ReadExtensible(address, size, attr[:]); err != nil {
		return err
	}
	return r.change(s, func(f *resolve.File) error {
		path, cwd := append([]byte(sys.FDPath(f.FD)), 0), unix.AT_FDCWD
		return sys.Check(unix.Syscall6(unix.SYS_FILE_SETATTR, uintptr(cwd), uintptr(unsafe.Pointer(&path[0])), uintptr(unsafe.Pointer(&attr)), uintptr(len(attr)), 0, 0))
	})
}

// SetInodeFlags handles the ioctls FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR.
func (r Request) SetInodeFlags(s Subject, request uint32, address uint64) error {
	var argument [28]byte // struct fsxattr
	size := len(argument)
	if request == unix.FS_IOC_SETFLAGS {
		size = 4
	}
	if err := r.call.Read(address, argument[:size]); err != nil {
		return err
	}
	return r.change(s, func(f *resolve.File) error {
		if f.Type() != unix.S_IFREG && f.Type() != unix.S_IFDIR {
			return unix.ENOTTY
		}
		fd, err := r.reopen(f.FD, f.Type(), &opening{flags: unix.O_RDONLY | unix.O_NONBLOCK})
		if err != nil {
			return err
		}
		return sys.Check(unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(&argument))))
	})
}
