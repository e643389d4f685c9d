package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// Entry is what lstat and readlink say about a name.
type Entry struct {
	Exists bool
	Mode   uint32
	Owner  uint32
	// Target is a link's content.
	Target string
	// Changed is the ctime, which a program cannot set: making, renaming or
	// changing a file moves it to the present.
	Changed time.Time
	// Err says why it is not known whether the name exists.
	Err error

	device, inode uint64
	size          int64
}

// Is reports whether the name exists and has the type, such as unix.S_IFDIR.
func (e Entry) Is(kind uint32) bool { return e.Exists && e.Mode&unix.S_IFMT == kind }

// Stamp differs whenever the file has been changed or replaced, unless that
// happened within one tick of the file system's clock.
func (e Entry) Stamp() string {
	return fmt.Sprint(e.identity(), " ", e.size, " ", e.Changed.UnixNano())
}

func (e Entry) identity() string { return fmt.Sprint(e.device, ":", e.inode) }

// ChangedSince reports whether the file may have changed at or after a time.
func (e Entry) ChangedSince(when time.Time) bool {
	if e.Changed.Nanosecond() == 0 {
		when = when.Add(-2 * time.Second) // the file system rounds its times down
	}
	return e.Exists && !e.Changed.Before(when)
}

// Lstat looks at a path whose directories hold no links. It asks the system
// only once about each.
func (r *Resolver) Lstat(path string) Entry {
	entry, ok := r.seen[path]
	if ok {
		return entry
	}
	switch entry = lstat(path); {
	case Absent(entry.Err), errors.Is(entry.Err, unix.EPERM),
		errors.Is(entry.Err, unix.EACCES) && !r.canUnlock(paths.Parent(path)):
		entry.Err = nil
	}
	r.seen[path] = entry
	return entry
}

func lstat(path string) Entry {
	var stat unix.Stat_t
	if _, err := retry(func() (bool, error) { return true, unix.Lstat(path, &stat) }); err != nil {
		return Entry{Err: &fs.PathError{Op: "lstat", Path: path, Err: err}}
	}
	entry := Entry{
		Exists: true, Mode: uint32(stat.Mode), Owner: stat.Uid, Changed: time.Unix(stat.Ctim.Unix()),
		device: uint64(stat.Dev), inode: stat.Ino, size: stat.Size,
	}
	if entry.Is(unix.S_IFLNK) {
		entry.Target, entry.Err = os.Readlink(path)
	}
	return entry
}

// canUnlock reports whether dir is closed only by a mode that the user can
// change. One run could close it so that the next finds nothing to protect
// there, and then open it again.
func (r *Resolver) canUnlock(dir string) bool {
	entry := r.Lstat(dir)
	return entry.Exists && int(entry.Owner) == os.Geteuid() && entry.Mode&unix.S_IXUSR == 0
}

// Owner returns a file's user and group.
func Owner(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Names lists a directory in no particular order, or nothing if it cannot be read.
func Names(dir string) []string {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	return names
}
