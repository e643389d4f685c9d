package supervisor

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// A verdict on a path still holds when the call is performed, because it is
// performed relative to a descriptor, and no call that the supervisor allows
// moves an existing directory into a hole or onto the way to one.

// name is a path as the caller gave it.
type name struct {
	dirfd int
	text  string
	// resolve holds openat2's flags.
	resolve uint64
}

// object is what a name leads to. If resolving failed, only path is set: it is
// where the name pointed, as far as that is known.
type object struct {
	fd   int // O_PATH, held until the call is answered
	path string
}

// entry is a name in a directory, which may not exist.
type entry struct {
	dir  int
	base string
	path string
	// slash: the caller wrote a trailing slash.
	slash bool
}

// spelled is the entry as the kernel should see it in calls that follow no final link.
func (e entry) spelled() string {
	if e.slash {
		return e.base + "/"
	}
	return e.base
}

// special reports whether the entry is ".", ".." or the root, which no call can create or remove.
func (e entry) special() bool { return e.base == "" || e.base == "." || e.base == ".." }

func (e entry) stat() (stat unix.Stat_t, err error) {
	return stat, unix.Fstatat(e.dir, e.base, &stat, unix.AT_SYMLINK_NOFOLLOW)
}

// searchable fails as the kernel would if the entry's directory is none, or may not be searched.
func (e entry) searchable() error { return unix.Fstatat(e.dir, ".", new(unix.Stat_t), 0) }

const maxLinks = 40

func (c *call) name(dirfd int, address uint64) (name, error) {
	text, err := c.readString(address)
	return name{dirfd: dirfd, text: text}, err
}

// entry resolves all but the last component of a name.
func (c *call) entry(n name) (entry, error) {
	if n.text == "" {
		return entry{}, unix.ENOENT
	}
	trimmed := strings.TrimRight(n.text, "/")
	dirText, base := path.Split(trimmed)
	e := entry{base: base, slash: len(trimmed) < len(n.text)}
	if trimmed == "" {
		dirText = "/"
	}
	n.text = dirText
	dir, err := c.lookup(n, true)
	if dir.path != "" {
		e.dir, e.path = dir.fd, path.Join(dir.path, base)
	}
	return e, err
}

// object resolves a whole name.
func (c *call) object(n name, follow bool) (object, error) {
	if n.text == "" {
		return object{}, unix.ENOENT
	}
	return c.lookup(n, follow)
}

// objectAt is object for the calls that take AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
func (c *call) objectAt(dirfd int, address uint64, flags int) (object, error) {
	n, err := c.name(dirfd, address)
	if err != nil {
		return object{}, err
	}
	if n.text == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.lookup(n, true)
	}
	return c.object(n, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
}

