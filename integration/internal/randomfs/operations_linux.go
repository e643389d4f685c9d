package randomfs

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// operations repeats those that should come up more often.
var operations = []func(*sequence) error{
	open, open, open, open, open, openHow, openUnnamed, write, read,
	mkdir, mkdir, mkdir, mknod, symlink, link, linkDescriptor, rename, rename, remove, remove, remove,
	truncate, chmod, chown, setTimes, setAttribute, stat, access, readlink,
	umask, chdir, bind, connect,
}

func (s *sequence) openFlags(dir int, path string) int {
	flags := pick(s, unix.O_RDONLY, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR)
	s.log("%s", [...]string{"O_RDONLY", "O_WRONLY", "O_RDWR"}[flags])
	for _, flag := range []struct {
		name        string
		value, odds int
	}{
		{"O_CREAT", unix.O_CREAT, 2}, {"O_EXCL", unix.O_EXCL, 6}, {"O_TRUNC", unix.O_TRUNC, 5}, {"O_APPEND", unix.O_APPEND, 5},
		{"O_NOFOLLOW", unix.O_NOFOLLOW, 6}, {"O_DIRECTORY", unix.O_DIRECTORY, 8}, {"O_PATH", unix.O_PATH, 10},
		{"O_CLOEXEC", unix.O_CLOEXEC, 2}, {"O_NONBLOCK", unix.O_NONBLOCK, 6},
	} {
		if s.oneIn(flag.odds) {
			flags |= flag.value
			s.log("%s", flag.name)
		}
	}
	if flags&unix.O_DIRECTORY != 0 {
		// Kernels before 6.4 create a regular file and then fail.
		flags &^= unix.O_CREAT
	}
	var stat unix.Stat_t
	if unix.Fstatat(dir, path, &stat, 0) == nil && stat.Mode&unix.S_IFMT == unix.S_IFIFO {
		flags |= unix.O_NONBLOCK
	}
	return flags
}

func open(s *sequence) error {
	s.log("openat")
	dir := unix.AT_FDCWD
	var path string
	if s.oneIn(4) {
		path = s.followedPath()
	} else {
		dir, path = s.at()
	}
	return s.keep(unix.Openat(dir, path, s.openFlags(dir, path), s.mode()))
}

func openHow(s *sequence) error {
	if s.openat2 == NoOpenat2 {
		return open(s)
	}
	s.log("openat2")
	dir, path := s.at()
	how := unix.OpenHow{Flags: uint64(s.openFlags(dir, path))}
	if how.Flags&unix.O_PATH != 0 && s.openat2 == Openat2WithoutPath {
		s.log("(not made)")
		return unix.ENOSYS
	}
	if how.Flags&unix.O_CREAT != 0 {
		how.Mode = uint64(s.mode())
	}
	how.Resolve = uint64(s.flag(unix.RESOLVE_BENEATH, unix.RESOLVE_NO_SYMLINKS, unix.RESOLVE_NO_MAGICLINKS))
	for {
		// A rename anywhere on the machine can disturb a confined look-up.
		if fd, err := unix.Openat2(dir, path, &how); err != unix.EAGAIN {
			return s.keep(fd, err)
		}
	}
}

func openUnnamed(s *sequence) error {
	s.log("openat O_TMPFILE")
	dir, path := unix.AT_FDCWD, "."
	if s.oneIn(2) {
		dir, path = s.at()
	}
	return s.keep(unix.Openat(dir, path, unix.O_TMPFILE|unix.O_RDWR|s.flag(unix.O_EXCL), s.mode()))
}

// keep logs what a program could learn about a new descriptor, and stores it.
func (s *sequence) keep(fd int, err error) error {
	if err != nil {
		return err
	}
	status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	closeOnExec, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	s.log("-> status=%#x cloexec=%d", status&(unix.O_ACCMODE|unix.O_APPEND|unix.O_NONBLOCK|unix.O_PATH), closeOnExec)
	s.store(s.slot(), fd)
	return s.logStat(fd, "", unix.AT_EMPTY_PATH)
}

func (s *sequence) logStat(dir int, path string, flags int) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, path, &stat, flags); err != nil {
		return err
	}
	s.log("%s", describe(&stat))
	return nil
}

func write(s *sequence) error {
	s.log("write")
	_, err := unix.Write(s.descriptor(), []byte(s.name()))
	return err
}

func read(s *sequence) error {
	s.log("read")
	buffer := make([]byte, 8)
	n, err := unix.Read(s.descriptor(), buffer)
	s.log("%q", buffer[:max(n, 0)])
	return err
}

func mkdir(s *sequence) error {
	s.log("mkdirat")
	dir, path := s.at()
	return unix.Mkdirat(dir, path, s.mode())
}

func mknod(s *sequence) error {
	kind := pick[uint32](s, unix.S_IFIFO, unix.S_IFIFO, unix.S_IFREG, unix.S_IFSOCK, 0)
	s.log("mknodat type=%o", kind)
	dir, path := s.at()
	return unix.Mknodat(dir, path, kind|s.mode(), 0)
}

func symlink(s *sequence) error {
	target := pick(s, s.relative(), s.relative(), s.relative(), s.base+"/"+s.relative(), ".")
	s.log("symlinkat %q", target)
	dir, path := s.at()
	return unix.Symlinkat(target, dir, path)
}

func link(s *sequence) error {
	s.log("linkat")
	oldDir, oldPath := s.at()
	newDir, newPath := s.at()
	return unix.Linkat(oldDir, oldPath, newDir, newPath, s.flag(unix.AT_SYMLINK_FOLLOW))
}

