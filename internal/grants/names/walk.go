package names

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
)

// maxDirLength leaves room below PATH_MAX for the name of a file that must be covered.
const maxDirLength = 3072

var errTooDeep = errors.New("its path is longer than the limit of 3,072 bytes")

// walker visits a tree from several goroutines, and follows no link.
type walker struct {
	// visit is given each entry with its open directory and its path from the
	// start, and says whether to go into a directory.
	visit func(dirfd int, relative string, entry fs.DirEntry) (descend bool)
	// closed is told of each directory whose entries cannot all be seen.
	closed func(path string, cause error)

	spare   chan struct{}
	running sync.WaitGroup
}

func (w *walker) walk(root string) {
	dir, err := safefile.Open(root, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		w.closed(root, err)
		return
	}
	w.spare = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))
	w.read(dir, "")
	w.running.Wait()
}

// read closes dir.
func (w *walker) read(dir *os.File, prefix string) {
	defer dir.Close()
	fd := int(dir.Fd())
	// A directory that can be listed but not searched could be opened up again by its owner.
	err := unix.Fstatat(fd, ".", new(unix.Stat_t), 0)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = dir.ReadDir(-1)
	}
	if err != nil {
		w.fail(dir.Name(), err)
		return
	}
	for _, entry := range entries {
		relative := prefix + entry.Name()
		if !w.visit(fd, relative, entry) || !entry.IsDir() {
			continue
		}
		path := paths.Join(dir.Name(), entry.Name())
		child, err := openBelow(fd, entry.Name(), path)
		if err != nil {
			w.fail(path, err)
			continue
		}
		select {
		case w.spare <- struct{}{}:
			w.running.Go(func() {
				w.read(child, relative+"/")
				<-w.spare
			})
		default:
			w.read(child, relative+"/")
		}
	}
}

// fail passes over a directory that has just been removed or replaced.
func (w *walker) fail(path string, cause error) {
	if !safefile.Absent(cause) && !errors.Is(cause, unix.ELOOP) {
		w.closed(path, cause)
	}
}

func openBelow(dirfd int, name, path string) (*os.File, error) {
	if len(path) > maxDirLength {
		return nil, errTooDeep
	}
	for {
		fd, err := unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}
