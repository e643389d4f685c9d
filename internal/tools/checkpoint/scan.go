package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// snapshot is the workspace at one moment.
type snapshot struct {
	root node
	// partial holds the directories that contain something left out.
	partial map[string]bool
	// omitted holds the paths that have no copy, other than those the policy hides.
	omitted map[string]omission
}

// scanner takes one snapshot.
type scanner struct {
	*Workspace
	scope *scope
	fence fence
	// first marks the scan before the command, which learns the ignore rules.
	// Later scans have baselines instead: the snapshots to be compared with.
	first        bool
	userExcludes []byte
	// cacheIsFresh is set if the scan before the command has just checked the cache's objects.
	cacheIsFresh bool
	// skipName is the temporary file that an interrupted undo may have left.
	skipName string

	started      time.Time
	addedAtStart int64
	cached, next *statCache
	workers      chan struct{}
	entries      atomic.Int64
	failure      atomic.Pointer[error]

	mu     sync.Mutex // guards the rest
	result snapshot
	// inodes are those of the files that the first scan has a copy of.
	inodes []uint64
}

// run scans the workspace. The caller holds the store in use.
func (s *scanner) run(baselines ...node) (snapshot, error) {
	if err := s.checkRoot(); err != nil {
		return snapshot{}, err
	}
	cachePath := filepath.Join(s.dir, statCacheName)
	s.started, s.addedAtStart = time.Now(), s.store.added.Load()
	if s.next = newStatCache(); s.cached == nil {
		s.cached = readStatCache(cachePath)
	}
	s.workers = make(chan struct{}, min(runtime.GOMAXPROCS(0), 8))
	s.result = snapshot{partial: map[string]bool{}, omitted: map[string]omission{}}
	defer s.showProgress()()

	var st unix.Stat_t
	if err := cwd.lstat(s.root, &st); err != nil {
		return snapshot{}, fmt.Errorf("%s: %w", s.root, err)
	}
	root := s.directory(cwd, s.root, &st, place{path: top, baselines: baselines})
	if err := s.failure.Load(); err != nil {
		return snapshot{}, *err
	}
	if !root.isDir() {
		return snapshot{}, fmt.Errorf("%s is not a directory that can be read", s.root)
	}
	if s.result.root = root; s.next.equal(s.cached) {
		return s.result, nil
	}
	return s.result, s.store.writeFile(cachePath, s.next.encode())
}

// checkRoot covers the one stretch that is not walked by descriptor.
func (w *Workspace) checkRoot() error {
	resolved, err := filepath.EvalSymlinks(w.root)
	if err == nil && resolved != w.root {
		return fmt.Errorf("the workspace %s has been replaced by a link to %s", w.root, resolved)
	}
	return err
}

func (s *scanner) showProgress() (stop func()) {
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := s.progressAfter; ; wait = 2 * time.Second {
			select {
			case <-done:
				return
			case <-time.After(wait):
				s.say(fmt.Sprintf("checkpoint: %d files so far, %s copied", s.entries.Load(), byteCount(s.copied())))
			}
		}
	}()
	return func() {
		close(done)
		<-stopped
	}
}

func (s *scanner) copied() int64 { return s.store.added.Load() - s.addedAtStart }

func byteCount(n int64) string {
	if n >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

func (s *scanner) fail(err error) node {
	if err != nil {
		s.failure.CompareAndSwap(nil, &err)
	}
	return node{}
}

// unreadable turns an error from the workspace into what to record.
func (s *scanner) unreadable(path string, st *unix.Stat_t, err error) node {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return node{}
	case errors.Is(err, fs.ErrPermission), errors.Is(err, errReplaced),
		errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ENXIO):
		return unsavedNode(st)
	}
	return s.fail(fmt.Errorf("read %s: %w", path, err))
}

func unsavedNode(st *unix.Stat_t) node {
	stamp := stampOf(st)
	return node{kind: unsaved, mode: modeOf(st), size: st.Size, hash: sha256.Sum256(stamp[:])}
}

func (s *scanner) directory(parent dirFD, name string, st *unix.Stat_t, at place) node {
	if at.depth > s.store.limits.depth {
		return unsavedNode(st)
	}
	defer parent.borrow(name, st, 0o500)()
	dir, err := parent.openDir(name)
	if err != nil {
		return s.unreadable(at.path, st, err)
	}
	defer dir.close()
	names, err := dir.names(s.store.limits.entries)
	if err != nil {
		return s.unreadable(at.path, st, err)
	}
	if s.entries.Add(int64(len(names))) > s.store.limits.entries {
		return s.fail(fmt.Errorf("the workspace has more than %d files that are not ignored: add the generated ones to .gitignore", s.store.limits.entries))
	}
	if uint64(st.Dev) != at.device || at.path == top {
		at.device, at.cacheable = uint64(st.Dev), dir.stampsShowWrites()
	}
	listing, err := s.enter(dir, names, at)
	if err != nil {
		return s.fail(err)
	}
	entries := s.list(listing, names)
	if len(at.baselines) > 0 && at.baselines[0].isDir() && slices.Equal(entries, listing.known[0]) {
		return node{kind: directory, mode: modeOf(st), hash: at.baselines[0].hash}
	}
	n, err := s.store.putDir(modeOf(st), entries)
	s.fail(err)
	return n
}

