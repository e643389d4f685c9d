package checkpoint

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// damage is what a check of a checkpoint's objects found.
type damage struct {
	// lost maps each file content that is gone for good to a path that had it.
	lost map[hash]string
	// repaired are the paths whose copy was taken again from the workspace.
	repaired []string
	// noInventory is set if either inventory is damaged.
	noInventory bool
}

// check reads every object of a checkpoint. A damaged one is dropped, so that no
// later checkpoint relies on it, and is stored again if the workspace still has
// the content. Without its listings or its scope the checkpoint cannot
// be shown at all, which is an error.
func (w *Workspace) check(r *record) (damage, error) {
	found := damage{lost: map[hash]string{}}
	var unusable error
	sound := map[hash]bool{{}: true}
	isSound := func(h hash) (bool, error) {
		if _, seen := sound[h]; !seen {
			err := w.store.copyObject(io.Discard, h)
			if err != nil && !errors.Is(err, errDamaged) {
				return false, err
			}
			if sound[h] = err == nil; err != nil {
				w.store.forget(h)
			}
		}
		return sound[h], nil
	}
	need := func(h hash, what string) error {
		ok, err := isSound(h)
		if err == nil && !ok && unusable == nil {
			unusable = fmt.Errorf("%w: %s, which held %s, is missing or has the wrong content\n"+
				"checkpoint %d cannot be shown or undone; %s", errDamaged, w.store.objectPath(h), what, r.id, afterDamage)
		}
		return err
	}
	before, beforeErr := isSound(r.InventoryBefore)
	after, afterErr := isSound(r.InventoryAfter)
	if err := errors.Join(beforeErr, afterErr, need(r.Scope, "the ignore rules")); err != nil {
		return found, err
	}
	found.noInventory = !before || !after
	dirs := &parents{root: w.root}
	defer dirs.close()
	walked := map[hash]bool{}
	visit := func(path string, n node) error {
		if n.isDir() {
			if err := need(n.hash, "the listing of "+path); err != nil {
				return err
			}
			if walked[n.hash] || !sound[n.hash] {
				return errSkipDir
			}
			walked[n.hash] = true
		} else if n.hasContent() {
			if ok, err := isSound(n.hash); ok || err != nil {
				return err
			}
			if sound[n.hash] = w.storeAgain(dirs, path, n); sound[n.hash] {
				found.repaired = append(found.repaired, path)
				delete(found.lost, n.hash)
			} else {
				found.lost[n.hash] = path
			}
		}
		return nil
	}
	err := errors.Join(w.store.walk(top, r.Before, visit), w.store.walk(top, r.After, visit))
	return found, errors.Join(err, unusable)
}

// afterDamage ends every message about damage.
const afterDamage = "a crash, a failing disk or an edit of the store does this, and new checkpoints are not affected"

// storeAgain copies path into the store if it still is n.
func (w *Workspace) storeAgain(dirs *parents, path string, n node) bool {
	var st unix.Stat_t
	dir, name, err := dirs.lstat(path, &st)
	if err != nil || st.Size != n.size {
		return false
	}
	if n.kind == symlink {
		target, err := dir.readlink(name)
		if err != nil {
			return false
		}
		h, err := w.store.put(target)
		return err == nil && h == n.hash
	}
	if !isType(&st, unix.S_IFREG) || !stillHolds(dir, name, n) {
		return false
	}
	f, err := dir.openFile(name, &st)
	if err != nil {
		return false
	}
	defer f.Close()
	h, _, err := w.store.putFile(f, n.size, true)
	return err == nil && h == n.hash
}
