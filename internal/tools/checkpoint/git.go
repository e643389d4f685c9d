package checkpoint

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	dotGit         = ".git"
	maxPointer     = 8 << 10
	maxIgnoreFile  = 1 << 20
	maxGitTable    = 512 << 20 // the index and packed-refs
	maxIndexSearch = 1 << 30   // bytes of the index that one scan searches in all
)

// gitDirs locates a repository's files. They differ in a linked worktree.
type gitDirs struct{ own, common string }

// findGitDirs follows the .git in worktree, which may be a pointer file.
func findGitDirs(worktree string) (dirs gitDirs, ok bool) {
	dirs.own = filepath.Join(worktree, dotGit)
	if target, isPointer := strings.CutPrefix(string(readUnlinked(worktree, dotGit, maxPointer)), "gitdir:"); isPointer {
		dirs.own = resolveFrom(worktree, target)
	}
	dirs.common = dirs.own
	if target := readUnlinked(dirs.own, "commondir", maxPointer); target != nil {
		dirs.common = resolveFrom(dirs.own, string(target))
	}
	return dirs, readUnlinked(dirs.own, "HEAD", maxPointer) != nil
}

func resolveFrom(dir, target string) string {
	if target = strings.TrimSpace(target); filepath.IsAbs(target) {
		return filepath.Clean(target)
	}
	return filepath.Join(dir, target)
}

func (g gitDirs) within(dir string) bool {
	return dir != "" && access.Within(g.own, dir) && access.Within(g.common, dir)
}

// readUnlinked returns the regular file at path below dir, if no link leads to it.
func readUnlinked(dir, path string, limit int64) []byte {
	d, err := openUnlinked(dir)
	if err != nil {
		return nil
	}
	defer d.close()
	return d.readFile(path, limit)
}

func openUnlinked(dir string) (dirFD, error) {
	if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
		return 0, cmp.Or(err, errReplaced)
	}
	return cwd.openDir(dir)
}

// tracker says which paths of one repository are tracked.
type tracker struct {
	worktree string // relative to the workspace
	// index is read only when it is first needed, and raw then holds its files.
	index    func() (gitfile.Index, error)
	raw      [2][]byte
	searched atomic.Int64
}

func newTracker(worktree string, dirs gitDirs) *tracker {
	t := &tracker{worktree: worktree}
	t.index = sync.OnceValues(func() (gitfile.Index, error) {
		if t.raw[0] = readUnlinked(dirs.own, "index", maxGitTable); t.raw[0] == nil {
			return gitfile.Index{}, nil
		}
		index, err := gitfile.ParseIndex(t.raw[0])
		if err != nil || index.Shared == "" {
			return index, err
		}
		t.raw[1] = readUnlinked(dirs.own, index.Shared, maxGitTable)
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

// readUserExcludes returns the ignore file that applies to all of the user's
// repositories. It is often a link into their dotfiles.
func readUserExcludes(path string) []byte {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	return readUnlinked(filepath.Dir(path), filepath.Base(path), maxIgnoreFile)
}