func (s *scanner) list(l *listing, names []string) tree {
	var subdirs sync.WaitGroup
	entries := make(tree, len(names))
	var st unix.Stat_t
	for i, name := range names {
		if s.failure.Load() != nil {
			break
		}
		if name == s.skipName {
			continue
		}
		path := join(l.path, name)
		entries[i].name = name
		if err := l.dir.lstat(name, &st); err != nil {
			entries[i].node = s.unreadable(path, &unix.Stat_t{}, err)
			continue
		}
		isDir := isType(&st, unix.S_IFDIR)
		switch coverage := s.cover(l, name, path, isDir); {
		case coverage == hidden, coverage == ignored:
			l.partial = true
			if coverage == ignored {
				l.omit(path, l.whyIgnored(path, isDir))
			}
		case coverage == nameOnly:
			entries[i].node = node{kind: repository}
			if l.path != top {
				l.omit(path, nestedRepository)
			} else if exclude := dotGit + "/info/exclude"; !s.fence.hides(exclude) {
				l.omit(exclude, excludeFile)
			}
		case isDir:
			st, below := st, l.below(name, path, coverage)
			s.spawn(&subdirs, func() { entries[i].node = s.directory(l.dir, name, &st, below) })
		default:
			if entries[i].node = s.leaf(l, name, path, &st); s.first && entries[i].hasContent() {
				l.inodes = append(l.inodes, st.Ino)
			}
		}
	}
	subdirs.Wait()
	s.collect(l, entries)
	return slices.DeleteFunc(entries, func(e entry) bool { return e.kind == absent })
}

// collect adds what was learnt in one directory to the scan's results.
func (s *scanner) collect(l *listing, entries tree) {
	s.next.set(l.path, l.next)
	for _, e := range entries {
		if e.kind == unsaved {
			l.omit(join(l.path, e.name), notCopied)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.partial {
		s.result.partial[l.path] = true
	}
	maps.Copy(s.result.omitted, l.omitted)
	s.inodes = append(s.inodes, l.inodes...)
}

// spawn runs work on a goroutine of its own if a worker is free.
func (s *scanner) spawn(group *sync.WaitGroup, work func()) {
	select {
	case s.workers <- struct{}{}:
		group.Go(func() {
			work()
			<-s.workers
		})
	default:
		work()
	}
}

func (s *scanner) leaf(l *listing, name, path string, st *unix.Stat_t) node {
	switch {
	case isType(st, unix.S_IFREG):
		return s.file(l, name, path, st)
	case isType(st, unix.S_IFLNK):
		target, err := l.dir.readlink(name)
		if err != nil {
			return s.unreadable(path, st, err)
		}
		h, err := s.store.put(target)
		s.fail(err)
		return node{kind: symlink, size: int64(len(target)), hash: h}
	case isType(st, unix.S_IFIFO):
		return node{kind: fifo, mode: modeOf(st)}
	}
	return node{kind: special, mode: modeOf(st)}
}

func (s *scanner) file(l *listing, name, path string, st *unix.Stat_t) node {
	n := node{kind: file, mode: modeOf(st), size: st.Size}
	stamp := stampOf(st)
	var known bool
	// The copy may have been damaged since it was cached, and this may be the last
	// chance to take another.
	if n.hash, known = l.cached.seek(name, stamp); !known || !s.cacheIsFresh && !s.store.has(n.hash, n.size) {
		n = s.copyFile(l.dir, name, path, st)
	}
	if l.cacheable && n.kind == file && n.size == st.Size && settled(st, s.started) {
		l.next.add(name, stamp, n.hash)
	}
	return n
}

func (s *scanner) copyFile(dir dirFD, name, path string, st *unix.Stat_t) node {
	if st.Size > s.store.limits.file {
		return unsavedNode(st)
	}
	var opened unix.Stat_t
	giveBack := dir.borrow(name, st, 0o400)
	f, err := dir.openFile(name, &opened)
	giveBack()
	if err != nil {
		return s.unreadable(path, st, err)
	}
	defer f.Close()
	h, size, err := s.store.putFile(f, min(opened.Size, s.store.limits.file), s.copied()+st.Size <= s.store.limits.scan)
	switch {
	case errors.Is(err, errNoRoom) && s.first:
		return s.fail(fmt.Errorf("the workspace holds more than %s that is not ignored: add the large files to .gitignore", byteCount(s.store.limits.scan)))
	case errors.Is(err, errNoRoom):
		return unsavedNode(st)
	case err != nil:
		return s.fail(fmt.Errorf("copy %s: %w", path, err))
	}
	return node{kind: file, mode: modeOf(st), size: size, hash: h}
}
