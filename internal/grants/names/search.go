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
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// MaxFound bounds the paths that patterns cover, each of which costs a mount.
const MaxFound = 5000

// Found is what a search turned up.
type Found struct {
	// Rules deny each path that a pattern names, in order of their paths. One
	// may be a symbolic link, whose target is the caller's to cover.
	Rules []access.Rule
	// Linked repeat those that were found through a link to a directory, under the
	// link's name. Without that link, the next search would miss them.
	Linked []access.Rule
	// Closed deny the directories that could not be searched.
	Closed []access.Rule
}

// search is the state of one call of Search or OtherNames.
type search struct {
	*Set
	mu    sync.Mutex
	found Found
	// links are the symbolic links that no pattern names and that have yet to be looked at.
	links []link
}

// link is a symbolic link: where it is, and the path from the root by which it was reached.
type link struct{ path, spelled string }

// Search reads every directory of the workspace in which a pattern could match.
// It keeps nothing between calls, so there is no record for a command to steer.
//
// A command could turn the directory api into a link, so that api/.env, once the
// user makes it, lands where no pattern looks. So a link to such a directory is
// searched under its own name too. Outside the workspace, that goes for the
// directories for which inReach, which may be nil, is true.
func (s *Set) Search(inReach func(dir string) bool) (Found, error) {
	const maxFollowed = 1000
	q, resolver, followed := &search{Set: s}, safefile.NewResolver(""), map[string]bool{}
	q.tree(s.Root, "")
	for len(q.links) > 0 {
		batch := q.links
		q.links = nil
		slices.SortFunc(batch, func(a, b link) int { return cmp.Compare(a.spelled, b.spelled) })
		for _, l := range batch {
			to, err := resolver.Follow(l.path)
			if err != nil || !to.Is(unix.S_IFDIR) || followed[l.path] || !q.mayHide(l, to.Path, inReach) {
				continue
			}
			if followed[l.path] = true; len(followed) > maxFollowed {
				return Found{}, fmt.Errorf("name patterns lead through over the limit of %d symbolic links, such as %s; make them narrower, or remove the links", maxFollowed, l.path)
			}
			q.tree(to.Path, l.spelled+"/")
		}
	}
	return q.result()
}

// mayHide reports whether a file in a link's target could match by the link's name
// and not by its own.
func (q *search) mayHide(l link, target string, inReach func(dir string) bool) bool {
	if !paths.Within(target, q.Root) {
		return inReach != nil && inReach(target)
	}
	key, _ := q.relative(target)
	spelled := q.key(l.spelled)
	return inGitDatabase(key) || slices.ContainsFunc(slices.Concat(q.deny, q.mask), func(m matcher) bool {
		return m.ways.Ignores(spelled, true) || passesThrough(key, m.exceptedWays) && !passesThrough(spelled, m.exceptedWays)
	})
}

// passesThrough reports whether a directory is one of dirs or lies below one.
func passesThrough(key string, dirs *gitfile.Ignore) bool {
	for ; key != "" && key != "." && key != "/"; key = filepath.Dir(key) {
		if dirs.Ignores(key, true) {
			return true
		}
	}
	return false
}

// tree searches dir, which patterns know by the prefix.
func (q *search) tree(dir, prefix string) {
	lists := slices.Concat(q.deny, q.mask)
	cover := func(pattern Pattern, relative string, purpose access.Purpose) {
		q.add(&q.found.Rules, pattern.Rule(paths.Join(dir, relative), purpose))
		if prefix != "" {
			q.add(&q.found.Linked, pattern.Rule(paths.Join(q.Root, prefix+relative), purpose))
		}
	}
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
			cover(pattern, relative, access.DeniedName)
			return false
		}
		if entry.IsDir() {
			return slices.ContainsFunc(lists, func(m matcher) bool { return !m.spared.Ignores(key, true) })
		}
		if pattern, ok := match(q.mask, key, false); ok && (!isLink || !safefile.IsDir(paths.Join(dir, relative))) {
			cover(pattern, relative, access.MaskedName)
		} else if isLink {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.links = append(q.links, link{paths.Join(dir, relative), prefix + relative})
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
	for _, rules := range [][]access.Rule{q.found.Rules, q.found.Linked, q.found.Closed} {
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
			rule := f.rule
			rule.Path, rule.Purpose, rule.Origin = path, access.DeniedName, "a hard link to "+f.rule.Path+"; "+f.rule.Origin
			q.add(&q.found.Rules, rule)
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
