package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	// fewEntries is how many entries take less time to read than a summary of them.
	fewEntries = 1000
	// summaryLife is how long the summary of an index is kept.
	summaryLife = 30 * 24 * time.Hour
	// maxStaged bounds the entries of one index that bear on protected paths.
	maxStaged = 20000
)

// index is what matters in a checkout's index. That of a large one is kept in the
// state directory, so that a start takes no longer in a large repository.
type index struct {
	// Key stands for the files that it was made from, and the paths of interest.
	Key    string `json:"key"`
	Shared string `json:"shared,omitempty"`
	// Gitlinks are the nested repositories that git enters.
	Gitlinks []string `json:"gitlinks,omitempty"`
	// Staged are the entries whose checkout would write a protected path.
	Staged []staged `json:"staged,omitempty"`
	// Fault says why the index cannot be believed.
	Fault string `json:"fault,omitempty"`

	gitDir, root string
	hashSize     int
	// sparse says that git itself decides which entries it leaves alone.
	sparse bool
}

func indexKey(gitDir, root string) string { return safefile.RecordName(gitDir, root) }

// staged is an index entry.
type staged struct {
	Path       string `json:"path"`
	Type       uint32 `json:"type"`
	Executable bool   `json:"executable,omitempty"`
	Hash       string `json:"hash"`
	Skipped    bool   `json:"skipped,omitempty"`
	// ByGit says that git itself would run the file, not an editor or an agent.
	ByGit bool `json:"byGit,omitempty"`
}

func (r *Repo) readIndex(gitDir, root string, settings []entry) *index {
	hashSize := 20
	if formats := values(settings, "extensions.objectformat"); len(formats) > 0 && formats[len(formats)-1] == "sha256" {
		hashSize = 32
	}
	byGit, byOthers := relativeTo(root, r.inCheckouts), relativeTo(root, r.site.AutoRun)
	sparse := slices.ContainsFunc(r.withGlobal(settings), func(e entry) bool { return e.name() == "core.sparsecheckout" && e.value != "false" })
	settled := true
	keyWith := func(shared string) string {
		parts := slices.Concat(byGit, []string{""}, byOthers)
		for _, name := range []string{"index", shared} {
			if to, _ := r.paths.Follow(gitDir + "/" + name); name != "" {
				parts = append(parts, to.Stamp())
				// A file that is this new could change again and keep its time.
				settled = settled && !to.ChangedSince(time.Now().Add(-50*time.Millisecond))
			}
		}
		return safefile.RecordName(parts...)
	}
	stored := r.site.State + "/indexes/" + indexKey(gitDir, root)
	if r.site.State != "" {
		if found, err := safefile.ReadRecord[index](stored); err == nil && found.Key == keyWith(found.Shared) {
			found.gitDir, found.root, found.hashSize, found.sparse = gitDir, root, hashSize, sparse
			return &found
		}
	}
	found := &index{Key: keyWith(""), gitDir: gitDir, root: root, hashSize: hashSize, sparse: sparse}
	file, err := gitfile.ReadIndex(gitDir, hashSize)
	if err != nil {
		if !safefile.Absent(err) {
			found.Fault = "cannot be read"
		}
		return found
	}
	found.Shared, found.Key = file.Shared, keyWith(file.Shared)
	found.summarise(file, newPathSet(byGit), newPathSet(byOthers))
	if r.site.State != "" && len(file.Entries) > fewEntries && settled && found.survivesJSON() {
		safefile.PruneRecords(filepath.Dir(stored), summaryLife)
		_ = safefile.WriteRecord(stored, found) // it only saves time
	}
	return found
}

func (x *index) summarise(file *gitfile.IndexFile, byGit, byOthers pathSet) {
	for _, e := range file.Entries {
		if !e.IsSafePath() {
			x.Fault = "names a path that git would never add, such as one in .git or outside the checkout"
			continue
		}
		if e.Type() == gitfile.TypeGitlink && len(x.Gitlinks) <= maxGitDirs {
			x.Gitlinks = append(x.Gitlinks, e.Path)
		}
		if git := byGit.overlaps(e.Path); git || byOthers.overlaps(e.Path) {
			if len(x.Staged) == maxStaged {
				x.Fault = "names too many protected files to check"
				continue
			}
			x.Staged = append(x.Staged, staged{e.Path, e.Type(), e.Executable(), e.Hash(), e.SkipsWorktree(), git})
		}
	}
}

// survivesJSON is false if a path is not UTF-8: it would come back as another.
func (x *index) survivesJSON() bool {
	valid := func(path string) bool { return strings.ToValidUTF8(path, "") == path }
	return valid(strings.Join(x.Gitlinks, "/")) && !slices.ContainsFunc(x.Staged, func(s staged) bool { return !valid(s.Path) })
}

func relativeTo(root string, paths []string) (inside []string) {
	for _, path := range paths {
		if name, ok := strings.CutPrefix(path, root+"/"); ok {
			inside = append(inside, name)
		}
	}
	return inside
}

// pathSet holds relative paths as true, and the directories above them as false.
// It ignores case, as the volume may.
type pathSet map[string]bool

func newPathSet(paths []string) pathSet {
	set := pathSet{}
	for _, path := range paths {
		for dir := access.Parent(fold(path)); dir != ""; dir = access.Parent(dir) {
			if !set[dir] {
				set[dir] = false
			}
		}
		set[fold(path)] = true
	}
	return set
}

// overlaps reports whether path lies in one of the set's, or would take the place
// of a directory above one.
func (s pathSet) overlaps(path string) bool {
	for end := 0; end < len(path); end++ {
		next := strings.IndexByte(path[end:], '/')
		if end += next; next < 0 {
			end = len(path)
		}
		if member, known := s[fold(path[:end])]; member || !known {
			return member
		}
	}
	return true
}

func fold(path string) string { return strings.ToLower(strings.ToUpper(path)) }
