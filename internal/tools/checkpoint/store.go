package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// formatVersion covers everything in the store:
//
//	version                       this number
//	lock                          shared while objects are in use, exclusive to prune
//	usage                         byte counts that add up to the store's size
//	objects/ab/cdef…              contents, directory listings, scopes and inventories, by SHA-256
//	tmp/                          files that are not complete yet
//	workspaces/<key>/<id>.json    one checkpoint
//	workspaces/<key>/statcache    which files need not be read again
//	workspaces/<key>/undo.lock    held by the one undo that may write
//
// Format 2 added the inventories, and reads all of format 1 as it is.
const formatVersion = 2

// limits bound the store, and what a hostile tree can make sbx do.
type limits struct {
	age     time.Duration
	records int   // per workspace
	store   int64 // bytes, for all workspaces together
	scan    int64 // bytes that one snapshot may add
	file    int64
	entries int64
	depth   int
	// items bounds the areas of an inventory, and what is listed inside them.
	items, itemsPerArea int
}

func defaultLimits() limits {
	return limits{
		age: 14 * 24 * time.Hour, records: 1000, store: 5 << 30, scan: 2 << 30, file: 256 << 20, entries: 2_000_000, depth: 200,
		items: 20_000, itemsPerArea: 2000,
	}
}

// store holds the checkpoints of all workspaces, so that worktrees and clones
// of one project share their objects.
type store struct {
	dir    string
	limits limits
	// objects is the directory of that name, open while the store is in use.
	objects dirFD
	// added counts the bytes written since they were last noted in usage.
	added atomic.Int64
	// trees holds the listings that this process has stored or read, by hash.
	trees sync.Map
	// flush makes everything written so far survive a power cut.
	flush func(dir string) error
}

func (s *store) path(parts ...string) string {
	return s.dir + "/" + strings.Join(parts, "/")
}

// checkVersion accepts a store of this format or an older one. Where there is no
// store yet, the version is 0.
func (s *store) checkVersion() (version int, err error) {
	data, err := os.ReadFile(s.path("version"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	switch version, _ = strconv.Atoi(strings.TrimSpace(string(data))); {
	case version > formatVersion:
		return 0, fmt.Errorf("%s has format %d and this sbx reads format %d: upgrade sbx", s.dir, version, formatVersion)
	case version < 1:
		return 0, fmt.Errorf("%s is damaged: remove %s to start again without the old checkpoints", s.path("version"), s.dir)
	}
	return version, nil
}

// upgrade comes before the first record of this format. An older sbx then refuses
// the store, from which it would prune the objects that it does not know.
func (s *store) upgrade() error {
	if version, err := s.checkVersion(); err != nil || version == formatVersion {
		return err
	}
	return s.writeFile(s.path("version"), fmt.Appendln(nil, formatVersion))
}

// use creates the store if need be and holds off pruning until release is
// called, so that objects which no checkpoint names yet stay.
func (s *store) use() (release func(), err error) {
	version, err := s.checkVersion()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(s.path("tmp"), 0o700), os.MkdirAll(s.path("objects"), 0o700)); err != nil {
		return nil, err
	}
	lock, err := lockFile(s.path("lock"), unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	if version == 0 {
		if err := s.upgrade(); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	if s.objects, err = cwd.openDir(s.path("objects")); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", s.path("objects"), err), lock.Close())
	}
	return func() {
		s.objects.close()
		s.noteUsage()
		_ = lock.Close()
	}, nil
}

func lockFile(path string, how int) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := flock(f, how); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func flock(f *os.File, how int) error {
	return retry(func() error { return unix.Flock(int(f.Fd()), how) })
}

// writeTemp returns a complete file in tmp, or leaves nothing behind.
func (s *store) writeTemp(write func(io.Writer) error) (path string, err error) {
	f, err := os.CreateTemp(s.path("tmp"), "")
	if err != nil {
		return "", err
	}
	if err := errors.Join(write(f), f.Close()); err != nil {
		_ = os.Remove(f.Name())
		return "", err
	}
	return f.Name(), nil
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// writeFile replaces a file in one step.
func (s *store) writeFile(path string, data []byte) error {
	temp, err := s.writeTemp(writing(data))
	if err != nil {
		return err
	}
	return moveInto(temp, path)
}

func moveInto(temp, path string) error {
	err := unix.Rename(temp, path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			err = unix.Rename(temp, path)
		}
	}
	if err != nil {
		_ = os.Remove(temp)
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
