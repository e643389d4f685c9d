// Package resolve finds out what a path, as a caller wrote it, leads to. It returns
// a descriptor together with the true path of what that refers to. The supervisor
// decides on the path and then acts on the descriptor, so a link that is changed in
// between changes nothing.
package resolve

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Caller is the thread whose names are resolved.
type Caller interface {
	TID() int
	PID() (int, error)
	// Alive fails if the caller has been killed.
	Alive() error
	// Handle opens and holds one of the caller's descriptors, or AT_FDCWD.
	Handle(fd int) (int, error)
	// Hold keeps a descriptor until the call is answered, or until Drop.
	Hold(fd int, err error) (int, error)
	Drop(fd int)
}

// Resolver resolves names for one call.
type Resolver struct {
	Caller Caller
	// OwnFDs is this process's /proc/self/fd, which says where each descriptor leads.
	OwnFDs int
	// Notify tells the user why a name was refused.
	Notify func(notice string)
}

// Name is a path as the caller gave it.
type Name struct {
	// Dir is the caller's descriptor, or AT_FDCWD.
	Dir  int
	Text string
	// Resolve holds the RESOLVE_ flags of openat2.
	Resolve uint64
}

// Place is what a name leads to. If resolving failed, only Path is set: it is where
// the name pointed, as far as that is known.
type Place struct {
	FD   int // O_PATH, held until the call is answered
	Path string
	// Deep says that the true path is too long for the kernel to tell, and that Path
	// stands in for it: a made-up name below the nearest directory that has one.
	Deep bool
}

// File is a Place with its metadata.
type File struct {
	Place
	Stat unix.Stat_t
}

// Type returns the S_IFMT bits of the file's mode.
func (f *File) Type() uint32 { return f.Stat.Mode & unix.S_IFMT }

// ID tells one file from another.
type ID struct{ Device, Inode uint64 }

// IDOf returns a file's ID.
func IDOf(stat *unix.Stat_t) ID { return ID{stat.Dev, stat.Ino} }

// Entry is a name in a directory. It may not exist.
type Entry struct {
	Dir        Place
	Base, Path string
	// Slash says that the caller wrote a trailing slash.
	Slash bool
}

// Spelled is the entry as the kernel should see it in calls that follow no final link.
func (e Entry) Spelled() string {
	if e.Slash {
		return e.Base + "/"
	}
	return e.Base
}

// Special reports whether the entry is ".", ".." or the root, which no call can create or remove.
func (e Entry) Special() bool { return e.Base == "" || e.Base == "." || e.Base == ".." }