// lookup resolves a name as the caller would. An empty one is its directory descriptor.
func (c *call) lookup(n name, follow bool) (object, error) {
	start := object{fd: unix.AT_FDCWD}
	if !path.IsAbs(n.text) || n.resolve&unix.RESOLVE_IN_ROOT != 0 {
		fd, err := c.callerFD(n.dirfd)
		if err != nil {
			return object{}, err
		}
		if start, err = c.identify(fd); err != nil || n.text == "" {
			return start, err
		}
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	// Without links or "..", the text itself says where the name leads.
	if n.resolve == 0 && !strings.Contains(n.text, "..") {
		how.Resolve = unix.RESOLVE_NO_SYMLINKS
		fd, err := c.hold(unix.Openat2(start.fd, n.text, &how))
		if !errors.Is(err, unix.ELOOP) {
			found := object{fd, path.Join(start.path, n.text)}
			if err == nil && isOwnProc(found.path) {
				err = unix.EACCES
			}
			return found, err
		}
	}
	// The kernel resolves links rightly, unless the way leads through /proc/self.
	how.Resolve = n.resolve | unix.RESOLVE_NO_MAGICLINKS
	fd, err := c.hold(unix.Openat2(start.fd, n.text, &how))
	found := object{path: path.Join(start.path, n.text)}
	if err == nil {
		found, err = c.identify(fd)
		if err == nil && !strings.HasPrefix(found.path, "/proc/") {
			return found, nil
		}
	} else if errors.Is(err, unix.EACCES) && !strings.Contains(n.text, "self") {
		return found, err // which may be a link that the kernel will not follow
	}
	if n.resolve != 0 {
		return found, err
	}
	return c.walk(start.fd, n.text, follow)
}

// walk resolves a name one component at a time.
func (c *call) walk(at int, rest string, follow bool) (object, error) {
	for links := 0; ; {
		if path.IsAbs(rest) {
			root, err := c.hold(unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0))
			if err != nil {
				return object{}, err
			}
			at, rest = root, strings.TrimLeft(rest, "/")
		}
		if rest == "" {
			return c.identify(at)
		}
		component, after, more := strings.Cut(rest, "/")
		next, err := c.hold(unix.Openat(at, component, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
		if err != nil {
			dir, _ := c.identify(at)
			return object{path: path.Join(dir.path, rest)}, err
		}
		target := ""
		if fileType(next) == unix.S_IFLNK && (follow || more) {
			if links++; links > maxLinks {
				return object{}, unix.ELOOP
			}
			if next, target, err = c.followLink(at, component, next); err != nil {
				return object{}, err
			}
		}
		at, rest = next, strings.TrimLeft(after, "/")
		switch {
		case target != "" && more:
			rest = target + "/" + rest
		case target != "":
			rest = target
		case more && fileType(at) != unix.S_IFDIR:
			return object{}, unix.ENOTDIR
		}
	}
}

// followLink returns where to go on from: a descriptor, and text to resolve from there.
func (c *call) followLink(dir int, base string, link int) (from int, target string, err error) {
	if fs := new(unix.Statfs_t); unix.Fstatfs(link, fs) != nil || fs.Type != unix.PROC_SUPER_MAGIC {
		target, err = sys.Readlink(link, "")
		return dir, target, err
	}
	where, err := c.identify(dir)
	if err != nil {
		return -1, "", err
	}
	if _, inProcess := procOwner(where.path); inProcess {
		// A magic link, which leads to an open file rather than to a name.
		// Landlock lets this follow only those of the sandbox's processes.
		from, err = c.hold(unix.Openat(dir, base, unix.O_PATH|unix.O_CLOEXEC, 0))
		return from, "", err
	}
	if base != "self" && base != "thread-self" {
		target, err = sys.Readlink(link, "")
		return dir, target, err
	}
	pid, err := c.pid()
	target = strconv.Itoa(pid)
	if base == "thread-self" {
		target += "/task/" + strconv.Itoa(int(c.tid))
	}
	return dir, target, err
}

// identify asks the kernel where a descriptor is. It refuses the supervisor's
// own entries in /proc, which only the supervisor could open.
func (c *call) identify(fd int) (object, error) {
	n, err := unix.Readlinkat(c.ownFDs, strconv.Itoa(fd), c.buffer[:])
	if errors.Is(err, unix.ENAMETOOLONG) {
		// No rule is that long, so the nearest directory with a name decides.
		parent, err := c.hold(unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0))
		if err != nil {
			return object{}, unix.ENAMETOOLONG
		}
		above, err := c.identify(parent)
		return object{fd, above.path + "/…"}, err
	}
	if err != nil {
		return object{}, err
	}
	found := object{fd, string(c.buffer[:n])}
	if isOwnProc(found.path) {
		return object{}, unix.EACCES
	}
	return found, nil
}

// procOwner returns the process whose directory in /proc holds a path.
func procOwner(path string) (int, bool) {
	rest, ok := strings.CutPrefix(path, "/proc/")
	if !ok {
		return 0, false
	}
	number, _, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(number)
	return pid, err == nil
}

func isOwnProc(path string) bool {
	pid, ok := procOwner(path)
	return ok && unix.Tgkill(unix.Getpid(), pid, 0) == nil
}

func fileType(fd int) uint32 {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}
