package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// An inventory describes, without copying it, what a command can write and a
// snapshot leaves out. It lets sbx changes say that an ignored path has changed,
// and lets sbx undo recognise an ignored file under a new name.
type inventory struct {
	Areas []area `json:"areas"` // sorted by path
	// PerArea is how many items were listed in each area at most. It is the same
	// before and after a command, so that both lists stop at the same place.
	PerArea int `json:"perArea"`
	// Omitted counts the areas past the limit.
	Omitted int `json:"omitted,omitempty"`
	// MovedIn are files of the snapshot that are older than the command, although
	// neither the snapshot nor the inventory before it had them under any name.
	MovedIn []exactString `json:"movedIn,omitempty"`
}

// area is one path that is left out, with all that is below it.
type area struct {
	// Path is relative to the workspace, or absolute if it lies outside.
	Path exactString `json:"path"`
	Why  omission    `json:"why"`
	// Items begin with the path itself.
	Items []item `json:"items"`
	// Partial is set if the area was too large, too deep or not all readable.
	Partial bool `json:"partial,omitempty"`
}

// omission is why a snapshot holds no copy of an area. The values are stored.
type omission string

const (
	// ignoredOpenly is ignored by a .gitignore as the workspace's index has it.
	// Any change to such a rule shows in git status or in a commit.
	ignoredOpenly omission = "ignored"
	// ignoredPrivately is ignored by any other rule. An earlier command may have
	// added that rule, and nobody need have seen it.
	ignoredPrivately omission = "ignored-privately"
	// excludeFile is a repository's info/exclude.
	excludeFile      omission = "exclude-file"
	nestedRepository omission = "repository"
	// notCopied is too large, too deep or unreadable.
	notCopied omission = "not-copied"
	// outside is a path beyond the workspace that the user made writable.
	outside omission = "outside"
)

// item is one name in an area.
type item struct {
	Path  exactString `json:"path"`
	IsDir bool        `json:"dir,omitempty"`
	ID    fileID      `json:"id"`
	Mtime int64       `json:"mtime"`
	Ctime int64       `json:"ctime"`
	sample
}

// fileID follows a file through renames and edits. An inode's number alone would
// not do, since the next new file often gets that of a deleted one.
type fileID struct {
	Device uint64 `json:"dev"`
	Inode  uint64 `json:"ino"`
	// Born is 0 on a file system that keeps no creation times.
	Born int64 `json:"born,omitempty"`
}

// sample recognises a file's content, and is too little to rebuild any of it.
type sample struct {
	Size int64 `json:"size,omitempty"`
	// Head is a digest of the first sampleSize bytes. Line is one of the longest
	// line among them, which most edits leave alone. Both are 0 if there is none.
	Head uint64 `json:"head,omitempty"`
	Line uint64 `json:"line,omitempty"`
}

const (
	sampleSize = 8 << 10
	// minSampleLine keeps a line that many files have from identifying one.
	minSampleLine = 12
	maxAreaDepth  = 32
)

func digest(data []byte) uint64 {
	sum := sha256.Sum256(data)
	return binary.BigEndian.Uint64(sum[:])
}

func sampleOf(head []byte, size int64) sample {
	s := sample{Size: size, Head: digest(head)}
	var longest []byte
	for line := range bytes.Lines(head) {
		if line = bytes.TrimSpace(line); len(line) > len(longest) {
			longest = line
		}
	}
	if len(longest) >= minSampleLine {
		s.Line = digest(longest)
	}
	return s
}

// sameContent reports whether two samples are most likely of equal files.
func (s sample) sameContent(other sample) bool { return s.Head != 0 && s == other }

func (i item) sameStamp(other item) bool {
	return i.ID.Device == other.ID.Device && i.ID.Inode == other.ID.Inode && i.Size == other.Size && i.Mtime == other.Mtime && i.Ctime == other.Ctime
}

func stampedItem(path string, st *unix.Stat_t) item {
	i := item{Path: exactString{path}, IsDir: isType(st, unix.S_IFDIR), ID: fileID{Device: uint64(st.Dev), Inode: st.Ino}, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano()}
	if !i.IsDir {
		i.Size = st.Size
	}
	return i
}

// sampledItem describes the name in dir, whose status is st.
func sampledItem(dir dirFD, name, path string, st *unix.Stat_t) item {
	i := stampedItem(path, st)
	i.ID.Born = dir.born(name)
	if isType(st, unix.S_IFLNK) {
		if target, err := dir.readlink(name); err == nil {
			i.sample = sampleOf(target, i.Size)
		}
	} else if isType(st, unix.S_IFREG) && i.Size > 0 {
		f, err := dir.openFile(name, new(unix.Stat_t))
		if err != nil {
			return i
		}
		defer f.Close()
		head := make([]byte, min(i.Size, sampleSize))
		if _, err := io.ReadFull(f, head); err == nil {
			i.sample = sampleOf(head, i.Size)
		}
	}
	return i
}

