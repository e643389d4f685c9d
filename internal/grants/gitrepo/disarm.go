package gitrepo

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

// Disarming deletes nothing. Each message has the command that undoes it.

// AsideMark is in the name of every file that has been set aside.
const AsideMark = ".sbx-disarmed-"

// newAsideSuffix is random, so that the command cannot take the name first.
func newAsideSuffix() string { return AsideMark + strings.ToLower(rand.Text()[:8]) }

// tell reports one finding for a path, once.
func (v *review) tell(path, message string) {
	if !v.told[path] {
		v.told[path] = true
		v.warnings = append(v.warnings, aftermath.Warning{Kind: aftermath.Git, Path: path, Text: message})
	}
}

// setAside renames a file so that git ignores it. If harmless is not nil, a new
// file with that content takes its place.
func (v *review) setAside(path, what string, harmless []byte) {
	if v.told[path] {
		return
	}
	found := fmt.Sprintf("the command left %s in %s", what, path)
	if v.onlyTell {
		v.tell(path, found+"; review it before you run git there outside the sandbox")
		return
	}
	name := filepath.Base(path)
	aside := name[:min(len(name), 200)] + v.suffix
	err := inDirectory(filepath.Dir(path), func(dir *os.Root) error {
		old, err := dir.Lstat(name)
		if err == nil {
			err = dir.Rename(name, aside)
		}
		if err == nil && harmless != nil {
			// On a full disk this fails, and git then finds no file, which is harmless too.
			_ = safefile.Replace(dir, name, safefile.NewFile{Content: harmless, Mode: old.Mode().Perm() | 0o600, Like: old})
		}
		return err
	})
	if err != nil {
		v.tell(path, fmt.Sprintf("%s, and sbx could not disarm it (%v); remove it before you run git there outside the sandbox", found, err))
		return
	}
	v.changed = true
	v.tell(path, fmt.Sprintf("%s; sbx set that aside, since git would obey it outside the sandbox. If you trust it, restore it with: %s",
		found, text.ShellJoin([]string{"mv", "-f", filepath.Dir(path) + "/" + aside, path})))
}

// skipWorktree makes git leave the files of some index entries as they are. The
// entries stay staged: after a checkout inside the sandbox they are the right ones.
func (v *review) skipWorktree(gitDir string, x *index, paths []string) {
	paths = slices.Compact(paths)
	file, err := gitfile.ReadIndex(gitDir, x.hashSize)
	if err == nil {
		slices.Sort(paths)
		for i, e := range file.Entries {
			if _, found := slices.BinarySearch(paths, e.Path); found {
				file.Entries[i].SkipWorktree()
			}
		}
		err = inDirectory(gitDir, func(dir *os.Root) error {
			old, err := dir.Lstat("index")
			if err != nil {
				return err
			}
			return safefile.Replace(dir, "index", safefile.NewFile{Content: file.Encode(), Mode: old.Mode().Perm() | 0o600, Like: old})
		})
	}
	if err != nil {
		v.setAside(gitDir+"/index", "another version of "+paths[0]+", which git runs,", nil)
		return
	}
	for _, path := range paths {
		git := text.ShellJoin([]string{"git", "-C", x.root})
		v.tell(x.root+"/"+path, fmt.Sprintf("the command staged another version of %s, which git runs outside the sandbox; sbx marked it so that no checkout writes it. "+
			"If you trust it, restore it with: %[2]s update-index --no-skip-worktree -- %[3]s && %[2]s restore -- %[3]s", x.root+"/"+path, git, text.ShellQuote(path)))
	}
}

// inDirectory calls change in a resolved directory. The command may have taken
// away the user's rights to it, so they are given back for that long.
func inDirectory(path string, change func(*os.Root) error) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		if parent, err := safefile.OpenRoot(filepath.Dir(path)); err == nil {
			defer parent.Close()
			if parent.Chmod(filepath.Base(path), info.Mode()|0o700) == nil {
				defer func() { _ = parent.Chmod(filepath.Base(path), info.Mode()) }() // it only stays wider for its owner
			}
		}
	}
	dir, err := safefile.OpenRoot(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return change(dir)
}
