package gitfile

import (
	"slices"
	"strings"
)

// Index is the part of git's index that says which paths are tracked.
type Index struct {
	paths []string // sorted
	// Shared names the file that holds the rest of a split index, if any.
	Shared string
}

// ParseIndex reads an index file. The file does not say which hash its
// repository uses, but only one hash size makes it parse to its last byte.
func ParseIndex(data []byte) (Index, error) {
	for _, hashSize := range []int{20, 32} {
		if file, err := decodeIndex(data, hashSize); err == nil {
			return file.Paths(), nil
		}
	}
	return Index{}, ErrIndex
}

// Paths returns the paths of the index.
func (f *IndexFile) Paths() Index {
	index := Index{Shared: f.Shared}
	for _, entry := range f.Entries {
		index.paths = append(index.paths, entry.Path)
	}
	slices.Sort(index.paths)
	return index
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
