package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Undo carries out a plan and returns the checkpoint that takes it back in
// turn. It fails with ErrConflict if the plan has conflicts and is not forced,
// or if what it would touch has changed since it was made.
func (w *Workspace) Undo(shown *Plan, force bool) (id int, err error) {
	lock, err := lockFile(filepath.Join(w.dir, "undo.lock"), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return 0, errors.New("another sbx undo is at work in this workspace: wait for it")
	} else if err != nil {
		return 0, err
	}
	defer lock.Close()
	err = w.writeStore(func() error {
		plan, err := w.plan(shown.source.id, shown.paths)
		if err != nil {
			return err
		}
		if err := plan.Err(); err != nil && !force {
			return err
		}
		if plan.Finishes() != shown.Finishes() || !slices.Equal(plan.Steps, shown.Steps) || !slices.Equal(plan.Conflicts, shown.Conflicts) {
			return fmt.Errorf("the workspace changed while sbx was waiting\n%w: run sbx undo again", ErrConflict)
		}
		id, err = w.carryOut(plan)
		return err
	})
	return id, err
}

// carryOut is ordered so that a kill or a power cut at any point loses nothing:
// both ends of the undo are verified, recorded and on disk before the first
// write, and every write replaces one name in one step.
func (w *Workspace) carryOut(plan *Plan) (id int, err error) {
	if err := w.verify(plan.from, plan.to); err != nil {
		return 0, err
	}
	r, err := w.journal(plan)
	if err != nil {
		return 0, err
	}
	if err := w.store.flush(w.store.dir); err != nil {
		return 0, err
	}
	writer := &restorer{store: w.store, temp: r.tempName(), beforeWrite: w.beforeWrite}
	if plan.Finishes() {
		err = writer.sweep(cwd, w.root, plan.source.tempName(), plan.source.Before, plan.source.After)
	}
	if err == nil {
		err = writer.change(cwd, w.root, top, plan.from, plan.to)
	}
	if err != nil {
		return 0, fmt.Errorf("%w\nthe undo stopped midway and nothing is lost: remove the cause and run sbx undo %d", err, r.id)
	}
	if plan.Finishes() && r != plan.source {
		err = w.complete(plan.source)
	}
	return r.id, errors.Join(err, w.complete(r))
}

// journal returns the record of the undo. An interrupted undo keeps its own,
// unless it is forced over newer content, which that record does not hold.
func (w *Workspace) journal(plan *Plan) (*record, error) {
	if plan.Finishes() && len(plan.Conflicts) == 0 {
		return plan.source, nil
	}
	head := readHead(w.git())
	r := &record{
		Workspace: w.root, Command: undoCommand(plan.source.id, plan.paths), Undoes: plan.source.id, Started: time.Now(),
		Scope: plan.source.Scope, Before: plan.from, After: plan.to, HeadBefore: head, HeadAfter: head,
	}
	alive, err := w.create(r)
	if err != nil {
		return nil, err
	}
	return r, alive.Close()
}

// verify reads every object that the undo writes or relies on as its backup.
func (w *Workspace) verify(from, to node) error {
	if from == to {
		return nil
	}
	for _, n := range []node{from, to} {
		if n.hasContent() {
			if err := w.store.copyObject(io.Discard, n.hash); err != nil {
				if errors.Is(err, errDamaged) {
					w.store.forget(n.hash)
				}
				return fmt.Errorf("%w\nnothing was changed: run sbx undo again, and if it still fails, name the paths that can be restored", err)
			}
		}
	}
	trees, err := w.store.childrenOfEach(from, to)
	if err != nil {
		return err
	}
	for _, name := range namesOf(trees...) {
		if err := w.verify(trees[0].find(name), trees[1].find(name)); err != nil {
			return err
		}
	}
	return nil
}
