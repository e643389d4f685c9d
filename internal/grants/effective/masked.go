package effective

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Inside the sandbox, git reads a masked file like any other program, so what it
// stages for one is the placeholders. These functions notice that.

// checkout is a git checkout with masked files, and what its index says of them.
type checkout struct {
	Root   string `json:"root"`
	GitDir string `json:"gitDir"`
	// Stamp is that of the index. Staged gives each file's object, or "" if it is not tracked.
	Stamp  string            `json:"stamp"`
	Staged map[string]string `json:"staged"`
}

// checkoutsOf groups absolute paths by the nearest checkout that holds each, and reads its index.
func checkoutsOf(files []string) (list []checkout) {
	paths := safefile.NewResolver("")
	for _, path := range files {
		root := access.Parent(path)
		for root != "" && !paths.Lstat(root+"/.git").Exists {
			root = access.Parent(root)
		}
		if root == "" {
			continue
		}
		at := slices.IndexFunc(list, func(c checkout) bool { return c.Root == root })
		if at < 0 {
			dirs, _ := gitfile.FindDirs(paths, root) // without a repository nothing can be staged
			at, list = len(list), append(list, checkout{Root: root, GitDir: dirs.Own, Staged: map[string]string{}})
		}
		list[at].Staged[strings.TrimPrefix(path[len(root):], "/")] = ""
	}
	for i := range list {
		list[i] = list[i].reread()
	}
	return list
}

// reread returns the checkout as it is now.
func (c checkout) reread() checkout {
	now := c
	if now.Stamp = safefile.NewResolver("").Lstat(c.GitDir + "/index").Stamp(); now.Stamp == c.Stamp {
		return now
	}
	now.Staged = make(map[string]string, len(c.Staged))
	for name := range c.Staged {
		now.Staged[name] = ""
	}
	if index, err := gitfile.ReadIndexOf(c.GitDir); err == nil {
		for _, entry := range index.Entries {
			if _, wanted := c.Staged[entry.Path]; wanted {
				now.Staged[entry.Path] = entry.Hash()
			}
		}
	}
	return now
}

func maskedCheckouts(p *profile.Profile) []checkout {
	files := make([]string, len(p.Masks))
	for i, mask := range p.Masks {
		files[i] = mask.Path
	}
	return checkoutsOf(files)
}

// Tracked returns those of the absolute paths that git tracks.
func Tracked(files []string) (tracked []string) {
	for _, c := range checkoutsOf(files) {
		for name, object := range c.Staged {
			if object != "" {
				tracked = append(tracked, c.Root+"/"+name)
			}
		}
	}
	slices.Sort(tracked)
	return tracked
}

// reviewMasked warns of each masked file for which git has come to hold other
// content than the real one.
func reviewMasked(before []checkout) (warnings []Warning) {
	for _, c := range before {
		for name, object := range c.reread().Staged {
			if object == "" || object == c.Staged[name] {
				continue
			}
			path := c.Root + "/" + name
			const limit = 1 << 20
			if content, err := safefile.Read(path, limit); err == nil && gitfile.BlobHash(content, len(object)/2) == object {
				continue
			}
			git := "git -C " + text.ShellQuote(c.Root)
			undo := git + " rm -q --cached -f -- " + text.ShellQuote(name)
			if c.Staged[name] != "" {
				undo = git + " update-index --cacheinfo " + text.ShellQuote("100644,"+c.Staged[name]+","+name)
			}
			warnings = append(warnings, Warning{Kind: aftermath.Git, Path: path, Text: fmt.Sprintf(
				"the command staged or committed the masked file %s, so git may hold placeholders for its secrets; the file itself is unchanged. "+
					"To put git's copy back, run this and amend any commit: %s", path, undo)})
		}
	}
	slices.SortFunc(warnings, func(a, b Warning) int { return strings.Compare(a.Path, b.Path) })
	return warnings
}
