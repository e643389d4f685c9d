package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Open opens a resolved path. It fails if there is a link anywhere on the way.
func Open(resolved string, flags int) (*os.File, error) {
	fd, err := openWithoutLinks(resolved, flags|unix.O_CLOEXEC)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: resolved, Err: err}
	}
	return os.NewFile(uintptr(fd), resolved), nil
}

// OpenRoot is os.OpenRoot for a resolved path. It fails if there is a link
// anywhere on the way.
func OpenRoot(resolved string) (*os.Root, error) {
	checked, err := Open(resolved, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer checked.Close()
	// A Root cannot be made from a descriptor, so the two are compared.
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return nil, err
	}
	want, errWant := checked.Stat()
	got, errGot := root.Stat(".")
	if errWant != nil || errGot != nil || !os.SameFile(want, got) {
		return nil, errors.Join(&fs.PathError{Op: "open", Path: resolved, Err: errors.New("the directory was replaced meanwhile")}, root.Close())
	}
	return root, nil
}

// openStream opens /dev/stderr, /dev/fd/3, a terminal or a FIFO of the user's
// own. It returns nil for anything else. Opening a FIFO waits for its other
// end, so one that a command could have made does not count.
func (r *Resolver) openStream(path string, flags int) (*os.File, error) {
	path = r.absolute(path)
	// These links lead to the process's descriptors, which may have no path.
	if clean := filepath.Clean(path); slices.Contains([]string{"/dev", "/dev/fd", "/proc/self/fd"}, filepath.Dir(clean)) {
		return os.OpenFile(clean, flags, 0)
	}
	to, err := r.Resolve(path)
	if err != nil || !to.Exists || to.Is(unix.S_IFREG) || to.Is(unix.S_IFDIR) || r.Tainted(to.Path) {
		return nil, nil
	}
	return Open(to.Path, flags)
}

// retry repeats a call that a signal interrupts, as happens on FUSE and 9p.
func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}
