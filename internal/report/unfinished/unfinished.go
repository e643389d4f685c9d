// Package unfinished says how to go on from a pull, merge or rebase that stopped
// at a protected file. git has then written the other files and recorded none of
// them, and will not overwrite them at the next try.
package unfinished

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

// listName is the file, in the git directory, that lists what git had written.
const listName = "sbx-unfinished"

// Run is a command that failed.
type Run struct {
	Words    []string // of its command line
	Checkout string
	Started  time.Time
	// Protected are the files that it could not replace.
	Protected []string
}

var notReplaced = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^error: unable to unlink old '(.+)': `)
})

// NamedIn returns the files that git's error output says it could not replace.
func NamedIn(output, checkout string) (files []string) {
	for _, match := range notReplaced().FindAllStringSubmatch(output, 20) {
		files = append(files, path.Join(checkout, match[1]))
	}
	return files
}

// IsInCheckout reports whether git could be asked to check a path out.
func IsInCheckout(file, checkout string) bool {
	name, inside := strings.CutPrefix(file, checkout+"/")
	return inside && !strings.Contains("/"+name+"/", "/.git/")
}

// Advice returns the commands that finish the run's work, or "" if git's was not it.
// They lose nothing, and leave the user's uncommitted changes where they are.
func Advice(run Run, paths *safefile.Resolver) string {
	dirs, _ := gitfile.FindDirs(paths, run.Checkout)
	merges := func(word string) bool {
		return slices.Contains([]string{"pull", "merge", "rebase", "cherry-pick", "revert"}, word)
	}
	if len(run.Protected) == 0 || dirs.Own == "" || !slices.Contains(run.Words, "git") || !slices.ContainsFunc(run.Words, merges) {
		return ""
	}
	advice := "git stopped at a protected file"
	if written := run.written(dirs.Own, paths); len(written) > 0 {
		list := dirs.Own + "/" + listName
		if safefile.Write(list, safefile.NewFile{Content: []byte(":(top,literal)" + strings.Join(written, "\x00:(top,literal)"))}) != nil {
			return ""
		}
		advice += ". Put away what it had written with: " +
			text.ShellJoin([]string{"git", "stash", "push", "--all", "--pathspec-file-nul", "--pathspec-from-file=" + list}) + " "
	}
	next := "run the command again"
	if safefile.Exists(dirs.Own + "/rebase-merge") {
		next = `run "git rebase --continue"`
	}
	flags := ""
	for _, file := range run.Protected {
		flags += " --allow-write " + text.ShellQuote(file)
	}
	return advice + "; then " + next + " outside the sandbox, or with" + flags
}

// written returns what changed during the run and is not as the index has it. It
// looks only in the directories that have tracked files and have changed.
func (run Run) written(gitDir string, paths *safefile.Resolver) []string {
	index, err := gitfile.ReadIndexOf(gitDir)
	if err != nil {
		return nil
	}
	changed := func(name string) bool { return paths.Lstat(path.Join(run.Checkout, name)).ChangedSince(run.Started) }
	written, tracked, dirs := map[string]bool{}, map[string]bool{".git": true}, map[string]bool{".": true}
	for _, e := range index.Entries {
		if !e.IsSafePath() || e.SkipsWorktree() {
			continue
		}
		tracked[e.Path] = true
		nearest := "."
		for dir := path.Dir(e.Path); dir != "."; dir = path.Dir(dir) {
			if dirs[dir] = true; nearest == "." && paths.Lstat(path.Join(run.Checkout, dir)).Exists {
				nearest = dir
			}
		}
		now, err := os.Lstat(path.Join(run.Checkout, e.Path))
		if e.IsBlob() && (err != nil && changed(nearest) || err == nil && changed(e.Path) && !now.ModTime().Equal(e.Modified())) {
			written[e.Path] = true
		}
	}
	for dir := range dirs {
		if !changed(dir) {
			continue
		}
		entries, _ := fs.ReadDir(os.DirFS(run.Checkout), dir) // what cannot be listed, git has not written
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if !tracked[name] && !dirs[name] && changed(name) && (!entry.IsDir() || !safefile.Created(path.Join(run.Checkout, name)).Before(run.Started)) {
				written[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(written))
}
