package effective

import (
	"fmt"
	"regexp"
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
// stages for one is the placeholders. fitTo keeps it from looking, and the rest
// notices when it has staged them all the same.

// maxMaskedSize is the profile's limit on a masked file.
const maxMaskedSize = 1 << 20

// fitTo gives a masked text the size that git's index has for the file, so that git
// takes it for unchanged. It shortens placeholders, or adds empty lines.
func fitTo(size int64, text string) string {
	placeholders := regexp.MustCompile(profile.MaskedPrefix + `(-[\w.-]+)?`)
	for _, shorter := range []string{"$0", profile.MaskedPrefix, "masked", "x"} {
		if fitted := placeholders.ReplaceAllString(text, shorter); int64(len(fitted)) <= size && size <= maxMaskedSize {
			return fitted + strings.Repeat("\n", int(size)-len(fitted))
		}
	}
	return text
}

// checkout is a git checkout with masked files, and what its index says of them.
type checkout struct {
	Root   string `json:"root"`
	GitDir string `json:"gitDir"`
	// Stamp is that of the index. Staged gives each file's object, or "" if it is not tracked.
	Stamp  string            `json:"stamp"`
	Staged map[string]string `json:"staged"`
}

// checkoutsOf groups absolute paths by the nearest checkout that holds each. It reads no index.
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
	return list
}

func (c checkout) indexStamp() string {
	return safefile.NewResolver("").Lstat(c.GitDir + "/index").Stamp()
}

// reread returns the checkout as it is now.
func (c checkout) reread() checkout {
	now := c
	if now.Stamp = c.indexStamp(); now.Stamp == c.Stamp {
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

func (p *Policy) maskedCheckouts() []checkout {
	var files []string
	for _, mask := range p.Profile.Masks {
		files = append(files, mask.Path)
	}
	list := checkoutsOf(files)
	for i, c := range list {
		if c.Root != p.Profile.Workspace {
			list[i] = c.reread()
			continue
		}
		// The workspace's index is read for these anyway, and may be large.
		for _, tracked := range p.HiddenFiles() {
			name := strings.TrimPrefix(tracked.Path, c.Root+"/")
			if _, isMasked := c.Staged[name]; isMasked {
				c.Staged[name] = tracked.Object
			}
		}
		list[i].Stamp = c.indexStamp()
	}
	return list
}

// Tracked returns those of the absolute paths that git tracks.
func Tracked(files []string) (tracked []string) {
	for _, c := range checkoutsOf(files) {
		for name, object := range c.reread().Staged {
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
			if content, err := safefile.Read(path, maxMaskedSize); err == nil && gitfile.BlobHash(content, len(object)/2) == object {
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
