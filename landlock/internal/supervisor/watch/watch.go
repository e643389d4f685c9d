// Package watch tells sbx where a command touched certain names, such as .git, so
// that sbx can inspect those places after the run without walking the workspace.
// It has no say in what the command may do.
package watch

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	// maxBytes bounds the paths that are remembered. Each counts as its length plus overhead.
	maxBytes = 4 << 20
	overhead = 32
	// maxPath is the length from which the kernel refuses a path.
	maxPath = 4096
)

// Names remembers the paths that it has reported, so as to report each once, and
// again under its new spelling when a directory above it is renamed.
//
// Every method but Match needs the lock. Hold it from finding out where a directory
// is until the method returns, and also around each rename: a path that a rename
// overtook would be remembered under a spelling that leads nowhere.
type Names struct {
	sync.Mutex
	names  []string
	key    func(string) string
	report func(path string)

	// paths is sorted by key, so those below one directory are neighbours.
	paths           []string
	bytes, maxBytes int
	lost            bool
}

// New watches names. key gives the spelling under which equal paths compare equal.
// report gets each path, and "" once if some could not be followed.
func New(names []string, key func(string) string, report func(path string)) *Names {
	w := &Names{key: key, report: report, maxBytes: maxBytes}
	for _, name := range names {
		w.names = append(w.names, key(name))
	}
	return w
}

// Match returns an absolute path up to its last watched component, or "" if it has none.
func (w *Names) Match(at string) string {
	for len(w.names) > 0 {
		slash := strings.LastIndexByte(at, '/')
		if slash < 0 {
			break
		}
		if slices.Contains(w.names, w.key(at[slash+1:])) {
			return at
		}
		at = at[:slash]
	}
	return ""
}

// Touched notes that the command is about to create or change a path.
func (w *Names) Touched(at string) {
	if at = w.Match(at); at == "" {
		return
	}
	if len(at) >= maxPath {
		w.Lose()
		return
	}
	if w.bytes > w.maxBytes {
		w.prune()
	}
	if i, known := w.find(at); !known {
		w.paths, w.bytes = slices.Insert(w.paths, i, strings.Clone(at)), w.bytes+len(at)+overhead
		w.report(at)
	}
}

// Moved notes that a directory is, or is about to be, renamed.
func (w *Names) Moved(from, to string) {
	w.Touched(to)
	first, end := w.below(from)
	depth := strings.Count(from, "/")
	for _, old := range slices.Clone(w.paths[first:end]) {
		w.Touched(to + "/" + strings.SplitN(old, "/", depth+2)[depth+1])
	}
}

// Vacated forgets the paths below a name, if a rename has taken that away.
func (w *Names) Vacated(dir string) {
	first, end := w.below(dir)
	if first == end || !isGone(dir) { // as after an exchange, or a change of case
		return
	}
	for _, old := range w.paths[first:end] {
		w.bytes -= len(old) + overhead
	}
	w.paths = slices.Delete(w.paths, first, end)
}

func (w *Names) below(dir string) (first, end int) {
	first, _ = w.find(dir + "/")
	end, _ = w.find(dir + "0") // the byte after '/'
	return first, end
}

// Search notes every watched name below a directory. It is for one that has come
// from a place where the supervisor cannot be sure what the command did.
func (w *Names) Search(dir string) {
	if len(w.names) == 0 {
		return
	}
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err == nil {
		defer file.Close()
	}
	for err == nil && !w.lost {
		var entries []fs.DirEntry
		entries, err = file.ReadDir(256)
		for _, entry := range entries {
			below := path.Join(dir, entry.Name())
			if w.Match(below) == below {
				w.Touched(below)
			}
			if entry.IsDir() {
				w.Search(below)
			}
		}
	}
	if !errors.Is(err, io.EOF) && !isNoDirectory(err) {
		w.Lose()
	}
}

// Lose says that the reports are incomplete.
func (w *Names) Lose() {
	if !w.lost && len(w.names) > 0 {
		w.lost = true
		w.report("")
	}
}

func (w *Names) find(at string) (int, bool) {
	return slices.BinarySearchFunc(w.paths, w.key(at), func(known, key string) int { return strings.Compare(w.key(known), key) })
}

// prune forgets the paths whose directory is gone. The path itself may be one that
// a call is about to create. If that frees too little, it forgets all.
func (w *Names) prune() {
	w.paths = slices.DeleteFunc(w.paths, func(at string) bool {
		gone := isGone(path.Dir(at))
		if gone {
			w.bytes -= len(at) + overhead
		}
		return gone
	})
	if w.bytes > w.maxBytes*3/4 {
		w.paths, w.bytes = nil, 0
		w.Lose()
	}
}

func isGone(dir string) bool {
	_, err := os.Lstat(dir)
	return isNoDirectory(err)
}

func isNoDirectory(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}
