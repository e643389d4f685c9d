package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// copyFinder finds what an undo must not remove or overwrite, because it may be
// all that is left of a file that the checkpoint holds no copy of. After
// "mv .env saved.txt", with .env ignored, saved.txt looks like any new file.
//
// A file that the command made or changed is tied to a lost one if it is the
// same inode, has the same content, or has gained that file's longest line. If a
// file has vanished and nothing is tied to it, it may have been packed or
// rewritten, so every file that the command added is suspect.
type copyFinder struct {
	store *store
	dirs  *parents
	// saved holds the content of the snapshot before the command, which is safe.
	saved map[hash]bool
	// keepRepositories is as in merger, which keeps those itself.
	keepRepositories bool

	// The lost files, by what identifies them.
	byID     map[fileID]string
	bySample map[sample][]string
	byLine   map[uint64]string
	movedIn  map[string]bool
	// vanished holds the lost files whose name is gone too, and of which no trace
	// has been found so far.
	vanished map[string]bool

	// reasons says why each path has to stay. A directory that the command added
	// stays whole: a moved repository is broken without its empty directories.
	reasons map[string]string
}

// onlyCopies returns the paths that an undo of r must leave, each with the
// reason, and the files of which no trace is left.
func (w *Workspace) onlyCopies(r *record, s states, diffs []difference) (reasons map[string]string, vanished []string, err error) {
	if r.InventoryBefore == (hash{}) {
		return nil, nil, nil
	}
	f := &copyFinder{
		store: w.store, dirs: &parents{root: w.root}, saved: map[hash]bool{}, keepRepositories: lostRepository(diffs),
		byID: map[fileID]string{}, bySample: map[sample][]string{}, byLine: map[uint64]string{},
		movedIn: map[string]bool{}, vanished: map[string]bool{}, reasons: map[string]string{},
	}
	defer f.dirs.close()
	before, beforeErr := w.store.getInventory(r.InventoryBefore)
	after, afterErr := w.store.getInventory(r.InventoryAfter)
	if err := errors.Join(beforeErr, afterErr); errors.Is(err, errDamaged) {
		f.vanished["any ignored file (the store's list of them is damaged)"] = true
	} else if err != nil {
		return nil, nil, err
	}
	f.findLost(cmp.Or(before, &inventory{}), cmp.Or(after, &inventory{}))
	for _, d := range diffs {
		if d.before.kind == repository {
			f.vanished[d.path] = true
		}
	}
	if len(f.byID)+len(f.movedIn)+len(f.vanished) == 0 {
		return nil, nil, nil
	}
	err = w.store.walk(top, s.want, func(_ string, n node) error {
		f.saved[n.hash] = n.hasContent() || f.saved[n.hash]
		return nil
	})
	if err == nil {
		_, err = f.mark(top, s, f.tie)
	}
	if vanished = slices.Sorted(maps.Keys(f.vanished)); err == nil && len(vanished) > 0 {
		_, err = f.mark(top, s, func(_ string, s states) (string, error) {
			if s.want.hasContent() || s.now.size == 0 {
				return "", nil
			}
			return "it is new, and may hold what is left of " + vanished[0], nil
		})
	}
	return f.reasons, vanished, err
}

// current describes path as it is now.
func (f *copyFinder) current(path string) (item, error) {
	var st unix.Stat_t
	dir, name, err := f.dirs.lstat(path, &st)
	if err != nil {
		return item{}, err
	}
	return sampledItem(dir, name, path, &st), nil
}

