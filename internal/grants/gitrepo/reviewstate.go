package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// The files in a git directory that ordinary work must be able to write, and that
// can still make git run something: unfinished rebases, links, and the index.

// step is a line of an unfinished rebase or cherry-pick that names a program.
type step struct{ file, line string }

func (s step) key() string { return safefile.RecordName(s.file, s.line) }

// stepFiles say which lines of each file name a program. A merge strategy NAME
// is the program git-merge-NAME.
var stepFiles = []struct{ name, runs, gitsOwn string }{
	{"rebase-merge/git-rebase-todo", `^\s*(exec|x)\b`, `^$`},
	{"rebase-merge/strategy", `\S`, `^` + ownStrategies + `$`},
	{"sequencer/opts", `(?i)strategy([^-]|$)`, `^\s*strategy = ` + ownStrategies + `$`},
}

const ownStrategies = `(ort|recursive|resolve|octopus|ours|subtree)\n?`

func pendingSteps(gitDir string) (steps []step) {
	for _, file := range stepFiles {
		path := gitDir + "/" + file.name
		content, err := safefile.ReadFollowing(path, maxConfigSize)
		if err != nil && !safefile.Absent(err) {
			steps = append(steps, step{path, ""})
		}
		if len(content) == 0 {
			continue
		}
		runs, gitsOwn := regexp.MustCompile(file.runs), regexp.MustCompile(file.gitsOwn)
		for line := range strings.Lines(string(content)) {
			if runs.MatchString(line) && !gitsOwn.MatchString(line) {
				steps = append(steps, step{path, line})
			}
		}
	}
	return steps
}

// notWrittenInPlace are the parts of a git directory that git writes only by
// renaming, or that are looked at by themselves.
var notWrittenInPlace = []string{"objects", "refs", "lfs", "annex", "hooks", "modules", "worktrees"}

// maxLinkDepth is deeper than any branch name that people use.
const maxLinkDepth = 32

// linksIn returns the links in a git directory. git writes files
// such as COMMIT_EDITMSG and logs/HEAD in place, through any link, so one to
// .git/config or ~/.bashrc would get text of the command's choosing there. It also
// returns the directories that are too deep or cannot be listed.
func linksIn(gitDir string) (links, closed []string) {
	var walk func(dir string, level int)
	walk = func(dir string, level int) {
		entries, err := os.ReadDir(dir)
		if err != nil && !safefile.Absent(err) || level > maxLinkDepth {
			closed = append(closed, dir)
			return
		}
		for _, entry := range entries {
			switch path := dir + "/" + entry.Name(); {
			case level == 1 && strings.Contains(entry.Name(), AsideMark):
			case entry.Type() == os.ModeSymlink:
				links = append(links, path)
			case entry.IsDir() && (level > 1 || !slices.Contains(notWrittenInPlace, entry.Name())):
				walk(path, level+1)
			}
		}
	}
	walk(gitDir, 1)
	return links, closed
}

func (v *review) reviewGitDirs() {
	for _, gitDir := range v.gitDirs {
		if !v.isTainted(gitDir) {
			continue
		}
		// Further down, git could be made to write under any name, by way of a branch's log.
		links, closed := linksIn(gitDir)
		for _, link := range links {
			if !slices.Contains(v.before.Links, link) && v.CouldWrite(link) && (v.isSuspect(link) || v.isMoved(link)) {
				v.setAsideIn(gitDir, link, "a link through which git could overwrite another file", nil)
			}
		}
		for _, dir := range closed {
			if v.CouldWrite(dir) && !v.unlock(dir) && v.isSuspect(dir) {
				v.setAsideIn(gitDir, dir, "a directory that could hide a link, through which git could overwrite another file,", nil)
			}
		}
		if !v.changed {
			v.reviewSteps(gitDir)
		}
	}
}

// mayHaveWritten is false for the rebase of another run, or of the user's, that is under way.
func (v *review) mayHaveWritten(file string) bool {
	var stat unix.Stat_t
	return !v.SawAll || unix.Lstat(file, &stat) != nil || stat.Nlink > 1 || v.wroteBeside(file)
}

func (v *review) wroteBeside(file string) bool {
	return slices.ContainsFunc(v.Touched, func(path string) bool { return access.Within(fold(path), fold(filepath.Dir(file))) })
}