// items returns every item by its path.
func (v *inventory) items() map[string]item {
	items := map[string]item{}
	for _, a := range v.Areas {
		for _, i := range a.Items {
			items[i.Path.value] = i
		}
	}
	return items
}

func (v *inventory) area(path string) (area, bool) {
	at, found := slices.BinarySearchFunc(v.Areas, path, func(a area, path string) int { return cmp.Compare(a.Path.value, path) })
	if !found {
		return area{}, false
	}
	return v.Areas[at], true
}

// surveyor takes one inventory.
type surveyor struct {
	*Workspace
	fence fence
	// An earlier inventory saves reading the files that have not changed since
	// knownAt, when it was begun.
	known   map[string]item
	knownAt time.Time
}

// survey lists the given areas, up to perArea items in each. With 0, the areas
// share the limit on items between them.
func (s *surveyor) survey(omitted map[string]omission, perArea int) *inventory {
	v, limits := &inventory{PerArea: perArea}, s.store.limits
	for path, why := range omitted {
		v.Areas = append(v.Areas, area{Path: exactString{path}, Why: why})
	}
	byPath := func(a, b area) int { return cmp.Compare(a.Path.value, b.Path.value) }
	slices.SortFunc(v.Areas, byPath)
	if v.Omitted = max(len(v.Areas)-limits.items, 0); v.Omitted > 0 {
		// What is ignored in the open is the first to go.
		open := slices.DeleteFunc(slices.Clone(v.Areas), func(a area) bool { return a.Why != ignoredOpenly })
		v.Areas = append(slices.DeleteFunc(v.Areas, func(a area) bool { return a.Why == ignoredOpenly }), open...)[:limits.items]
		slices.SortFunc(v.Areas, byPath)
	}
	dirs := &parents{root: s.root}
	defer dirs.close()
	if v.PerArea == 0 {
		trees := 0
		for _, a := range v.Areas {
			var st unix.Stat_t
			if _, _, err := dirs.lstat(a.Path.value, &st); err == nil && isType(&st, unix.S_IFDIR) {
				trees++
			}
		}
		v.PerArea = max(min(limits.items/max(trees, 1), limits.itemsPerArea), 1)
	}
	// Areas that a command adds get the same share as the others, so the sum needs a bound of its own.
	left := 3 * limits.items
	for at := range v.Areas {
		a := &v.Areas[at]
		var st unix.Stat_t
		if dir, name, err := dirs.lstat(a.Path.value, &st); err == nil {
			s.add(a, dir, name, a.Path.value, &st, min(v.PerArea, left), 0)
			left -= len(a.Items)
		}
	}
	v.Areas = slices.DeleteFunc(v.Areas, func(a area) bool { return len(a.Items) == 0 })
	return v
}

// add lists a name and what is below it: a directory's files before its
// subdirectories, since what people keep by hand is seldom deep down.
func (s *surveyor) add(a *area, parent dirFD, name, path string, st *unix.Stat_t, limit, depth int) {
	i, known := s.known[path]
	if !known || !i.sameStamp(stampedItem(path, st)) || !settled(st, s.knownAt) {
		i = sampledItem(parent, name, path, st)
	}
	if a.Items = append(a.Items, i); !i.IsDir {
		return
	}
	dir, err := parent.openDir(name)
	if err != nil {
		a.Partial = true
		return
	}
	defer dir.close()
	names, err := dir.names(int64(limit))
	if err != nil || depth == maxAreaDepth {
		a.Partial = true
		return
	}
	for _, wantDirs := range []bool{false, true} {
		var others []string
		for _, name := range names {
			var st unix.Stat_t
			switch below := join(path, name); {
			case len(a.Items) >= limit:
				a.Partial = true
				return
			case s.mustNotRead(below) || dir.lstat(name, &st) != nil:
			case isType(&st, unix.S_IFDIR) != wantDirs:
				others = append(others, name)
			default:
				s.add(a, dir, name, below, &st, limit, depth+1)
			}
		}
		names = others
	}
}

func (s *surveyor) mustNotRead(path string) bool {
	if filepath.IsAbs(path) {
		return path == s.root || path == s.store.dir || !s.writableOutside(path)
	}
	return path == s.storeInside || s.fence.hides(path)
}

func (s *store) putInventory(v *inventory) (hash, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return hash{}, err
	}
	return s.put(data)
}

// getInventory returns nil where a record has none: that of an undo, of a
// command whose end was not seen, or of the store's first format.
func (s *store) getInventory(h hash) (*inventory, error) {
	if h == (hash{}) {
		return nil, nil //nolint:nilnil // Having none is no error.
	}
	data, err := s.get(h)
	if err != nil {
		return nil, err
	}
	v := new(inventory)
	if err := json.Unmarshal(data, v); err != nil {
		return nil, err
	}
	return v, nil
}
