package resolve

import (
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxLinks is how many symbolic links the kernel follows in one name.
const MaxLinks = 40

// walk resolves a name one component at a time, so that /proc/self can mean the
// caller. It takes over the descriptor at, and holds only the current one.
func (r Resolver) walk(at int, rest string, follow bool) (Place, error) {
	moveTo := func(next int) {
		if next != at {
			r.Caller.Drop(at)
			at = next
		}
	}
	for links := 0; ; {
		if path.IsAbs(rest) {
			root, err := r.Caller.Hold(unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0))
			if err != nil {
				return Place{}, err
			}
			moveTo(root)
			rest = strings.TrimLeft(rest, "/")
		}
		if rest == "" {
			return r.Identify(at)
		}
		component, after, more := strings.Cut(rest, "/")
		next, err := r.Caller.Hold(unix.Openat(at, component, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
		if err != nil {
			dir, _ := r.Identify(at)
			return Place{Path: path.Join(dir.Path, rest)}, err
		}
		target := ""
		if link := next; fileType(link) == unix.S_IFLNK && (follow || more) {
			if links++; links > MaxLinks {
				return Place{}, unix.ELOOP
			}
			if next, target, err = r.followLink(at, component, link); err != nil {
				return Place{}, err
			}
			r.Caller.Drop(link)
		}
		moveTo(next)
		switch rest = strings.TrimLeft(after, "/"); {
		case target != "" && more:
			rest = target + "/" + rest
		case target != "":
			rest = target
		case more && fileType(at) != unix.S_IFDIR:
			return Place{}, unix.ENOTDIR
		}
	}
}

// followLink returns where to go on from: a descriptor, and text to resolve from there.
func (r Resolver) followLink(dir int, base string, link int) (from int, target string, err error) {
	if fs := new(unix.Statfs_t); unix.Fstatfs(link, fs) == nil && fs.Type == unix.PROC_SUPER_MAGIC {
		where, err := r.Identify(dir)
		if err != nil {
			return -1, "", err
		}
		if _, inProcess := ProcOwner(where.Path); inProcess {
			// A magic link, which leads to an open file rather than to a name.
			// Landlock lets this follow only those of the sandbox's processes.
			from, err = r.Caller.Hold(unix.Openat(dir, base, unix.O_PATH|unix.O_CLOEXEC, 0))
			return from, "", err
		}
		if base == "self" || base == "thread-self" {
			pid, err := r.Caller.PID()
			if target = strconv.Itoa(pid); base == "thread-self" {
				target += "/task/" + strconv.Itoa(r.Caller.TID())
			}
			return dir, target, err
		}
	}
	target, err = Readlink(link, "")
	return dir, target, err
}

// Readlink returns the content of a symbolic link.
func Readlink(dir int, name string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buffer[:])
	return string(buffer[:max(n, 0)]), err
}

// ProcOwner returns the process whose directory in /proc holds a path.
func ProcOwner(path string) (int, bool) {
	rest, ok := strings.CutPrefix(path, "/proc/")
	if !ok {
		return 0, false
	}
	number, _, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(number)
	return pid, err == nil
}

// isOwnProc reports whether a path is in the /proc directory of one of this process's threads.
func isOwnProc(path string) bool {
	pid, ok := ProcOwner(path)
	return ok && unix.Tgkill(unix.Getpid(), pid, 0) == nil
}

func fileType(fd int) uint32 {
	var f File
	_ = unix.Fstat(fd, &f.Stat) // a failure leaves no type
	return f.Type()
}
