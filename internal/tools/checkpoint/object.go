package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func objectName(h hash) string {
	name := h.String()
	return name[:2] + "/" + name[2:]
}

func (s *store) objectPath(h hash) string { return s.path("objects", objectName(h)) }

// sealTime is the mtime of every object whose content sbx has written or checked.
// Any later write to the object changes it.
var sealTime = time.Unix(1e9, 0)

// sealed seals an object unless err says that writing or checking it has failed,
// and returns err. Without its seal an object is only slower to rely on.
func (s *store) sealed(h hash, err error) error {
	if err == nil {
		_ = os.Chtimes(s.objectPath(h), time.Time{}, sealTime)
	}
	return err
}

// has reports whether a new snapshot may rely on an object. It is asked about
// every file, so it reads only an object that has lost its seal. It compares
// sizes since objects are not synced, and a power cut can leave one empty.
func (s *store) has(h hash, size int64) bool {
	var st unix.Stat_t
	if s.objects.lstat(objectName(h), &st) != nil || st.Size != size {
		return false
	}
	return st.Mtim.Nano() == sealTime.UnixNano() || s.sealed(h, s.copyObject(io.Discard, h)) == nil
}

func (s *store) put(data []byte) (hash, error) {
	h := hash(sha256.Sum256(data))
	if s.has(h, int64(len(data))) {
		return h, nil
	}
	s.added.Add(diskSize(int64(len(data))))
	return h, s.sealed(h, s.writeFile(s.objectPath(h), data))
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
	if err := copyTo(io.Discard); err != nil || s.has(h, stored) && s.copyObject(io.Discard, h) == nil {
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
	return h, stored, s.sealed(h, moveInto(temp, s.objectPath(h)))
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
