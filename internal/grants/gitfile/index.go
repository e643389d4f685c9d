package gitfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"iter"
	"slices"
	"strings"
)

// Index is the part of git's index that says which paths are tracked.
type Index struct {
	paths []string // sorted
	// Shared names the file that holds the rest of a split index, if any.
	Shared string
}

// ErrIndex reports an index that is damaged or of an unknown version.
var ErrIndex = errors.New("not a git index of version 2, 3 or 4")

const (
	indexHeaderSize = 12
	statSize        = 40 // times, device, inode, mode, owner, group and size
	modeOffset      = 24
	gitlinkType     = 0o16
	extendedFlag    = 0x4000
	nameLengthMask  = 0x0fff
	// maxPathBytes bounds what version 4's prefix compression may expand to.
	maxPathBytes = 512 << 20
)

// ParseIndex reads an index file. The file does not say which hash its
// repository uses, but only one hash size makes it parse to its last byte.
func ParseIndex(data []byte) (Index, error) {
	if len(data) < indexHeaderSize || string(data[:4]) != "DIRC" {
		return Index{}, ErrIndex
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return Index{}, ErrIndex
	}
	for _, hashSize := range []int{20, 32} {
		r := indexReader{rest: data[indexHeaderSize:], compressed: version == 4, hashSize: hashSize}
		if index, ok := r.read(count); ok {
			return index, nil
		}
	}
	return Index{}, ErrIndex
}

// Gitlinks yields the paths of the submodules in an index. Unlike ParseIndex it
// gives what precedes any damage, since git may get that far too.
func Gitlinks(data []byte, hashSize int) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(data) < indexHeaderSize || string(data[:4]) != "DIRC" {
			return
		}
		r := indexReader{rest: data[indexHeaderSize:], compressed: binary.BigEndian.Uint32(data[4:]) == 4, hashSize: hashSize}
		for range binary.BigEndian.Uint32(data[8:]) {
			if !r.readEntry() || r.mode>>12 == gitlinkType && !yield(r.previous) {
				return
			}
		}
	}
}

type indexReader struct {
	rest       []byte
	compressed bool
	hashSize   int
	previous   string
	mode       uint32
	pathBytes  int
}

func (r *indexReader) read(count uint32) (index Index, ok bool) {
	for range count {
		if !r.readEntry() {
			return Index{}, false
		}
		index.paths = append(index.paths, r.previous)
	}
	for len(r.rest) >= 8+r.hashSize {
		size := int(binary.BigEndian.Uint32(r.rest[4:]))
		if size > len(r.rest)-8 {
			return Index{}, false
		}
		if string(r.rest[:4]) == "link" && size >= r.hashSize {
			index.Shared = "sharedindex." + hex.EncodeToString(r.rest[8:8+r.hashSize])
		}
		r.rest = r.rest[8+size:]
	}
	slices.Sort(index.paths)
	return index, len(r.rest) == r.hashSize
}

// readEntry leaves the next entry's path in r.previous, and its mode in r.mode.
func (r *indexReader) readEntry() bool {
	at := statSize + r.hashSize + 2
	if len(r.rest) < at+2 {
		return false
	}
	r.mode = binary.BigEndian.Uint32(r.rest[modeOffset:])
	flags := binary.BigEndian.Uint16(r.rest[at-2:])
	if flags&extendedFlag != 0 {
		at += 2
	}
	prefix := ""
	if r.compressed {
		drop, size := offsetVarint(r.rest[at:])
		if size == 0 || drop > len(r.previous) {
			return false
		}
		prefix, at = r.previous[:len(r.previous)-drop], at+size
	}
	length := bytes.IndexByte(r.rest[at:], 0)
	if length < 0 {
		return false
	}
	r.previous = prefix + string(r.rest[at:at+length])
	end := at + length + 1
	if !r.compressed {
		end = (end + 7) &^ 7
	}
	if r.pathBytes += len(r.previous); end > len(r.rest) || r.pathBytes > maxPathBytes {
		return false
	}
	r.rest = r.rest[end:]
	return int(flags&nameLengthMask) == min(len(r.previous), nameLengthMask)
}

// offsetVarint decodes git's variable-length integer. A size of 0 is failure.
func offsetVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 4)] {
		value = value<<7 | int(b&0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

// With adds the paths of a split index's shared file. Paths that the split
// index removes from it stay in: a checkpoint then covers too much, not too little.
func (x Index) With(shared Index) Index {
	paths := slices.Concat(x.paths, shared.paths)
	slices.Sort(paths)
	return Index{paths: paths}
}

// Tracks reports whether path, or anything below it, is tracked.
func (x Index) Tracks(path string) bool {
	if _, found := slices.BinarySearch(x.paths, path); found {
		return true
	}
	at, _ := slices.BinarySearch(x.paths, path+"/")
	return at < len(x.paths) && strings.HasPrefix(x.paths[at], path+"/")
}
