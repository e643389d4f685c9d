package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pruneInterval = 24 * time.Hour
	// pruneEvery counts a workspace's checkpoints. It holds those that add
	// nothing to the store's size near the limit on their number.
	pruneEvery = 100
)

// noteUsage appends what this process has added to the usage file. A lost line
// only delays pruning until its daily turn.
func (s *store) noteUsage() {
	added := s.added.Swap(0)
	if added == 0 {
		return
	}
	if f, err := os.OpenFile(s.path("usage"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintln(f, added)
		_ = f.Close()
	}
}

// pruneIsDue reads the time of the last pruning off the lock file.
func (s *store) pruneIsDue() bool {
	if info, err := os.Stat(s.path("lock")); err != nil || time.Since(info.ModTime()) > pruneInterval {
		return err == nil
	}
	data, _ := os.ReadFile(s.path("usage"))
	var total int64
	for line := range strings.FieldsSeq(string(data)) {
		n, _ := strconv.ParseInt(line, 10, 64)
		total += n
	}
	return total > s.limits.store
}

// prune drops the checkpoints that are past the limits, oldest first, and the
// objects that nothing needs any more. It leaves a store in use for next time.
func (s *store) prune() error {
	lock, err := lockFile(s.path("lock"), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	live := &liveSet{store: s, objects: map[hash]bool{}, walked: map[hash]bool{}}
	if err := s.pruneRecords(live); err != nil {
		return err
	}
	// Caches go before objects, so that none ever names a missing object.
	if err := errors.Join(s.pruneCaches(live), emptyDir(s.path("tmp"))); err != nil {
		return err
	}
	now := time.Now()
	return errors.Join(s.pruneObjects(live), os.Chtimes(lock.Name(), now, now), s.writeFile(s.path("usage"), fmt.Appendln(nil, live.size)))
}

func (s *store) pruneRecords(live *liveSet) error {
	dirs, err := s.workspaceDirs()
	if err != nil {
		return err
	}
	var all []*record
	for _, dir := range dirs {
		records, err := readRecords(dir)
		if err != nil {
			return err
		}
		all = append(all, records...)
	}
	slices.SortStableFunc(all, func(a, b *record) int { return b.Started.Compare(a.Started) })
	kept := map[string]int{}
	full := false
	for i, r := range all {
		dir := filepath.Dir(r.path)
		needed := r.state == Running || r.state == UnfinishedUndo
		if needed || !full && time.Since(r.Started) <= s.limits.age && kept[dir] < s.limits.records {
			more := &liveSet{store: s, known: live, objects: map[hash]bool{}, walked: live.walked}
			more.addRecord(r)
			// Stopping short of the limit keeps the next run from pruning again.
			fits := live.size+more.size <= s.limits.store/5*4
			if full = full || !fits; fits || needed || i == 0 {
				live.absorb(more)
				kept[dir]++
				continue
			}
			clear(live.walked)
		}
		if err := os.Remove(r.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *store) workspaceDirs() ([]string, error) {
	entries, err := os.ReadDir(s.path("workspaces"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var dirs []string
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, s.path("workspaces", e.Name()))
		}
	}
	return dirs, err
}

// pruneCaches removes each stat cache that names a dropped object, and all that
// is left of a workspace without checkpoints.
func (s *store) pruneCaches(live *liveSet) error {
	dirs, err := s.workspaceDirs()
	for _, dir := range dirs {
		if ids, listErr := recordIDs(dir); listErr == nil && len(ids) == 0 {
			err = errors.Join(err, os.RemoveAll(dir))
		} else if path := filepath.Join(dir, statCacheName); !readStatCache(path).namesOnly(live.objects) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func (s *store) pruneObjects(live *liveSet) error {
	err := filepath.WalkDir(s.path("objects"), func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		var h hash
		if h.UnmarshalText([]byte(filepath.Base(filepath.Dir(path))+e.Name())) == nil && live.objects[h] {
			return nil
		}
		return os.Remove(path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func emptyDir(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
	}
	return err
}

// liveSet is the objects that some checkpoints need, less those in known.
type liveSet struct {
	store   *store
	known   *liveSet
	objects map[hash]bool
	size    int64
	// walked holds the directories whose entries have been added. It is apart
	// from objects because a file can have the same bytes as a listing.
	walked map[hash]bool
}

func (l *liveSet) add(h hash, size int64) {
	if !l.objects[h] && (l.known == nil || !l.known.objects[h]) {
		l.objects[h] = true
		l.size += diskSize(size)
	}
}

func (l *liveSet) absorb(more *liveSet) {
	maps.Copy(l.objects, more.objects)
	l.size += more.size
}

func (l *liveSet) addRecord(r *record) {
	for _, h := range []hash{r.Scope, r.InventoryBefore, r.InventoryAfter} {
		if info, err := os.Stat(l.store.objectPath(h)); err == nil {
			l.add(h, info.Size())
		} else if h != (hash{}) {
			l.add(h, 1)
		}
	}
	l.addNode(r.Before)
	l.addNode(r.After)
}

// addNode skips a damaged listing: what it named cannot be restored anyway.
func (l *liveSet) addNode(n node) {
	switch {
	case n.isDir() && !l.walked[n.hash]:
		l.walked[n.hash] = true
		entries, _ := l.store.children(n)
		l.add(n.hash, int64(len(entries.encode())))
		for _, e := range entries {
			l.addNode(e.node)
		}
	case n.hasContent():
		l.add(n.hash, n.size)
	}
}