func linkDescriptor(s *sequence) error {
	s.log("linkat AT_SYMLINK_FOLLOW")
	return unix.Linkat(unix.AT_FDCWD, s.viaDescriptor(), unix.AT_FDCWD, s.path(), unix.AT_SYMLINK_FOLLOW)
}

func rename(s *sequence) error {
	s.log("renameat2")
	oldDir, oldPath := s.at()
	newDir, newPath := s.at()
	return unix.Renameat2(oldDir, oldPath, newDir, newPath, uint(s.flag(unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)))
}

func remove(s *sequence) error {
	s.log("unlinkat")
	dir, path := s.at()
	return unix.Unlinkat(dir, path, s.flag(unix.AT_REMOVEDIR))
}

func truncate(s *sequence) error {
	size := pick[int64](s, 0, 3, 20, -1)
	s.log("truncate %d", size)
	if s.oneIn(3) {
		return unix.Ftruncate(s.descriptor(), size)
	}
	return unix.Truncate(s.followedPath(), size)
}

func chmod(s *sequence) error {
	s.log("chmod")
	// A link to "." can lead here, and a locked base would make the rest dull.
	defer func() { _ = unix.Chmod(s.base, 0o755) }()
	if s.oneIn(3) {
		return unix.Fchmod(s.descriptor(), s.mode())
	}
	return unix.Chmod(s.followedPath(), s.mode())
}

// chown keeps to the caller's own IDs: a user namespace maps no other.
func chown(s *sequence) error {
	uid, gid := pick(s, -1, os.Getuid()), pick(s, -1, os.Getgid())
	s.log("chown %d:%d", uid, gid)
	if s.oneIn(3) {
		return unix.Fchown(s.descriptor(), uid, gid)
	}
	dir, path := s.at()
	return unix.Fchownat(dir, path, uid, gid, s.flag(unix.AT_SYMLINK_NOFOLLOW, unix.AT_EMPTY_PATH))
}

func setTimes(s *sequence) error {
	when := unix.Timespec{Sec: s.random.Int64N(chosenTimes), Nsec: pick[int64](s, 0, 5, unix.UTIME_NOW, 2e9)}
	s.log("utimensat %v", when)
	dir, path := s.at()
	return unix.UtimesNanoAt(dir, path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, when}, s.flag(unix.AT_SYMLINK_NOFOLLOW))
}

func setAttribute(s *sequence) error {
	variant, value := pick(s, "setxattr", "lsetxattr", "fsetxattr", "removexattr"), []byte(s.name())
	s.log("%s", variant)
	switch variant {
	case "setxattr":
		return unix.Setxattr(s.followedPath(), attribute, value, s.flag(unix.XATTR_CREATE, unix.XATTR_REPLACE))
	case "lsetxattr":
		return unix.Lsetxattr(s.path(), attribute, value, 0)
	case "fsetxattr":
		return unix.Fsetxattr(s.descriptor(), attribute, value, 0)
	default:
		return unix.Removexattr(s.followedPath(), attribute)
	}
}

func stat(s *sequence) error {
	s.log("fstatat")
	dir, path := s.at()
	return s.logStat(dir, path, s.flag(unix.AT_SYMLINK_NOFOLLOW))
}

func access(s *sequence) error {
	mode := pick[uint32](s, unix.F_OK, unix.R_OK, unix.W_OK, unix.X_OK, unix.R_OK|unix.W_OK)
	s.log("faccessat2 %d", mode)
	dir, path := s.at()
	return unix.Faccessat2(dir, path, mode, s.flag(unix.AT_SYMLINK_NOFOLLOW, unix.AT_EACCESS))
}

func readlink(s *sequence) error {
	s.log("readlinkat")
	dir, path := s.at()
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, path, buffer)
	s.log("-> %q", buffer[:max(n, 0)])
	return err
}

func umask(s *sequence) error {
	mask := pick(s, 0, 0o022, 0o022, 0o027, 0o077)
	s.log("umask %o", mask)
	unix.Umask(mask)
	return nil
}

func chdir(s *sequence) error {
	s.log("chdir")
	switch s.random.IntN(6) {
	case 0:
		return unix.Fchdir(s.descriptor())
	case 1:
		return unix.Chdir(s.path())
	default:
		s.log("BASE")
		return unix.Chdir(s.base)
	}
}

// withSocket gives use a new socket and an address in the tree.
func (s *sequence) withSocket(use func(fd int, address *unix.SockaddrUnix) error) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	address := pick(s, "", "", s.base+"/") + s.relative()
	s.log("%q", address)
	return use(fd, &unix.SockaddrUnix{Name: address})
}

func bind(s *sequence) error {
	s.log("bind")
	return s.withSocket(func(fd int, address *unix.SockaddrUnix) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		if name, err := unix.Getsockname(fd); err == nil {
			s.log("-> %q", strings.TrimRight(name.(*unix.SockaddrUnix).Name, "\x00"))
		}
		if err := unix.Listen(fd, 64); err != nil {
			return err
		}
		return s.dial(address)
	})
}

// dial connects to a listener while it is open.
func (s *sequence) dial(address *unix.SockaddrUnix) error {
	s.log("listen, connect")
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Connect(fd, address)
}

// connect finds no listener, so it shows which error comes first.
func connect(s *sequence) error {
	s.log("connect")
	return s.withSocket(func(fd int, address *unix.SockaddrUnix) error { return unix.Connect(fd, address) })
}
