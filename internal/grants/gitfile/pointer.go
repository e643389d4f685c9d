package gitfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
)

// maxPointerSize bounds a pointer file, which holds one path.
const maxPointerSize = 8 << 10

// ErrNoPointer is wrapped by the error for a pointer file that names no path.
var ErrNoPointer = errors.New("names no path")

// ReadPointer returns the absolute path that one of git's pointer files holds:
// a checkout's .git, or a git directory's commondir or gitdir. The path may
// hold links and "..". Any run may have written the file, so the path must lead
// to no grant unless something else confirms it.
func ReadPointer(file string) (string, error) {
	content, err := safefile.ReadFollowing(file, maxPointerSize)
	if err != nil {
		return "", err
	}
	// To git the content is a C string.
	path, _, _ := strings.Cut(strings.TrimRight(string(content), "\r\n"), "\x00")
	ok := true
	if filepath.Base(file) == ".git" {
		path, ok = strings.CutPrefix(path, "gitdir: ")
	}
	switch {
	case !ok || path == "":
		return "", fmt.Errorf("%s %w", file, ErrNoPointer)
	case filepath.IsAbs(path):
		return path, nil
	}
	return paths.Join(filepath.Dir(file), path), nil
}

// Dirs are where a checkout's repository keeps its files, without links.
type Dirs struct {
	// Own holds the checkout's HEAD and index. Common holds the config, hooks and
	// objects. They differ in a linked worktree.
	Own, Common string
}

// FindDirs follows the .git of a checkout as git does, whoever made it. Both
// directories are "" if it leads nowhere.
func FindDirs(r *safefile.Resolver, checkout string) (Dirs, error) {
	path := paths.Join(checkout, ".git")
	if !safefile.IsDir(path) {
		var err error
		if path, err = ReadPointer(path); err != nil {
			return Dirs{}, unlessNowhere(err)
		}
	}
	return DirsAt(r, path)
}

// DirsAt is [FindDirs] for the path of a git directory.
func DirsAt(r *safefile.Resolver, gitDir string) (Dirs, error) {
	own, err := Follow(r, gitDir)
	if err != nil || !own.Exists || own.Path == "/" {
		return Dirs{}, err
	}
	dirs := Dirs{own.Path, own.Path}
	path, err := ReadPointer(own.Path + "/commondir")
	if err != nil {
		return dirs, unlessNowhere(err)
	}
	common, err := Follow(r, path)
	if err == nil && common.Exists && common.Path != "/" {
		dirs.Common = common.Path
	}
	return dirs, err
}

// Follow is r.Follow for a path that git will follow too. It fails for one such as
// /proc/self/cwd/x, which would lead git somewhere else.
func Follow(r *safefile.Resolver, path string) (safefile.Resolved, error) {
	to, err := r.Follow(path)
	for _, link := range append(to.Links, safefile.Link{Path: to.Path}) {
		if paths.Within(link.Path, "/proc") || paths.Within(link.Path, "/dev/fd") {
			return safefile.Resolved{}, fmt.Errorf("%s means something else to each process", path)
		}
	}
	return to, err
}

func unlessNowhere(err error) error {
	if safefile.Absent(err) || errors.Is(err, ErrNoPointer) {
		return nil
	}
	return err
}

// CheckoutOf returns the checkout that a linked worktree's git directory points
// back to, or "". This vouches for that checkout, so it follows no link that r
// would refuse.
func CheckoutOf(r *safefile.Resolver, gitDir string) string {
	path, _ := ReadPointer(gitDir + "/gitdir")
	checkout, ok := strings.CutSuffix(path, "/.git")
	if !ok {
		return ""
	}
	return Vouched(r, checkout)
}

// Vouched resolves a path that is to vouch for a checkout. It returns "" if the
// path leads nowhere, or owes anything to a link that a run could have made.
func Vouched(r *safefile.Resolver, path string) string {
	to, err := r.Resolve(path)
	if err != nil || !to.Exists {
		return ""
	}
	for _, link := range to.Links {
		if r.Distrusted(link.Path) {
			return ""
		}
	}
	return to.Path
}

// IsWorktreeOf reports whether dirs are those of a linked worktree that points
// back to checkout.
func (d Dirs) IsWorktreeOf(r *safefile.Resolver, checkout string) bool {
	return filepath.Base(filepath.Dir(d.Own)) == "worktrees" && CheckoutOf(r, d.Own) == checkout
}