// findLost judges by the present, so an undo goes ahead once the user has put a
// file back, and stops if a later command has deleted the original of a copy.
func (f *copyFinder) findLost(before, after *inventory) {
	afterwards := after.items()
	// A file may only have moved to another place that the snapshot leaves out.
	elsewhere := map[sample]string{}
	for _, a := range after.Areas {
		for _, i := range a.Items {
			if _, old := before.area(a.Path.value); old || a.Why != notCopied { // an undo can remove a new one
				elsewhere[i.sample] = i.Path.value
			}
		}
	}
	for _, a := range before.Areas {
		then, remains := after.area(a.Path.value)
		// Builds and git delete files in their own large directories all the time.
		everyFileCounts := !remains || !a.Partial && !then.Partial && a.Why != nestedRepository
		for _, i := range a.Items {
			path := i.Path.value
			if i.Size == 0 {
				continue
			}
			now, err := f.current(path)
			if now.sameStamp(i) || now.sameContent(i.sample) && (i.Size <= sampleSize || now.Mtime == i.Mtime) {
				continue
			}
			if other, found := elsewhere[i.sample]; found && other != path {
				if moved, _ := f.current(other); moved.sameContent(i.sample) {
					continue
				}
			}
			f.byID[i.ID], f.bySample[i.sample] = path, append(f.bySample[i.sample], path)
			if i.Line != 0 && i.Line != now.Line {
				f.byLine[i.Line] = path
			}
			if _, outlived := afterwards[path]; !outlived && everyFileCounts && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || now.IsDir) {
				f.vanished[path] = true
			}
		}
	}
	for _, path := range after.MovedIn {
		f.movedIn[path.value] = true
	}
}

// mark asks judge about each file whose content the undo would take out of the
// workspace, and returns the first reason that it got at or below path.
func (f *copyFinder) mark(path string, s states, judge func(path string, s states) (reason string, err error)) (reason string, err error) {
	switch {
	case s.want == s.expect, s.want == s.now, s.want.kind == unsaved, s.want.kind == repository:
		return "", nil
	case isGitDir(path) && f.keepRepositories:
		return "", nil
	case s.now.isDir():
		trees, err := f.store.childrenOfEach(s.want, s.expect, s.now)
		if err != nil {
			return "", err
		}
		for _, e := range trees[2] {
			below, err := f.mark(join(path, e.name), states{trees[0].find(e.name), trees[1].find(e.name), e.node}, judge)
			if err != nil {
				return "", err
			}
			reason = cmp.Or(reason, below)
		}
		if s.want.isDir() {
			return "", nil
		}
	case s.now.kind == unsaved, s.now.hasContent() && !f.saved[s.now.hash]:
		reason, err = judge(path, s)
	}
	if reason != "" && f.reasons[path] == "" {
		f.reasons[path] = reason
	}
	return reason, err
}

// tie looks for a lost file of which the one at path is a copy.
func (f *copyFinder) tie(path string, s states) (reason string, err error) {
	now, _ := f.current(path)
	origin := f.byID[now.ID]
	if equal := f.bySample[now.sample]; len(equal) > 0 && now.Head != 0 {
		for _, other := range equal {
			delete(f.vanished, other)
		}
		origin, f.bySample[now.sample] = cmp.Or(origin, equal[0]), equal[:1]
	}
	// One line does not show that the rest is here too, so then origin stays among the vanished.
	if origin != "" {
		delete(f.vanished, origin)
	} else if origin, err = f.gainedLine(s); err != nil {
		return "", err
	}
	switch {
	case origin != "":
		return "it may hold the only copy of " + origin, nil
	case f.movedIn[path]:
		return "it holds a file that was moved here from a place that the checkpoint does not cover", nil
	}
	return "", nil
}

// gainedLine returns a lost file whose longest line the undo would take away.
func (f *copyFinder) gainedLine(s states) (origin string, err error) {
	if len(f.byLine) == 0 {
		return "", nil
	}
	var lines [2][]uint64
	for at, n := range []node{s.now, s.want} {
		if n.kind != file || n.size > maxPatchedFile {
			continue
		}
		content, err := f.store.get(n.hash)
		if err != nil {
			return "", err
		}
		for line := range bytes.Lines(content) {
			if d := digest(bytes.TrimSpace(line)); f.byLine[d] != "" {
				lines[at] = append(lines[at], d)
			}
		}
	}
	slices.Sort(lines[1])
	for _, d := range lines[0] {
		if _, had := slices.BinarySearch(lines[1], d); !had {
			return f.byLine[d], nil
		}
	}
	return "", nil
}
