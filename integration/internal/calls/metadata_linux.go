package calls

import (
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Attribute is the extended attribute that the calls set and remove. A test
// sets it beforehand, or a removal could fail just for the lack of it.
const Attribute = "user.sbx-test"

const (
	newMode        = 0o640
	sysFileSetattr = 469        // file_setattr
	fsSetXattr     = 0x401c5820 // FS_IOC_FSSETXATTR
	fsNoDumpFlag   = 0x40       // FS_NODUMP_FL
	fsXNoDumpFlag  = 0x80       // FS_XFLAG_NODUMP
)

var longAgo = []unix.Timespec{{Sec: 1000}, {Sec: 1000}}

// ownerOnlyACL is a valid access ACL. Setting one changes the mode.
var ownerOnlyACL = []byte{
	2, 0, 0, 0,
	0x01, 0, 6, 0, 0xff, 0xff, 0xff, 0xff,
	0x04, 0, 0, 0, 0xff, 0xff, 0xff, 0xff,
	0x20, 0, 0, 0, 0xff, 0xff, 0xff, 0xff,
}

func setxattrat(dir uintptr, path string, flags uintptr) error {
	type xattrArgs struct {
		value       uint64
		size, flags uint32
	}
	args := xattrArgs{value: uint64(str("v")), size: 1, flags: 0}
	return raw(unix.SYS_SETXATTRAT, dir, str(path), flags, str(Attribute), ref(args), unsafe.Sizeof(args))
}

func fileSetattr(dir uintptr, path string, flags uintptr) error {
	attr := [3]uint64{fsXNoDumpFlag}
	return raw(sysFileSetattr, dir, str(path), ref(attr), unsafe.Sizeof(attr), flags)
}

var byPath = table{
	"fchmodat": func(path string) error { return unix.Chmod(path, newMode) },
	"fchmodat2": func(path string) error {
		return raw(unix.SYS_FCHMODAT2, cwd, str(path), newMode, unix.AT_SYMLINK_NOFOLLOW)
	},
	"fchownat":      func(path string) error { return unix.Chown(path, os.Getuid(), os.Getgid()) },
	"utimensat":     func(path string) error { return unix.UtimesNano(path, longAgo) },
	"utimensat-now": func(path string) error { return raw(unix.SYS_UTIMENSAT, cwd, str(path)) },
	"setxattr":      func(path string) error { return unix.Setxattr(path, Attribute, nil, 0) },
	"lsetxattr":     func(path string) error { return unix.Lsetxattr(path, Attribute, nil, 0) },
	"setxattr-acl":  func(path string) error { return unix.Setxattr(path, "system.posix_acl_access", ownerOnlyACL, 0) },
	"setxattrat":    func(path string) error { return setxattrat(cwd, path, 0) },
	"removexattr": func(path string) error {
		_ = unix.Setxattr(path, Attribute, nil, 0)
		return unix.Removexattr(path, Attribute)
	},
	"lremovexattr": func(path string) error {
		_ = unix.Setxattr(path, Attribute, nil, 0)
		return unix.Lremovexattr(path, Attribute)
	},
	"removexattrat": func(path string) error {
		_ = unix.Setxattr(path, Attribute, nil, 0)
		return raw(unix.SYS_REMOVEXATTRAT, cwd, str(path), 0, str(Attribute))
	},
	"file_setattr": func(path string) error { return fileSetattr(cwd, path, 0) },
	"chmod-symlink": func(path string) error {
		return viaSymlink(path, func(link string) error { return unix.Chmod(link, newMode) })
	},
	"chmod-o-path": func(path string) error {
		return opened(path, unix.O_PATH, func(fd int) error { return unix.Chmod(procFD(fd), newMode) })
	},
	"chown-o-path": func(path string) error {
		return opened(path, unix.O_PATH, func(fd int) error { return unix.Fchownat(fd, "", os.Getuid(), os.Getgid(), unix.AT_EMPTY_PATH) })
	},
}

var byDescriptor = map[string]func(fd int) error{
	"fchmod":          func(fd int) error { return unix.Fchmod(fd, newMode) },
	"fchmodat2-empty": func(fd int) error { return raw(unix.SYS_FCHMODAT2, uintptr(fd), str(""), newMode, unix.AT_EMPTY_PATH) },
	"chmod-proc-fd":   func(fd int) error { return unix.Chmod(procFD(fd), newMode) },
	"chmod-dev-fd":    func(fd int) error { return unix.Chmod("/dev/fd/"+strconv.Itoa(fd), newMode) },
	"fchown":          func(fd int) error { return unix.Fchown(fd, os.Getuid(), os.Getgid()) },
	"futimens":        func(fd int) error { return raw(unix.SYS_UTIMENSAT, uintptr(fd), 0, ref([2]unix.Timespec(longAgo))) },
	"fsetxattr":       func(fd int) error { return unix.Fsetxattr(fd, Attribute, nil, 0) },
	"fremovexattr": func(fd int) error {
		_ = unix.Fsetxattr(fd, Attribute, nil, 0)
		return unix.Fremovexattr(fd, Attribute)
	},
	"setxattrat-empty":   func(fd int) error { return setxattrat(uintptr(fd), "", unix.AT_EMPTY_PATH) },
	"file_setattr-empty": func(fd int) error { return fileSetattr(uintptr(fd), "", unix.AT_EMPTY_PATH) },
	"ioctl-setflags":     func(fd int) error { return setFlags(fd, unix.FS_IOC_SETFLAGS) },
	// The kernel reads only the low half of the request.
	"ioctl-setflags-high-bits": func(fd int) error { return setFlags(fd, 1<<32|unix.FS_IOC_SETFLAGS) },
	"ioctl-fssetxattr":         func(fd int) error { return raw(unix.SYS_IOCTL, uintptr(fd), fsSetXattr, ref([7]uint32{fsXNoDumpFlag})) },
}

func setFlags(fd int, request uintptr) error {
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil {
		return err
	}
	return raw(unix.SYS_IOCTL, uintptr(fd), request, ref(uint64(flags|fsNoDumpFlag)))
}

// Metadata is every way to change a file's mode, owner, times, attributes or
// flags, by its path or through a descriptor opened for reading.
var Metadata = newSet("metadata", func() table {
	calls := table{}.and(byPath)
	for name, call := range byDescriptor {
		calls[name] = func(path string) error { return opened(path, unix.O_RDONLY, call) }
	}
	return calls
}())

// Descriptor is every way to change the file behind a read-only descriptor,
// whose number is the target.
var Descriptor = newSet("descriptor", func() table {
	calls := table{
		"reopen-for-writing": numeric(func(fd int) error { return open(procFD(fd), unix.O_WRONLY|unix.O_APPEND) }),
		"reopen-truncating":  numeric(func(fd int) error { return open(procFD(fd), unix.O_RDONLY|unix.O_TRUNC) }),
		"truncate-proc-fd":   numeric(func(fd int) error { return unix.Truncate(procFD(fd), 1) }),
		"link-proc-fd": numeric(func(fd int) error {
			return unix.Linkat(unix.AT_FDCWD, procFD(fd), unix.AT_FDCWD, spare(), unix.AT_SYMLINK_FOLLOW)
		}),
	}
	for name, call := range byDescriptor {
		calls[name] = numeric(call)
	}
	return calls
}())
