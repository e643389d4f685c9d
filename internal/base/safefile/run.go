package safefile

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
)

const (
	// maxOwn bounds the links that one directory's record vouches for.
	maxOwn = 1000
	// forgetAfter is how long the record of a directory that is gone is kept.
	forgetAfter = 90 * 24 * time.Hour
	// maxIdle bounds the spans between runs that a record holds.
	maxIdle = 100
	// heartbeat is how often a run shows that it is alive, in case it is killed.
	heartbeat = time.Second
)

// ProjectMarkers are the names that make their directory a project.
var ProjectMarkers = []string{".git", ".sbx.yaml"}

// runRecord is the record of a run under way. The run holds a lock on it.
type runRecord struct {
	// Trees are the names of the records of its writable directories.
	Trees []string        `json:"trees"`
	Note  json.RawMessage `json:"note,omitempty"`
}

// Run is one run's entry in the history.
type Run struct {
	// Started is by the clock that files get their times from, which lags the
	// system's by a few milliseconds.
	Started time.Time
	// Note is what the caller gave to BeginRun.
	Note json.RawMessage
	// Ended is set for a run that was killed. Its sbx showed no sign of life after
	// that, but may have been suspended, so it is no ground for trust.
	Ended time.Time

	stop    func() // ends the heartbeat
	history *history
	trees   []string
	record  *os.File
}

// BeginRun records that a command is about to be able to write the directories.
// The links in them that r has followed, and those at their top, are remembered
// as the user's own if they are that now. note is handed to a later sbx if this
// one is killed.
//
// An error means that a later sbx may not know of this run. The Run is usable
// even so, and must be ended.
func (r *Resolver) BeginRun(dirs []string, note json.RawMessage) (*Run, error) {
	// Another run may have begun or ended since r looked.
	now := NewResolver(r.history.state)
	run := &Run{Started: time.Now(), Note: note, history: now.history}
	for _, dir := range dirs {
		run.trees = append(run.trees, recordNames(dir, now.Lstat(dir))...)
	}
	unlock, err := now.history.lock()
	if err != nil {
		return run, err
	}
	defer unlock()
	now.history.loadRunning() // before this run is among them
	followed := slices.DeleteFunc(slices.Collect(maps.Keys(r.seen)), func(path string) bool { return r.seen[path].Target == "" })
	own := make([]map[string]string, len(dirs))
	for i, dir := range dirs {
		own[i] = now.ownIn(dir, followed)
	}
	err = run.announce()
	for i, dir := range dirs {
		err = errors.Join(err, now.remember(dir, run.Started, own[i]))
	}
	alive, stop := context.WithCancel(context.Background())
	run.stop = stop
	go func() {
		for beats := time.Tick(heartbeat); ; run.touchTrees() {
			select {
			case <-beats:
			case <-alive.Done():
				return
			}
		}
	}()
	return run, err
}

