package checkpoint

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	dotGit        = ".git"
	maxPointer    = 8 << 10
	maxIgnoreFile = 1 << 20
	maxGitTable   = 512 << 20 // the index and packed-refs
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
	if resolved, err := filepath.EvalSymlinks(dir); err != nil || resolved != dir {
		return nil
	}
	d, err := cwd.openDir(dir)
	if err != nil {
		return nil
	}
	defer d.close()
	return d.readFile(path, limit)
}

// tracker says which paths of one repository are tracked.
type tracker struct {
	worktree string // relative to the workspace
	// index is read only when an ignore rule matches something.
	index func() (gitfile.Index, error)
}

func newTracker(worktree string, dirs gitDirs) *tracker {
	return &tracker{worktree, sync.OnceValues(func() (gitfile.Index, error) {
		data := readUnlinked(dirs.own, "index", maxGitTable)
		if data == nil {
			return gitfile.Index{}, nil
		}
		index, err := gitfile.ParseIndex(data)
		if err != nil || index.Shared == "" {
			return index, err
		}
		shared, err := gitfile.ParseIndex(readUnlinked(dirs.own, index.Shared, maxGitTable))
		return index.With(shared), err
	})}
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
