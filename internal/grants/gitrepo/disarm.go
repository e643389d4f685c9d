package gitrepo

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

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
	v.setAsideIn(filepath.Dir(path), path, what, harmless)
}

// setAsideIn moves the file to a directory above it.
func (v *review) setAsideIn(top, path, what string, harmless []byte) {
	if v.told[path] {
		return
	}
	found := fmt.Sprintf("the command left %s in %s", what, path)
	if v.onlyTell {
		v.tell(path, found+"; review it before you run git there outside the sandbox")
		return
	}
	name, base := strings.TrimPrefix(path, top+"/"), filepath.Base(path)
	aside := base[:min(len(base), 200)] + newAsideSuffix()
	err := inDirectory(top, func(dir *os.Root) error {
		// sbx must do nothing for the command that the command could not.
		if v.Shelters(path) {
			return errors.New("it holds a denied path")
		}
		old, err := dir.Lstat(name)
		if err == nil && name != base {
			v.unlock(filepath.Dir(path))
		}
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
		found, text.ShellJoin([]string{"mv", "-f", top + "/" + aside, path})))
}

// skipWorktree makes git leave the files of some index entries as they are. The
// entries stay staged: after a checkout inside the sandbox they are the right ones.
func (v *review) skipWorktree(gitDir string, x *index, paths []string) {
	paths = slices.Compact(paths)
	slices.Sort(paths)
	err := x.edit(func(e *gitfile.Entry) bool {
		_, found := slices.BinarySearch(paths, e.Path)
		if found && !x.sparse {
			e.SkipWorktree()
		}
		return found
	})
	if err != nil || x.sparse {
		v.setAside(gitDir+"/index", "another version of "+paths[0]+`, which git runs ("git reset" makes a new index),`, nil)
		return
	}
	for _, path := range paths {
		git := text.ShellJoin([]string{"git", "-C", x.root})
		v.tell(x.root+"/"+path, fmt.Sprintf("the command staged another version of %s, which git runs outside the sandbox; sbx marked it so that no checkout writes it. "+
			"If you trust it, restore it with: %[2]s update-index --no-skip-worktree -- %[3]s && %[2]s restore -- %[3]s", x.root+"/"+path, git, text.ShellQuote(path)))
	}
}

// refresh tells git that the files of some entries are as they were staged. It would
// otherwise write them again, from objects that the command could have changed.
func (v *review) refresh(x *index, paths []string) {
	slices.Sort(paths)
	err := x.edit(func(e *gitfile.Entry) bool {
		var file unix.Stat_t
		_, found := slices.BinarySearch(paths, e.Path)
		return found && unix.Lstat(x.root+"/"+e.Path, &file) == nil && e.Refresh(&file)
	})
	if err != nil {
		v.tell(x.gitDir+"/index", fmt.Sprintf("a checkout may write %s/%s again, and sbx could not prevent that (%v); run \"git status\" first", x.root, paths[0], err))
	}
}

// edit stores the index again if change reports true for any entry.
func (x *index) edit(change func(*gitfile.Entry) bool) error {
	file, err := gitfile.ReadIndex(x.gitDir, x.hashSize)
	changed := false
	for i := 0; err == nil && i < len(file.Entries); i++ {
		changed = change(&file.Entries[i]) || changed
	}
	if !changed {
		return err
	}
	return inDirectory(x.gitDir, func(dir *os.Root) error {
		old, err := dir.Lstat("index")
		if err == nil {
			err = safefile.Replace(dir, "index", safefile.NewFile{Content: file.Encode(), Mode: old.Mode().Perm() | 0o600, Like: old})
		}
		if err == nil {
			// git trusts only the entries that are older than their index.
			err = dir.Chtimes("index", old.ModTime(), old.ModTime())
		}
		return err
	})
}

// unlock gives a directory's owner their rights back, and reports whether any were missing.
func (v *review) unlock(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return false
	}
	unlocked := inDirectory(filepath.Dir(path), func(parent *os.Root) error { return parent.Chmod(filepath.Base(path), info.Mode()|0o700) }) == nil
	v.changed = v.changed || unlocked
	return unlocked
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
