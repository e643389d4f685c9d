package checkpoint

import (
	"crypto/sha256"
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
//	objects/ab/cdef…              contents, directory listings and scopes, by SHA-256
//	tmp/                          files that are not complete yet
//	workspaces/<key>/<id>.json    one checkpoint
//	workspaces/<key>/statcache    which files need not be read again
//	workspaces/<key>/undo.lock    held by the one undo that may write
const formatVersion = 1

// limits bound the store, and what a hostile tree can make sbx do.
type limits struct {
	age     time.Duration
	records int   // per workspace
	store   int64 // bytes, for all workspaces together
	scan    int64 // bytes that one snapshot may add
	file    int64
	entries int64
	depth   int
}

func defaultLimits() limits {
	return limits{age: 14 * 24 * time.Hour, records: 1000, store: 5 << 30, scan: 2 << 30, file: 256 << 20, entries: 2_000_000, depth: 200}
}

// store holds the checkpoints of all workspaces, so that worktrees and clones
// of one project share their objects.
type store struct {
	dir    string
	limits limits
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

// checkVersion accepts a store of this format, or none at all.
func (s *store) checkVersion() (exists bool, err error) {
	data, err := os.ReadFile(s.path("version"))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	switch version, _ := strconv.Atoi(strings.TrimSpace(string(data))); {
	case version > formatVersion:
		return true, fmt.Errorf("%s has format %d and this sbx reads format %d: upgrade sbx", s.dir, version, formatVersion)
	case version != formatVersion:
		return true, fmt.Errorf("%s is damaged: remove %s to start again without the old checkpoints", s.path("version"), s.dir)
	}
	return true, nil
}

// use creates the store if need be and holds off pruning until release is
// called, so that objects which no checkpoint names yet stay.
func (s *store) use() (release func(), err error) {
	exists, err := s.checkVersion()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.path("tmp"), 0o700); err != nil {
		return nil, err
	}
	lock, err := lockFile(s.path("lock"), unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	if !exists {
		if err := s.writeFile(s.path("version"), fmt.Appendln(nil, formatVersion)); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return func() {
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

func (s *store) objectPath(h hash) string {
	name := h.String()
	return s.path("objects", name[:2], name[2:])
}

// has also compares sizes: objects are not synced as they are written, and a
// power cut can leave one empty.
func (s *store) has(h hash, size int64) bool {
	var st unix.Stat_t
	return unix.Lstat(s.objectPath(h), &st) == nil && st.Size == size
}

func (s *store) put(data []byte) (hash, error) {
	h := hash(sha256.Sum256(data))
	if s.has(h, int64(len(data))) {
		return h, nil
	}
	s.added.Add(diskSize(int64(len(data))))
	return h, s.writeFile(s.objectPath(h), data)
}

const bufferSize = 128 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// errNoRoom reports new content that putFile was told not to add.
var errNoRoom = errors.New("no room for new content")

// putFile stores up to size bytes of f. The hash is always that of the bytes
// stored, even if f changes meanwhile.
func (s *store) putFile(f io.ReaderAt, size int64, mayAdd bool) (h hash, stored int64, err error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	copyTo := func(w io.Writer) (err error) {
		digest := sha256.New()
		stored, err = io.CopyBuffer(io.MultiWriter(digest, w), io.NewSectionReader(f, 0, size), buffer[:])
		h = hash(digest.Sum(nil))
		return err
	}
	if err := copyTo(io.Discard); err != nil || s.has(h, stored) {
		return h, stored, err
	}
	if !mayAdd {
		return h, 0, errNoRoom
	}
	temp, err := s.writeTemp(copyTo)
	if err != nil {
		return h, 0, err
	}
	s.added.Add(diskSize(stored))
	return h, stored, moveInto(temp, s.objectPath(h))
}

// diskSize rounds up to whole blocks, which is what small files really cost.
func diskSize(size int64) int64 { return (size + 4095) &^ 4095 }

// errDamaged reports an object that is missing or is not what its name says.
// One that merely cannot be read at the moment may be the only copy of a file.
var errDamaged = errors.New("the checkpoint store is damaged")

func readError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return fmt.Errorf("cannot read the checkpoint store: %w", err)
}

func (s *store) checkContent(name, content hash) error {
	if content != name {
		return fmt.Errorf("%w: %s has the wrong content", errDamaged, s.objectPath(name))
	}
	return nil
}

// copyObject writes an object to w and fails if it is not what its name says.
func (s *store) copyObject(w io.Writer, h hash) error {
	f, err := os.Open(s.objectPath(h))
	if err != nil {
		return readError(err)
	}
	defer f.Close()
	digest := sha256.New()
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	if _, err := io.CopyBuffer(io.MultiWriter(digest, w), struct{ io.Reader }{f}, buffer[:]); err != nil {
		return err
	}
	return s.checkContent(h, hash(digest.Sum(nil)))
}

func (s *store) get(h hash) ([]byte, error) {
	data, err := os.ReadFile(s.objectPath(h))
	if err != nil {
		return nil, readError(err)
	}
	if err := s.checkContent(h, sha256.Sum256(data)); err != nil {
		return nil, err
	}
	return data, nil
}

// children returns a directory's entries; anything else has none. The caller
// must not change them.
func (s *store) children(n node) (tree, error) {
	if !n.isDir() {
		return nil, nil
	}
	if t, ok := s.trees.Load(n.hash); ok {
		return t.(tree), nil
	}
	data, err := s.get(n.hash)
	if err != nil {
		return nil, err
	}
	t, err := decodeTree(data)
	if err == nil {
		s.trees.Store(n.hash, t)
	}
	return t, err
}

func (s *store) childrenOfEach(nodes ...node) ([]tree, error) {
	trees := make([]tree, len(nodes))
	for i, n := range nodes {
		var err error
		if trees[i], err = s.children(n); err != nil {
			return nil, err
		}
	}
	return trees, nil
}

func (s *store) putDir(mode uint16, t tree) (node, error) {
	h, err := s.put(t.encode())
	s.trees.Store(h, t)
	return node{kind: directory, mode: mode, hash: h}, err
}

// forget drops a damaged object and the stat caches that vouch for it, so that
// the next snapshot to meet that content stores it again.
func (s *store) forget(h hash) {
	dirs, _ := s.workspaceDirs()
	for _, dir := range dirs {
		_ = os.Remove(filepath.Join(dir, statCacheName))
	}
	_ = os.Remove(s.objectPath(h))
}