// lock keeps one run from starting its command while another decides what is
// the user's own.
func (h *history) lock() (unlock func(), err error) {
	if err := os.MkdirAll(h.state+runningDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(h.state+runningDir+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Where locks are not supported, the history is still worth keeping.
	_, _ = retry(func() (bool, error) { return true, unix.Flock(int(file.Fd()), unix.LOCK_EX) })
	return func() { _ = file.Close() }, nil
}

// ownIn returns the links and markers in dir that no run can have made.
func (r *Resolver) ownIn(dir string, followed []string) map[string]string {
	candidates := slices.DeleteFunc(slices.Clone(followed), func(path string) bool { return !paths.Within(paths.Parent(path), dir) })
	entries, _ := os.ReadDir(dir) // what is not listed is judged by its times
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink || slices.Contains(ProjectMarkers, entry.Name()) {
			candidates = append(candidates, paths.Join(dir, entry.Name()))
		}
	}
	own := map[string]string{}
	for _, path := range candidates {
		if entry := r.Lstat(path); entry.Exists && len(own) < maxOwn && !r.Planted(path) {
			own[below(dir, path)] = entry.Target
		}
	}
	return own
}

// announce writes and locks the run's own record.
func (run *Run) announce() (err error) {
	content, err := encodeRecord(runRecord{run.trees, run.Note})
	if err != nil {
		return err
	}
	if run.record, err = os.OpenFile(run.history.state+runningDir+"/"+rand.Text(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	_ = unix.Flock(int(run.record.Fd()), unix.LOCK_EX) // without locks, no run counts as killed
	_, err = run.record.Write(content)
	if info, errStat := run.record.Stat(); errStat == nil {
		run.Started = info.ModTime()
	}
	return err
}

// remember brings a directory's records up to date.
func (r *Resolver) remember(dir string, since time.Time, own map[string]string) error {
	for _, name := range recordNames(dir, r.Lstat(dir)) {
		record := tree{Path: dir, Since: since, Own: own}
		switch old := r.history.tree(name); {
		case old == nil && name < "04": // about one new directory in thirty
			r.history.prune()
		case old == nil:
		case old.newer:
			continue
		case old.unknown:
			record.Since = time.Time{}
		default:
			record.Since, record.Own = old.Since, maps.Clone(own)
			for path, target := range old.Own {
				if _, renewed := own[path]; !renewed && len(record.Own) < maxOwn {
					record.Own[path] = target
				}
			}
			if record.Idle = old.Idle; !r.history.running[name] {
				record.Idle = withSpan(old.Idle, old.until, since)
			}
			if old.Path == dir && maps.Equal(record.Own, old.Own) && slices.Equal(record.Idle, old.Idle) {
				continue
			}
		}
		if err := WriteRecord(r.history.recordPath(name), record); err != nil {
			return err
		}
	}
	return nil
}

// withSpan adds a span, if it is long enough for a person to have done anything.
func withSpan(spans [][2]int64, from, to time.Time) [][2]int64 {
	if to.Sub(from) < 50*time.Millisecond {
		return spans
	}
	spans = append(slices.Clone(spans), [2]int64{from.UnixMilli() + 1, to.UnixMilli()})
	slices.SortStableFunc(spans, func(a, b [2]int64) int { return cmp.Compare(b[1]-b[0], a[1]-a[0]) })
	return spans[:min(len(spans), maxIdle)]
}

// prune forgets the directories that have long been gone.
func (h *history) prune() {
	for _, name := range Names(h.state + writableDir) {
		if info, err := os.Lstat(h.recordPath(name)); err == nil && time.Since(info.ModTime()) > forgetAfter {
			if record, err := ReadRecord[tree](h.recordPath(name)); err == nil && Absent(lstat(record.Path).Err) {
				_ = os.Remove(h.recordPath(name)) // the next pruning tries again
			}
		}
	}
}

// End records that none of the run's processes is left.
func (run *Run) End() {
	if run.stop != nil {
		run.stop()
	}
	run.touchTrees()
	if run.record != nil {
		_ = os.Remove(run.record.Name()) // or a later sbx takes the run for killed
		_ = run.record.Close()
	}
}

func (run *Run) touchTrees() {
	for _, name := range run.trees {
		// With no time given, the kernel takes the clock that it gives files.
		// That needs no space, so it also works on a full disk.
		_ = unix.Utimes(run.history.recordPath(name), nil)
	}
}

func (run *Run) lastAlive() time.Time {
	last := run.Started
	for _, name := range run.trees {
		if info, err := os.Stat(run.history.recordPath(name)); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return slices.MinFunc([]time.Time{last.Add(3 * heartbeat), time.Now()}, time.Time.Compare)
}

// KilledRuns returns the runs whose sbx died before it could end them. No other
// process gets the same ones. The caller ends each.
func KilledRuns(state string) []*Run {
	h := newHistory(state)
	if len(Names(state+runningDir)) == 0 {
		return nil
	}
	// A new record is unlocked for a moment, while its run holds this lock.
	unlock, err := h.lock()
	if err != nil {
		return nil
	}
	defer unlock()
	var killed []*Run
	for _, name := range Names(state + runningDir) {
		file, err := os.OpenFile(state+runningDir+"/"+name, os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			record, err := ReadRecord[runRecord](file.Name())
			if info, errStat := file.Stat(); errStat == nil && (err == nil || errors.Is(err, ErrDamaged)) {
				run := &Run{Started: info.ModTime(), Note: record.Note, history: h, trees: record.Trees, record: file}
				run.Ended, killed = run.lastAlive(), append(killed, run)
				continue
			}
		}
		_ = file.Close()
	}
	return killed
}

// StartHistory begins the history, if there is none, with the directories that
// an sbx from before it made writable, each with the time at which it first did.
func StartHistory(state string, earlier func() map[string]time.Time) error {
	if Exists(state + writableDir) {
		return nil
	}
	r := NewResolver(state)
	unlock, err := r.history.lock()
	if err != nil {
		return err
	}
	defer unlock()
	for dir, since := range earlier() {
		markers := map[string]string{}
		for _, name := range ProjectMarkers {
			if entry := r.Lstat(paths.Join(dir, name)); entry.Exists {
				markers[name] = entry.Target
			}
		}
		if r.Lstat(dir).Exists {
			err = errors.Join(err, r.remember(dir, since, markers))
		}
	}
	return errors.Join(err, os.MkdirAll(state+writableDir, 0o700))
}
