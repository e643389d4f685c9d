package checkpoint

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"
)

// reportVersion is the version of the JSON forms of Report and List.
const reportVersion = 1

// Summary describes one checkpoint.
type Summary struct {
	ID      int      `json:"id"`
	State   State    `json:"state"`
	Command []string `json:"command"`
	// Undoes is the checkpoint that this one took back, if it is an undo.
	Undoes   int       `json:"undoes,omitempty"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	ExitCode *int      `json:"exitCode,omitempty"`
	// Changed counts paths. In a List it is zero until the command has ended.
	Changed int `json:"changed"`
}

// List is a workspace's checkpoints, newest first.
type List struct {
	Version     int       `json:"version"`
	Workspace   string    `json:"workspace"`
	Checkpoints []Summary `json:"checkpoints"`
}

// Report is what changed during one checkpoint. Its paths and patches are
// untrusted text.
type Report struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	Summary
	Insertions int       `json:"insertions"`
	Deletions  int       `json:"deletions"`
	Changes    []Change  `json:"changes"`
	Review     []Finding `json:"review"`
	// Ignored is not counted in Changed.
	Ignored    []IgnoredChange `json:"ignored"`
	HeadBefore Head            `json:"headBefore,omitzero"`
	HeadAfter  Head            `json:"headAfter,omitzero"`
	// Notes say what the report leaves out or cannot be sure of.
	Notes []string `json:"notes"`

	// lost are the paths whose copy in the store is damaged.
	lost []string
}

// Err reports that the store has lost some of the checkpoint's files. The rest
// of the report holds.
func (r *Report) Err() error {
	if len(r.lost) == 0 {
		return nil
	}
	return fmt.Errorf("%w: its copy of %s is missing or has the wrong content\n%s\nto undo the rest, name the other paths: sbx undo %d PATH",
		errDamaged, someOf(r.lost), afterDamage, r.ID)
}

// Change is one changed path, relative to the workspace.
type Change struct {
	Path string `json:"path"`
	// Status is added, deleted or modified.
	Status     string `json:"status"`
	Before     *Side  `json:"before,omitempty"`
	After      *Side  `json:"after,omitempty"`
	Insertions int    `json:"insertions"`
	Deletions  int    `json:"deletions"`
	// NoPatch says why changed content is not shown: binary, large, withheld or damaged.
	NoPatch string `json:"noPatch,omitempty"`
	Patch   string `json:"patch,omitempty"`
}

// Side is a path's state before or after.
type Side struct {
	Type string `json:"type"`
	Mode string `json:"mode,omitempty"`
	Size int64  `json:"size"`
}

func sideOf(path string, n node) *Side {
	switch {
	case n.kind == absent:
		return nil
	case isGitDir(path):
		return &Side{Type: repository.String()}
	case n.kind == symlink:
		return &Side{Type: n.kind.String(), Size: n.size}
	}
	return &Side{Type: n.kind.String(), Mode: fmt.Sprintf("%04o", n.mode), Size: n.size}
}

func (d difference) status() string {
	switch {
	case d.before.kind == absent:
		return "added"
	case d.after.kind == absent:
		return "deleted"
	}
	return "modified"
}

func (r *record) summary() Summary {
	return Summary{ID: r.id, State: r.state, Command: r.Command, Undoes: r.Undoes, Started: r.Started, Ended: r.Ended, ExitCode: r.ExitCode}
}

// List returns the checkpoints that are kept.
func (w *Workspace) List() (List, error) {
	all, err := w.history()
	list := List{Version: reportVersion, Workspace: w.root, Checkpoints: []Summary{}}
	for _, r := range slices.Backward(all) {
		summary := r.summary()
		if r.After.isDir() {
			diffs, err := w.store.differences(r.Before, r.After)
			if err != nil {
				summary.State = Damaged
			}
			summary.Changed = len(worthShowing(diffs))
		}
		list.Checkpoints = append(list.Checkpoints, summary)
	}
	return list, err
}

func worthShowing(diffs []difference) []difference {
	return slices.DeleteFunc(slices.Clone(diffs), func(d difference) bool { return d.nonEmpty })
}

// Changes reports on a checkpoint, with or without each file's patch.
func (w *Workspace) Changes(id int, withPatches bool) (*Report, error) {
	r, all, err := w.find(id)
	if err != nil {
		return nil, err
	}
	var report *Report
	err = w.writeStore(func() error {
		report, err = w.report(r, all, withPatches)
		return err
	})
	return report, err
}

func (w *Workspace) report(r *record, all history, withPatches bool) (*Report, error) {
	found, err := w.check(r)
	if err != nil {
		return nil, err
	}
	sc, err := w.store.getScope(r.Scope)
	if err != nil {
		return nil, err
	}
	end, err := w.endOf(r, all, func() (snapshot, error) { return w.rescan(sc, r) })
	if err != nil {
		return nil, err
	}
	diffs, err := w.store.differences(r.Before, end.root)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Version: reportVersion, Workspace: w.root, Summary: r.summary(), Changes: []Change{}, Ignored: []IgnoredChange{},
		HeadBefore: r.HeadBefore, HeadAfter: end.head,
		Notes: end.notes, lost: slices.Sorted(maps.Values(found.lost)),
	}
	isSecret := w.secretPaths(sc)
	diffs = worthShowing(diffs)
	report.Changed, report.Review = len(diffs), review(diffs, sc.fence(w.root), r.HeadBefore, end.head)
	for _, path := range report.lost {
		report.Review = append(report.Review, Finding{"damaged", path, "the store's copy is damaged"})
	}
	if found.noInventory {
		report.lost = append(report.lost, "the list of ignored files")
		report.Review = append(report.Review, Finding{Kind: "damaged", Text: "the store's list of ignored files is damaged"})
	} else if err := w.reportUncovered(report, r, all, sc, end); err != nil {
		return nil, err
	}
	if len(found.repaired) > 0 {
		w.say("the checkpoint store's copy of " + someOf(found.repaired) + " was damaged, and has been taken again from the workspace; " + afterDamage)
	}
	report.Notes = append(report.Notes, "Files that were ignored or unreadable when the command started are not covered.")
	for _, d := range diffs {
		change, err := w.describe(d, isSecret, found)
		if err != nil {
			return nil, err
		}
		if !withPatches {
			change.Patch = ""
		}
		report.Insertions += change.Insertions
		report.Deletions += change.Deletions
		report.Changes = append(report.Changes, change)
	}
	return report, nil
}

// ending is the workspace after a command, as well as it is known.
type ending struct {
	snapshot
	// inventory is zero if the snapshot was taken just now.
	inventory hash
	head      Head
	notes     []string
}

func (w *Workspace) endOf(r *record, all history, now func() (snapshot, error)) (ending, error) {
	end := ending{snapshot: snapshot{root: r.After}, inventory: r.InventoryAfter, head: r.HeadAfter}
	for _, id := range all.overlapping(r) {
		end.notes = append(end.notes, fmt.Sprintf("Checkpoint %d ran at the same time; some of these changes may be its.", id))
	}
	switch next := all.next(r); {
	case r.state == Complete:
		return end, nil
	case r.state == UnfinishedUndo:
		end.notes = append(end.notes, fmt.Sprintf("This undo has not finished; sbx undo %d finishes it.", r.id))
		return end, nil
	case r.state == Running:
		end.notes = append(end.notes, "The command is still running.")
	case next != nil:
		end.root, end.inventory, end.head = next.Before, next.InventoryBefore, next.HeadBefore
		end.notes = append(end.notes, fmt.Sprintf("sbx did not see the command end, so this includes every change until checkpoint %d began.", next.id))
		return end, nil
	default:
		end.notes = append(end.notes, "sbx did not see the command end, so this includes every change made since it started.")
	}
	current, err := now()
	end.snapshot, end.head = current, readHead(w.git())
	return end, err
}

// describe withholds the content of a file that the policy has come to hide
// since the checkpoint was taken.
func (w *Workspace) describe(d difference, isSecret func(path string) bool, found damage) (Change, error) {
	change := Change{Path: d.path, Status: d.status(), Before: sideOf(d.path, d.before), After: sideOf(d.path, d.after)}
	var contents [2][]byte
	for i, n := range []node{d.before, d.after} {
		switch {
		case !n.hasContent() || d.before.hash == d.after.hash && d.before.kind == d.after.kind:
		case isSecret(d.path):
			change.NoPatch = "withheld"
		case found.lost[n.hash] != "":
			change.NoPatch = "damaged"
		case n.size > maxPatchedFile:
			change.NoPatch = "large"
		default:
			var err error
			if contents[i], err = w.store.get(n.hash); err != nil {
				return change, err
			}
			if bytes.IndexByte(contents[i], 0) >= 0 {
				change.NoPatch = "binary"
			}
		}
	}
	if d.before.kind == unsaved || d.after.kind == unsaved {
		change.NoPatch = "large"
	}
	change.addPatch(d, contents[0], contents[1])
	return change, nil
}
