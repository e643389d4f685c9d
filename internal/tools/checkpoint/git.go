package checkpoint

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

const (
	dotGit         = ".git"
	maxRef         = 8 << 10
	maxIgnoreFile  = 1 << 20
	maxGitTable    = 512 << 20 // the index and packed-refs
	maxIndexSearch = 1 << 30   // bytes of the index that one scan searches in all
)

// resolver is made anew for each use: it remembers what it has seen, and is not
// safe for concurrent use.
func (w *Workspace) resolver() *safefile.Resolver {
	return safefile.NewResolver(w.state, w.root, w.caches)
}

// findOwnRepository follows the workspace's .git. sbx reads outside the workspace
// only if no command could have pointed it there, or the repository there names
// the workspace as its worktree. Otherwise it looks in .git itself, where the
// command may yet make a repository.
func (w *Workspace) findOwnRepository() gitfile.Dirs {
	r, plain := w.resolver(), filepath.Join(w.root, dotGit)
	dirs, err := gitfile.FindDirs(r, w.root)
	switch {
	case err != nil || dirs.Own == "":
	case bothWithin(dirs, w.root),
		dirs.IsWorktreeOf(r, w.root) && dirs.Common == filepath.Dir(filepath.Dir(dirs.Own)),
		isUsersOwn(r, plain) && isUsersOwn(r, dirs.Own+"/commondir"):
		return dirs
	}
	return gitfile.Dirs{Own: plain, Common: plain}
}

// isUsersOwn reports whether no command could have chosen where one of git's
// pointers leads. The pointer may be a file, a link, a directory or absent.
func isUsersOwn(r *safefile.Resolver, pointer string) bool {
	entry := r.Lstat(pointer)
	if !entry.Exists || entry.Is(unix.S_IFDIR) {
		return true
	}
	if r.Planted(pointer) {
		return false
	}
	target := paths.Join(filepath.Dir(pointer), entry.Target)
	if !entry.Is(unix.S_IFLNK) {
		target, _ = gitfile.ReadPointer(pointer)
	} else if filepath.IsAbs(entry.Target) {
		target = entry.Target
	}
	to, err := r.Resolve(target)
	return err == nil && to.Is(unix.S_IFDIR)
}

// findRepository follows the .git in a directory of the workspace. An earlier
// command may have planted a nested one, so that is believed only while it points
// into the workspace or the workspace's repository.
func (w *Workspace) findRepository(dir string) (dirs gitfile.Dirs, ok bool) {
	if dir == top {
		dirs = w.git()
	} else if dirs, _ = gitfile.FindDirs(safefile.NewResolver(""), filepath.Join(w.root, dir)); !bothWithin(dirs, w.root) && !bothWithin(dirs, w.git().Common) {
		return dirs, false
	}
	return dirs, readGitFile(dirs.Own, "HEAD", maxRef) != nil
}

func bothWithin(dirs gitfile.Dirs, dir string) bool {
	return dir != "" && dirs.Own != "" && paths.Within(dirs.Own, dir) && paths.Within(dirs.Common, dir)
}

// readGitFile returns nil unless there is a regular file to which no link leads.
func readGitFile(dir, name string, limit int64) []byte {
	content, err := safefile.Read(filepath.Join(dir, name), limit)
	if err != nil {
		return nil
	}
	return content
}

// tracker says which paths of one repository are tracked.
type tracker struct {
	worktree string // relative to the workspace
	// index is read only when it is first needed, and raw then holds its files.
	index    func() (gitfile.Index, error)
	raw      [2][]byte
	searched atomic.Int64
}

func newTracker(worktree string, dirs gitfile.Dirs) *tracker {
	t := &tracker{worktree: worktree}
	t.index = sync.OnceValues(func() (gitfile.Index, error) {
		if t.raw[0] = readGitFile(dirs.Own, "index", maxGitTable); t.raw[0] == nil {
			return gitfile.Index{}, nil
		}
		index, err := gitfile.ParseIndex(t.raw[0])
		if err != nil || index.Shared == "" {
			return index, err
		}
		t.raw[1] = readGitFile(dirs.Own, index.Shared, maxGitTable)
		shared, err := gitfile.ParseIndex(t.raw[1])
		return index.With(shared), err
	})
	return t
}

// holds reports whether path is tracked and the index names a blob with this
// content. Every version of the index spells a blob's ID as its plain bytes.
// A wrong "no" only makes sbx changes name more ignored paths.
func (t *tracker) holds(path string, content []byte) bool {
	if index, err := t.index(); err != nil || !index.Tracks(path) || t.searched.Add(int64(len(t.raw[0])+len(t.raw[1]))) > maxIndexSearch {
		return false
	}
	blob := append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)
	short, long := sha1.Sum(blob), sha256.Sum256(blob) //nolint:gosec // It is git's choice.
	return slices.ContainsFunc(t.raw[:], func(data []byte) bool { return bytes.Contains(data, short[:]) || bytes.Contains(data, long[:]) })
}

// tracks takes every path as tracked if the index is damaged.
func (t *tracker) tracks(path string) bool {
	if t == nil {
		return false
	}
	if t.worktree != top {
		path = path[len(t.worktree)+1:]
	}
	index, err := t.index()
	return err != nil || index.Tracks(path)
}