// renew replaces a file with a copy. This run may have put a file there that another
// holds open, as a session's background process can, and that one's writes are not seen.
func (v *review) renew(file string) {
	at := v.place(file)
	content, err := safefile.Read(at, maxConfigSize)
	if err != nil || !v.CouldWrite(at) {
		return // one that cannot be read counts as a step
	}
	err = inDirectory(filepath.Dir(at), func(dir *os.Root) error {
		old, err := dir.Lstat(filepath.Base(at))
		if err != nil {
			return err
		}
		return safefile.Replace(dir, filepath.Base(at), safefile.NewFile{Content: content, Mode: old.Mode().Perm(), Like: old})
	})
	if err != nil && !safefile.Absent(err) {
		v.tell(filepath.Dir(at), fmt.Sprintf("another command may still be able to write %s (%v); check it before you continue outside the sandbox", at, err))
	}
}

func (v *review) reviewSteps(gitDir string) {
	for _, file := range stepFiles {
		if path := gitDir + "/" + file.name; v.SawAll && v.wroteBeside(path) && (v.isSuspect(path) || v.isMoved(path)) {
			v.renew(path)
		}
	}
	planted := map[string]map[string]bool{}
	for _, s := range pendingSteps(gitDir) {
		if !slices.Contains(v.before.Steps, s.key()) && (v.isSuspect(s.file) || v.isMoved(s.file) && v.CouldWrite(s.file)) && v.mayHaveWritten(s.file) {
			if planted[s.file] == nil {
				planted[s.file] = map[string]bool{}
			}
			planted[s.file][s.line] = true
		}
	}
	for file, lines := range planted {
		var kept []byte
		content, _ := safefile.Read(file, maxConfigSize)
		for line := range strings.Lines(string(content)) {
			if !lines[line] {
				kept = append(kept, line...)
			}
		}
		v.setAside(v.place(file), "unreviewed commands for an unfinished rebase or cherry-pick to run", kept)
	}
}

func (v *review) reviewIndexes() {
	for key, now := range v.indexes {
		gitDir, path, before := now.gitDir, now.gitDir+"/index", v.before.Indexes[key]
		if before == nil {
			before = &index{}
		}
		switch {
		case !v.isSuspect(path) && !v.isSuspect(gitDir+"/"+now.Shared):
		case now.Fault == "":
			v.reviewStaged(gitDir, before, now)
		case before.Fault == "":
			v.setAside(v.place(path), "an index that "+now.Fault+` ("git reset" makes a new one)`, nil)
		case before.Key != now.Key:
			v.tell(path, fmt.Sprintf("the command changed %s, which %s, so sbx cannot tell what git would do with it", path, now.Fault))
		}
	}
}

// reviewStaged finds protected files that the command could not write, and
// staged instead. "git checkout -- ." outside would write them.
func (v *review) reviewStaged(gitDir string, before, now *index) {
	known := map[staged]bool{}
	for _, s := range before.Staged {
		known[s] = true
	}
	var programs, current []string
	for _, s := range now.Staged {
		path := now.root + "/" + s.Path
		switch {
		case s.Skipped && (!now.sparse || known[s]) || s.Type == gitfile.TypeGitlink || slices.Contains(v.Granted, path):
		case s.ByGit && v.isCheckedOut(path, s):
			current = append(current, s.Path)
		case known[s] || v.isCheckedOut(path, s):
		case s.ByGit && !v.onlyTell:
			programs = append(programs, s.Path)
		default:
			v.tell(path, fmt.Sprintf("the command staged another version of the protected file %s, which a checkout outside the sandbox would write; review it with: %s",
				path, text.ShellJoin([]string{"git", "-C", now.root, "diff", "-R", "--", s.Path})))
		}
	}
	if len(programs) > 0 {
		v.skipWorktree(gitDir, now, programs)
	} else if len(current) > 0 && before.Key != now.Key {
		v.refresh(now, current)
	}
}

// isCheckedOut reports whether the file at path is what the index holds.
func (v *review) isCheckedOut(path string, s staged) bool {
	hashSize := len(s.Hash) / 2
	entry := v.paths.Lstat(v.place(path))
	if s.Type == gitfile.TypeSymlink {
		return entry.Is(unix.S_IFLNK) && gitfile.BlobHash([]byte(entry.Target), hashSize) == s.Hash
	}
	content, err := safefile.Read(v.place(path), maxConfigSize)
	return err == nil && gitfile.BlobHash(content, hashSize) == s.Hash && (!s.Executable || entry.Mode&unix.S_IXUSR != 0)
}
