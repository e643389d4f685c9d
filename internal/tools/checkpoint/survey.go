package checkpoint

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile/access"
)

// surveyBefore takes the inventory that goes with the first snapshot.
func (r *Run) surveyBefore(before snapshot) *inventory {
	w := r.workspace
	s := &surveyor{Workspace: w, fence: r.scope.fence(w.root)}
	// The latest checkpoint only saves work, so one that cannot be read is passed over.
	if ids, _ := recordIDs(w.dir); len(ids) > 0 {
		if latest, err := readRecord(w.dir, ids[len(ids)-1]); err == nil {
			if known, err := w.store.getInventory(latest.InventoryAfter); err == nil && known != nil {
				s.known, s.knownAt = known.items(), latest.Started
			}
		}
	}
	return s.survey(w.withOutside(before.omitted), 0)
}

// surveyAfter takes an inventory that can be compared with before.
func (w *Workspace) surveyAfter(r *record, sc *scope, before *inventory, after snapshot) *inventory {
	s := &surveyor{Workspace: w, fence: sc.fence(w.root), known: before.items(), knownAt: r.Started}
	return s.survey(w.withOutside(after.omitted), before.PerArea)
}

// withOutside adds the paths beyond the workspace that the user made writable,
// from which a command can move files in. Caches and git's files are not theirs.
func (w *Workspace) withOutside(omitted map[string]omission) map[string]omission {
	all := maps.Clone(omitted)
	for _, rule := range w.rules.All() {
		in := func(dir string) bool { return dir != "" && access.Within(rule.Path, dir) }
		granted := rule.Effect == access.AllowWrite && rule.Class == access.Named
		if granted && !in(w.root) && !in(w.caches) && !in(w.git().Common) && w.writableOutside(rule.Path) {
			all[rule.Path] = outside
		}
	}
	return all
}

func (w *Workspace) writableOutside(path string) bool {
	return w.rules.Decide(access.Read, path).Allowed && w.rules.Decide(access.Write, path).Allowed
}

// movedIn returns the changed files that existed before the command, but not in
// the snapshot or the inventory before it, such as one that came from deep in a
// large ignored directory.
func (r *Run) movedIn(after node) (paths []exactString, err error) {
	dirs := &parents{root: r.workspace.root}
	defer dirs.close()
	knownInodes := sync.OnceValue(func() []uint64 {
		for _, i := range r.inventory.items() {
			r.inodes = append(r.inodes, i.ID.Inode)
		}
		slices.Sort(r.inodes)
		return r.inodes
	})
	err = r.workspace.store.walkChanged(top, r.record.Before, after, func(path string) {
		var st unix.Stat_t
		dir, name, err := dirs.lstat(path, &st)
		if err != nil || st.Nlink > 1 { // then it has another name too
			return
		}
		if _, known := slices.BinarySearch(knownInodes(), st.Ino); !known {
			if born := dir.born(name); born != 0 && born < r.record.Started.Add(-clockTick).UnixNano() {
				paths = append(paths, exactString{path})
			}
		}
	})
	return paths, err
}
