package checkpoint

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile/access"
)

// Plan is what an undo will do. Its paths are untrusted text.
type Plan struct {
	// Checkpoint is the one being undone, or the unfinished undo being finished.
	Checkpoint Summary
	Steps      []Step
	// Conflicts stop the undo unless it is forced.
	Conflicts []Conflict
	// Kept are changes that the undo does not take back.
	Kept  []Conflict
	Notes []string

	paths    []string
	source   *record
	from, to node
}

// Step is one path that an undo changes.
type Step struct {
	// Action is restore, recreate, remove or chmod.
	Action string
	Path   string
}

// Finishes reports whether the plan completes an undo that was interrupted.
func (p *Plan) Finishes() bool { return p.Checkpoint.State == UnfinishedUndo }

// ErrConflict reports that an undo changed nothing because files have changed.
var ErrConflict = errors.New("nothing was changed")

// Err returns the error with which an undo that is not forced would fail.
func (p *Plan) Err() error {
	if len(p.Conflicts) == 0 {
		return nil
	}
	var lines strings.Builder
	for _, c := range p.Conflicts {
		fmt.Fprintln(&lines, text.Escape(c.Path), c.Reason)
	}
	return fmt.Errorf("%s%w: name the other paths, or use --force to overwrite these", &lines, ErrConflict)
}

// PlanUndo works out how to take back a checkpoint, or only what it changed at
// or below the given absolute paths. It changes nothing in the workspace.
func (w *Workspace) PlanUndo(id int, paths []string) (plan *Plan, err error) {
	relative, err := w.relativePaths(paths)
	if err != nil {
		return nil, err
	}
	r, all, err := w.find(id)
	if err != nil {
		return nil, err
	}
	for _, other := range all {
		if other.state == UnfinishedUndo && (other == r || other.Undoes == r.id) {
			if len(relative) > 0 && !slices.Equal(other.Command, undoCommand(other.Undoes, relative)) {
				return nil, fmt.Errorf("an earlier undo has not finished: run sbx undo %d first", other.id)
			}
			r, relative = other, nil
		}
	}
	err = w.writeStore(func() error {
		plan, err = w.plan(r.id, relative)
		return err
	})
	return plan, err
}

func undoCommand(id int, paths []string) []string {
	return append([]string{"sbx", "undo", strconv.Itoa(id)}, paths...)
}

// relativePaths resolves no link inside the workspace: a path names what the
// checkpoint recorded under it, not what it may lead to now.
func (w *Workspace) relativePaths(paths []string) ([]string, error) {
	var relative []string
	for _, path := range paths {
		inside, ok := "", false
		for dir := filepath.Clean(path); dir != ""; dir = access.Parent(dir) {
			if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved == w.root {
				inside, _ = filepath.Rel(dir, path)
				ok = true
			}
		}
		if !ok {
			return nil, fmt.Errorf("%s is outside the workspace %s", path, w.root)
		}
		relative = append(relative, inside)
	}
	return relative, nil
}

func (w *Workspace) plan(id int, paths []string) (*Plan, error) {
	r, all, err := w.find(id)
	if err != nil {
		return nil, err
	}
	if r.state == Running {
		return nil, fmt.Errorf("the command of checkpoint %d is still running: wait for it or end it", r.id)
	}
	sc, err := w.store.getScope(r.Scope)
	if err != nil {
		return nil, err
	}
	now, err := w.rescan(sc, r)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Checkpoint: r.summary(), paths: paths, source: r, from: now.root}
	m := &merger{store: w.store, partial: now.partial, paths: paths, resuming: plan.Finishes()}
	s := states{want: r.After, expect: r.Before, now: now.root}
	if !plan.Finishes() {
		end, err := w.endOf(r, all, func() (snapshot, error) { return now, nil })
		if err != nil {
			return nil, err
		}
		diffs, err := w.store.differences(r.Before, end.root)
		if err = errors.Join(err, checkChanged(r, diffs, paths)); err != nil {
			return nil, err
		}
		s.want, s.expect = r.Before, end.root
		m.policy, m.keepRepositories = sc.fence(w.root), lostRepository(diffs)
		var vanished []string
		if m.onlyCopies, vanished, err = w.onlyCopies(r, s, diffs); err != nil {
			return nil, err
		}
		plan.Notes = append(lossNotes(r, len(m.onlyCopies) > 0 && len(paths) == 0, vanished), undoNotes(r, all, end)...)
	}
	if plan.to, err = m.merge(top, s); err != nil {
		return nil, err
	}
	plan.Conflicts, plan.Kept = m.conflicts, slices.Compact(m.kept)
	plan.Steps, err = w.steps(plan.from, plan.to)
	return plan, err
}

func checkChanged(r *record, diffs []difference, paths []string) error {
	for _, path := range paths {
		if !slices.ContainsFunc(diffs, func(d difference) bool { return within(d.path, path) }) {
			return fmt.Errorf("checkpoint %d holds no change to %s: sbx changes %d lists those it holds", r.id, path, r.id)
		}
	}
	return nil
}

func lossNotes(r *record, keeps bool, vanished []string) (notes []string) {
	if len(vanished) > 0 {
		notes = append(notes, "Gone, and the checkpoint has no copy: "+someOf(vanished)+".",
			"If the command put that content into a file that is restored here, a second sbx undo brings that back.")
	}
	if keeps {
		notes = append(notes, fmt.Sprintf("To undo a path that may hold an only copy, first save what you need, then run sbx undo %d --force PATH.", r.id))
	}
	return notes
}

func undoNotes(r *record, all history, end ending) []string {
	notes := end.notes
	for _, other := range all {
		if other.state == Running {
			notes = append(notes, fmt.Sprintf("The command of checkpoint %d is still running in this workspace.", other.id))
		}
	}
	if r.HeadBefore != end.head {
		notes = append(notes, fmt.Sprintf("HEAD moved from %s to %s and is not moved back.", r.HeadBefore, end.head))
	}
	return append(notes, "Undo cannot take back network requests, commits, or changes to ignored files.")
}

func (w *Workspace) steps(from, to node) (steps []Step, err error) {
	diffs, err := w.store.differences(from, to)
	for _, d := range worthShowing(diffs) {
		step := Step{Action: "restore", Path: d.path}
		switch {
		case d.before.kind == absent:
			step.Action = "recreate"
		case d.after.kind == absent:
			step.Action = "remove"
		case d.before.kind == d.after.kind && d.before.mode != d.after.mode && (d.before.hash == d.after.hash || d.after.isDir()):
			step.Action = "chmod"
		}
		if d.after.isDir() || d.before.isDir() && d.after.kind == absent {
			step.Path += "/"
		}
		steps = append(steps, step)
	}
	return steps, err
}
