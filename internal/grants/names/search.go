package names

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// MaxFound bounds the paths that patterns cover, each of which costs a mount.
const MaxFound = 5000

// Found is what a search turned up.
type Found struct {
	// Rules deny each path that a pattern names, in order of their paths. One
	// may be a symbolic link, whose target is the caller's to cover.
	Rules []access.Rule
	// Closed deny the directories that could not be searched.
	Closed []access.Rule
}

// search is the state of one call of Search or OtherNames.
type search struct {
	*Set
	mu    sync.Mutex
	found Found
	// ways are the links that stand where a pattern expects a directory.
	ways []string
}

// Search reads every directory of the workspace in which a pattern could match.
// It keeps nothing between calls, so there is no record for a command to steer.
func (s *Set) Search() (Found, error) {
	q := &search{Set: s}
	q.tree(s.Root, "")
	// With config as a link to conf, config/*.key must cover conf/a.key.
	const maxWays = 1000
	if len(q.ways) > maxWays {
		return Found{}, fmt.Errorf("name patterns lead through over the limit of %d symbolic links, such as %s; make them narrower, or remove the links", maxWays, q.ways[0])
	}
	for _, link := range slices.Clone(q.ways) {
		if target, err := filepath.EvalSymlinks(paths.Join(s.Root, link)); err == nil && paths.Within(target, s.Root) && safefile.IsDir(target) {
			q.tree(target, link+"/")
		}
	}
	return q.result()
}

// tree searches dir, which patterns know by the prefix.
func (q *search) tree(dir, prefix string) {
	lists := slices.Concat(q.deny, q.mask)
	w := walker{closed: q.closed, visit: func(_ int, relative string, entry fs.DirEntry) bool {
		key, isLink := q.key(prefix+relative), entry.Type() == fs.ModeSymlink
		if inGitDatabase(key) {
			return false
		}
		pattern, denied := match(q.deny, key, entry.IsDir())
		if !denied && isLink {
			pattern, denied = match(q.deny, key, true)
			denied = denied && safefile.IsDir(paths.Join(dir, relative))
		}
		if denied {
			q.add(&q.found.Rules, pattern.Rule(paths.Join(dir, relative), access.DeniedName))
			return false
		}
		if entry.IsDir() {
			return slices.ContainsFunc(lists, func(m matcher) bool { return !m.spared.Ignores(key, true) })
		}
		if pattern, ok := match(q.mask, key, false); ok && !(isLink && safefile.IsDir(paths.Join(dir, relative))) {
			q.add(&q.found.Rules, pattern.Rule(paths.Join(dir, relative), access.MaskedName))
		} else if isLink && slices.ContainsFunc(lists, func(m matcher) bool { return m.ways.Ignores(key, true) }) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.ways = append(q.ways, prefix+relative)
		}
		return false
	}}
	w.walk(dir)
}

func (q *search) add(rules *[]access.Rule, rule access.Rule) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(*rules) <= MaxFound {
		*rules = append(*rules, rule)
	}
}

// closed denies a directory, since what a pattern would match there is unknown.
func (q *search) closed(path string, cause error) {
	if pathError, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathError.Err
	}
	q.add(&q.found.Closed, access.Rule{
		Path: path, Effect: access.DenyRead, Class: access.Named, Purpose: access.Unsearched,
		Origin: "name patterns cannot be checked there: " + cause.Error(),
	})
}

func (q *search) result() (Found, error) {
	for _, rules := range [][]access.Rule{q.found.Rules, q.found.Closed} {
		slices.SortFunc(rules, func(a, b access.Rule) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Purpose, b.Purpose), cmp.Compare(a.Origin, b.Origin))
		})
		if len(rules) > MaxFound {
			return Found{}, fmt.Errorf("name patterns cover over the limit of %d paths, such as %s; "+
				"deny their directory instead, add an exception such as \"!**/node_modules/**\", or remove the files", MaxFound, rules[0])
		}
	}
	return q.found, nil
}

type fileID struct{ device, inode uint64 }

func idOf(stat *unix.Stat_t) fileID { return fileID{uint64(stat.Dev), stat.Ino} }

// OtherNames denies the further hard links that the covered files have in the
// workspace. A command may have made one before the file had its secret or its
// name. elsewhere are the covered files that have yet more links.
func (s *Set) OtherNames(covered []access.Rule) (links []access.Rule, elsewhere []string, err error) {
	type file struct {
		rule   access.Rule
		unseen int
	}
	files, isCovered := map[fileID]*file{}, map[string]bool{}
	for _, rule := range covered {
		// A package manager's store makes all empty files one, and they hold no secret.
		var stat unix.Stat_t
		if isCovered[rule.Path] || unix.Lstat(rule.Path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink < 2 || stat.Size == 0 {
			continue
		}
		isCovered[rule.Path] = true
		if files[idOf(&stat)] == nil {
			files[idOf(&stat)] = &file{rule, int(stat.Nlink)}
		}
		files[idOf(&stat)].unseen--
	}
	if len(files) == 0 {
		return nil, nil, nil
	}
	q := &search{Set: s}
	w := walker{closed: q.closed, visit: func(dirfd int, relative string, entry fs.DirEntry) bool {
		var stat unix.Stat_t
		if !entry.Type().IsRegular() || unix.Fstatat(dirfd, entry.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return true
		}
		if f, path := files[idOf(&stat)], paths.Join(s.Root, relative); f != nil && !isCovered[path] {
			link := f.rule
			link.Path, link.Purpose, link.Origin = path, access.DeniedName, "a hard link to "+f.rule.Path+"; "+f.rule.Origin
			q.add(&q.found.Rules, link)
			q.mu.Lock()
			defer q.mu.Unlock()
			f.unseen--
		}
		return false
	}}
	w.walk(s.Root)
	for _, f := range files {
		if f.unseen > 0 {
			elsewhere = append(elsewhere, f.rule.Path)
		}
	}
	slices.Sort(elsewhere)
	found, err := q.result()
	return append(found.Rules, found.Closed...), elsewhere, err
}