// Stat describes the entry itself, even if it is a link.
func (e Entry) Stat() (stat unix.Stat_t, err error) {
	err = unix.Fstatat(e.Dir.FD, e.Base, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return stat, err
}

// Searchable fails as the kernel would if the entry's directory is none, or may not be searched.
func (e Entry) Searchable() error { return unix.Fstatat(e.Dir.FD, ".", new(unix.Stat_t), 0) }

// Entry resolves all but the last component of a name.
func (r Resolver) Entry(n Name) (Entry, error) {
	if n.Text == "" {
		return Entry{}, unix.ENOENT
	}
	trimmed := strings.TrimRight(n.Text, "/")
	e := Entry{Slash: len(trimmed) < len(n.Text)}
	if n.Text, e.Base = path.Split(trimmed); trimmed == "" {
		n.Text = "/"
	}
	var err error
	if e.Dir, err = r.lookup(n, true); e.Dir.Path != "" {
		e.Path = path.Join(e.Dir.Path, e.Base)
	}
	if err != nil {
		return e, err
	}
	return e, r.Caller.Alive()
}

// File resolves a whole name. flags may hold AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
func (r Resolver) File(n Name, flags int) (f File, err error) {
	if n.Text == "" && flags&unix.AT_EMPTY_PATH == 0 {
		return f, unix.ENOENT
	}
	if f.Place, err = r.lookup(n, flags&unix.AT_SYMLINK_NOFOLLOW == 0); err != nil {
		return f, err
	}
	if err := unix.Fstat(f.FD, &f.Stat); err != nil {
		return f, err
	}
	return f, r.Caller.Alive()
}

// Descriptor resolves one of the caller's descriptors, or AT_FDCWD.
func (r Resolver) Descriptor(fd int) (File, error) { return r.File(Name{Dir: fd}, unix.AT_EMPTY_PATH) }

// lookup resolves a name in the cheapest of three ways that gets it right.
func (r Resolver) lookup(n Name, follow bool) (Place, error) {
	start := Place{FD: unix.AT_FDCWD}
	if !path.IsAbs(n.Text) || n.Resolve&unix.RESOLVE_IN_ROOT != 0 {
		fd, err := r.Caller.Handle(n.Dir)
		if err != nil {
			return Place{}, err
		}
		if start, err = r.Identify(fd); err != nil || n.Text == "" {
			return start, err
		}
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	found := Place{Path: path.Join(start.Path, n.Text), Deep: start.Deep}
	var err error

	// Without links or "..", the text itself says where the name leads.
	if n.Resolve == 0 && !strings.Contains(n.Text, "..") {
		how.Resolve = unix.RESOLVE_NO_SYMLINKS
		if found.FD, err = r.Caller.Hold(unix.Openat2(start.FD, n.Text, &how)); err == nil && isOwnProc(found.Path) {
			err = unix.EACCES
		}
		if !errors.Is(err, unix.ELOOP) {
			return found, err
		}
	}

	// The kernel follows links as it would for the caller, unless the way leads
	// through /proc/self, which here is the supervisor.
	how.Resolve = n.Resolve | unix.RESOLVE_NO_MAGICLINKS
	if found.FD, err = r.Caller.Hold(unix.Openat2(start.FD, n.Text, &how)); err == nil {
		if found, err = r.Identify(found.FD); err == nil && !strings.HasPrefix(found.Path, "/proc/") {
			return found, nil
		}
	} else if errors.Is(err, unix.EACCES) && !strings.Contains(n.Text, "self") {
		return found, err // which may be a link that the kernel will not follow
	}
	if n.Resolve != 0 {
		return found, err
	}
	return r.walk(start.FD, n.Text, follow)
}

// maxExtraDepth is how many directories deep a command can work below the longest
// path that the kernel can tell. Each costs two more system calls at every use.
const maxExtraDepth = 64

// Identify asks the kernel where one of this process's descriptors is now. It
// refuses the supervisor's own entries in /proc, which only the supervisor could open.
func (r Resolver) Identify(fd int) (Place, error) {
	var buffer [unix.PathMax]byte
	at := fd
	for range maxExtraDepth + 1 {
		n, err := unix.Readlinkat(r.OwnFDs, strconv.Itoa(at), buffer[:])
		if err == nil {
			found := Place{FD: fd, Path: string(buffer[:n]), Deep: at != fd}
			if isOwnProc(found.Path) {
				return Place{}, unix.EACCES
			}
			if found.Deep {
				found.Path += "/…" // no rule is that long, so the directory above decides
			}
			return found, nil
		}
		if !errors.Is(err, unix.ENAMETOOLONG) {
			return Place{}, err
		}
		parent, err := r.Caller.Hold(unix.Openat(at, "..", unix.O_PATH|unix.O_CLOEXEC, 0))
		if at != fd {
			r.Caller.Drop(at)
		}
		if at = parent; err != nil {
			return Place{}, unix.ENAMETOOLONG
		}
	}
	r.Notify(fmt.Sprintf("refused a call with ENAMETOOLONG: its path goes on for more than %d directories after the first %d bytes", maxExtraDepth, unix.PathMax))
	return Place{}, unix.ENAMETOOLONG
}
