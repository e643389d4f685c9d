package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// history is a workspace's checkpoints, oldest first.
type history []*record

func (w *Workspace) history() (history, error) {
	if _, err := w.store.checkVersion(); err != nil {
		return nil, err
	}
	return readRecords(w.dir)
}

// Latest stands for the newest checkpoint wherever an ID is asked for.
const Latest = 0

// ErrNone reports a workspace without checkpoints.
var ErrNone = errors.New("no checkpoints")

func (w *Workspace) find(id int) (*record, history, error) {
	all, err := w.history()
	if err != nil {
		return nil, nil, err
	}
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%w in %s: run a command with sbx exec --checkpoint", ErrNone, w.root)
	}
	at := len(all) - 1
	if id != Latest {
		at = slices.IndexFunc(all, func(r *record) bool { return r.id == id })
	}
	if at < 0 {
		return nil, nil, fmt.Errorf("no checkpoint %d in %s: sbx changes --list shows those that are kept", id, w.root)
	}
	if all[at].state == Damaged {
		return nil, nil, fmt.Errorf("checkpoint %d is damaged (%s): sbx changes --list shows the others", all[at].id, all[at].path)
	}
	return all[at], all, nil
}

// next returns the first readable checkpoint after r, or nil.
func (h history) next(r *record) *record {
	for _, other := range h {
		if other.id > r.id && other.state != Damaged {
			return other
		}
	}
	return nil
}

// previousRun returns the last readable checkpoint of a command before r, or nil.
func (h history) previousRun(r *record) *record {
	for _, other := range slices.Backward(h) {
		if other.id < r.id && other.state != Damaged && other.Undoes == 0 {
			return other
		}
	}
	return nil
}

// overlapping returns the IDs of the checkpoints that ran at the same time as r.
func (h history) overlapping(r *record) (ids []int) {
	end := func(r *record) time.Time {
		if r.state == Running {
			return time.Now()
		}
		return slices.MaxFunc([]time.Time{r.Started, r.Ended}, time.Time.Compare)
	}
	for _, other := range h {
		if other != r && other.Started.Before(end(r)) && r.Started.Before(end(other)) {
			ids = append(ids, other.id)
		}
	}
	return ids
}
