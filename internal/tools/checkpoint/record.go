package checkpoint

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// State is how far a checkpoint got.
type State string

// The states.
const (
	Complete State = "complete"
	// Running: the command has not ended yet.
	Running State = "running"
	// Interrupted: sbx did not live to record the command's end.
	Interrupted State = "interrupted"
	// UnfinishedUndo: an undo has begun to write and has not finished.
	UnfinishedUndo State = "unfinished"
	// Damaged: the record cannot be read.
	Damaged State = "damaged"
)

// record is one checkpoint as it is stored. That of an undo is written before
// the workspace is touched, with the state it aims for as After.
type record struct {
	Workspace  string    `json:"workspace"`
	Command    []string  `json:"command"`
	Undoes     int       `json:"undoes,omitempty"`
	Started    time.Time `json:"started"`
	Ended      time.Time `json:"ended,omitzero"`
	ExitCode   *int      `json:"exitCode,omitempty"`
	Scope      hash      `json:"scope"`
	Before     node      `json:"before"`
	After      node      `json:"after,omitzero"`
	HeadBefore Head      `json:"headBefore,omitzero"`
	HeadAfter  Head      `json:"headAfter,omitzero"`
	// The inventories are new in format 2.
	InventoryBefore hash `json:"inventoryBefore,omitzero"`
	InventoryAfter  hash `json:"inventoryAfter,omitzero"`

	id    int
	path  string
	state State
}

func recordPath(dir string, id int) string { return filepath.Join(dir, strconv.Itoa(id)+".json") }

// recordIDs lists a workspace's checkpoints, oldest first.
func recordIDs(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []int
	for _, e := range entries {
		if id, err := strconv.Atoi(strings.TrimSuffix(e.Name(), ".json")); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func readRecords(dir string) ([]*record, error) {
	ids, err := recordIDs(dir)
	if err != nil {
		return nil, err
	}
	records := make([]*record, 0, len(ids))
	for _, id := range ids {
		if r, err := readRecord(dir, id); err == nil {
			records = append(records, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return records, nil
}

func readRecord(dir string, id int) (*record, error) {
	r := &record{id: id, path: recordPath(dir, id)}
	f, err := os.Open(r.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch {
	case json.NewDecoder(f).Decode(r) != nil || !r.Before.isDir():
		return &record{id: id, path: r.path, state: Damaged}, nil
	case !r.Ended.IsZero():
		r.state = Complete
	case r.Undoes != 0:
		r.state = UnfinishedUndo
	case flock(f, unix.LOCK_SH|unix.LOCK_NB) != nil:
		r.state = Running
	case replaced(f):
		return readRecord(dir, id) // the run finished just now
	default:
		r.state = Interrupted
	}
	return r, nil
}

func replaced(f *os.File) bool {
	opened, err := f.Stat()
	current, currentErr := os.Stat(f.Name())
	return err == nil && currentErr == nil && !os.SameFile(opened, current)
}

// create stores r under the next free ID. The returned file is locked from
// before r can be seen: the lock tells a live run from one that was killed.
func (w *Workspace) create(r *record) (alive *os.File, err error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	ids, err := recordIDs(w.dir)
	if err = errors.Join(err, os.MkdirAll(w.dir, 0o700)); err != nil {
		return nil, err
	}
	temp, err := w.store.writeTemp(writing(data))
	if err != nil {
		return nil, err
	}
	defer os.Remove(temp)
	if alive, err = lockFile(temp, unix.LOCK_EX); err != nil {
		return nil, err
	}
	for r.id = slices.Max(append(ids, 0)) + 1; ; r.id++ {
		r.path = recordPath(w.dir, r.id)
		if err := os.Link(temp, r.path); err == nil {
			return alive, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, errors.Join(err, alive.Close())
		}
	}
}

// complete stores r with its end.
func (w *Workspace) complete(r *record) error {
	r.Ended = time.Now()
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return w.store.writeFile(r.path, data)
}
