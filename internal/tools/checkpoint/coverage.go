package checkpoint

import (
	"bytes"
	"slices"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

// coverage is how much of a name a snapshot records.
type coverage uint8

const (
	unlessIgnored coverage = iota // it, and what is not ignored below it
	trackedOnly                   // it is ignored, but it or something below it is tracked
	whole                         // it and all below it, whatever the ignore rules say
	nameOnly                      // just that it is there
	ignored                       // nothing, but the inventory describes it
	hidden                        // nothing: the command cannot read it
)

// place is what a directory inherits from those above it.
type place struct {
	path     string
	depth    int
	coverage coverage
	ignore   *gitfile.Ignore
	// trackedIgnore holds only the rules that the workspace's index has too, and
	// openlyIgnored says that those ignore this directory.
	trackedIgnore *gitfile.Ignore
	openlyIgnored bool
	tracker       *tracker
	baselines     []node
	device        uint64
	cacheable     bool
}

// listing is a directory that is being scanned.
type listing struct {
	place
	dir          dirFD
	known        []tree // the entries of each baseline
	cached, next cachedDir
	// These are this directory's part of the scan's results.
	partial bool
	omitted map[string]omission
	inodes  []uint64
}

func (l *listing) omit(path string, why omission) {
	if l.omitted == nil {
		l.omitted = map[string]omission{}
	}
	l.omitted[path] = why
}

func (l *listing) whyIgnored(path string, isDir bool) omission {
	if l.openlyIgnored || l.trackedIgnore.Ignores(path, isDir) {
		return ignoredOpenly
	}
	return ignoredPrivately
}

func (s *scanner) enter(dir dirFD, names []string, at place) (l *listing, err error) {
	l = &listing{place: at, dir: dir, cached: s.cached.dirs[at.path]}
	l.next = make(cachedDir, 0, len(l.cached))
	if l.known, err = s.store.childrenOfEach(at.baselines...); err != nil {
		return nil, err
	}
	_, hasGit := slices.BinarySearch(names, dotGit)
	if s.first && hasGit || l.knows(dotGit, repository) {
		l.ignore, l.trackedIgnore, l.openlyIgnored, l.tracker = nil, nil, false, nil // git's rules stop at a nested repository
		if l.coverage == trackedOnly {
			l.coverage = unlessIgnored
		}
	}
	key := exactString{at.path}
	if !s.first {
		l.ignore, l.trackedIgnore = l.ignore.Push(at.path, s.scope.Ignore[key]), l.trackedIgnore.Push(at.path, s.scope.Tracked[key])
		return l, nil
	}
	var files [][]byte // in rising order of precedence
	if hasGit {
		files = s.enterRepository(l)
	}
	var tracked []byte
	if _, found := slices.BinarySearch(names, ".gitignore"); found && !s.fence.hides(join(at.path, ".gitignore")) {
		content := dir.readFile(".gitignore", maxIgnoreFile)
		// A nested repository's index vouches for nothing: a command can make one.
		if files = append(files, content); l.tracker != nil && l.tracker.worktree == top && l.tracker.holds(join(at.path, ".gitignore"), content) {
			tracked = content
		}
	}
	if rules := joinIgnoreFiles(files); len(rules) > 0 {
		l.ignore, l.trackedIgnore = l.ignore.Push(at.path, rules), l.trackedIgnore.Push(at.path, tracked)
		s.scope.mu.Lock()
		defer s.scope.mu.Unlock()
		if s.scope.Ignore[key] = rules; tracked != nil {
			s.scope.Tracked[key] = tracked
		}
	}
	return l, nil
}

func joinIgnoreFiles(files [][]byte) (rules []byte) {
	for _, content := range files {
		if len(content) > 0 {
			rules = append(append(rules, bytes.TrimPrefix(content, []byte("\ufeff"))...), '\n')
		}
	}
	return rules
}

// enterRepository starts to follow the repository at l and returns its ignore files.
func (s *scanner) enterRepository(l *listing) [][]byte {
	dirs, ok := s.findRepository(l.path)
	if !ok {
		return nil
	}
	l.tracker = newTracker(l.path, dirs)
	return [][]byte{s.userExcludes, readGitFile(dirs.Common, "info/exclude", maxIgnoreFile)}
}

func (l *listing) knows(name string, k kind) bool {
	return slices.ContainsFunc(l.known, func(t tree) bool { return t.find(name).kind == k })
}

func (s *scanner) cover(l *listing, name, path string, isDir bool) coverage {
	switch {
	case s.fence.hides(path) || path == s.storeInside:
		return hidden
	case name == dotGit && (s.first || l.path == top || l.knows(name, repository)):
		return nameOnly
	case name == dotGit, l.coverage == whole:
		return whole // a repository that the command made, which undo must be able to put back
	case l.knowsNonDirectory(name):
		return whole // a directory here stands in the way of what undo would restore
	case l.coverage != trackedOnly && !l.ignore.Ignores(path, isDir):
		return unlessIgnored
	case l.tracker.tracks(path), l.knows(name, directory):
		return trackedOnly
	}
	return ignored
}

func (l *listing) knowsNonDirectory(name string) bool {
	return slices.ContainsFunc(l.known, func(t tree) bool {
		k := t.find(name).kind
		return k != absent && k != directory
	})
}

func (l *listing) below(name, path string, c coverage) place {
	at := l.place
	at.path, at.depth, at.coverage = path, l.depth+1, c
	at.openlyIgnored = c == trackedOnly && l.whyIgnored(path, true) == ignoredOpenly
	at.baselines = make([]node, len(l.known))
	for i, t := range l.known {
		at.baselines[i] = t.find(name)
	}
	return at
}
