package safefile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// The history answers one question: could a sandboxed command have put this file
// here? It is kept in two directories of sbx's state:
//
//	writable/  a record for each directory that a run could write. The file's
//	           modification time is when the last such run ended.
//	running/   a record for each run that has not ended, or was killed.
//
// A file is the user's own if its ctime shows that it arrived before the first
// of those runs or after the last.
const (
	writableDir = "/writable"
	runningDir  = "/running"
)

// tree is the record of a directory that has been writable.
type tree struct {
	Path string `json:"path"`
	// Since is when the first run began.
	Since time.Time `json:"since"`
	// Own holds the links and project markers that were known to be the user's
	// when a run began, by their path below the directory. The value is a link's
	// content. They stay the user's for as long as they stay the same.
	Own map[string]string `json:"own,omitempty"`
	// Idle holds the longest of the spans between runs, in Unix milliseconds.
	Idle [][2]int64 `json:"idle,omitempty"`

	until time.Time
	// unknown marks a record that cannot be read. Nothing in its directory is
	// then the user's own. newer marks one that a later sbx wrote.
	unknown, newer bool
}

// history caches what it has read.
type history struct {
	state   string
	trees   map[string]*tree // by record name; nil if there is none
	running map[string]bool  // the record names of the runs under way; nil until needed
	asOf    time.Time        // when running was read
}

func newHistory(state string) *history { return &history{state: state, trees: map[string]*tree{}} }

// recordNames gives a directory two records: one stays with its path if it is
// deleted and made again, and one follows it if it is renamed.
func recordNames(dir string, entry Entry) []string {
	return []string{RecordName("path", dir), RecordName("inode", entry.identity())}
}

func (h *history) recordPath(name string) string { return h.state + writableDir + "/" + name }

func (h *history) tree(name string) *tree {
	if found, ok := h.trees[name]; ok || h.state == "" {
		return found
	}
	var found *tree
	// Inside a sandbox the state is closed, and the outer run is the boundary.
	if record, err := ReadRecord[tree](h.recordPath(name)); !Absent(err) && !errors.Is(err, fs.ErrPermission) {
		// A run that ends touches its records and then removes its own, so
		// reading them in the other order misses no run.
		h.loadRunning()
		found = &record
		found.unknown, found.newer = err != nil, err != nil && !errors.Is(err, ErrDamaged)
		if info, err := os.Stat(h.recordPath(name)); err == nil {
			found.until = info.ModTime()
		}
	}
	h.trees[name] = found
	return found
}

func (h *history) loadRunning() {
	if h.running != nil {
		return
	}
	h.running, h.asOf = map[string]bool{}, time.Now()
	for _, name := range Names(h.state + runningDir) {
		// A record is complete before its command starts.
		run, _ := ReadRecord[runRecord](h.state + runningDir + "/" + name)
		for _, tree := range run.Trees {
			h.running[tree] = true
		}
	}
}

// Planted reports whether a sandboxed command could have made, changed or moved
// the file at a resolved path.
func (r *Resolver) Planted(resolved string) bool {
	_, planted := r.PlantedSince(resolved)
	return planted
}

// PlantedSince is [Resolver.Planted], and also says when the first run that
// could have done so began.
func (r *Resolver) PlantedSince(resolved string) (since time.Time, planted bool) {
	if !r.Lstat(resolved).Exists {
		return since, false
	}
	for dir := paths.Parent(resolved); dir != ""; dir = paths.Parent(dir) {
		for _, name := range recordNames(dir, r.Lstat(dir)) {
			if t := r.history.tree(name); t != nil && !r.isOwn(resolved, dir, t, r.history.running[name]) {
				if !planted || t.Since.Before(since) {
					since, planted = t.Since, true
				}
			}
		}
	}
	return since, planted
}

// ChangedDuringARun reports whether a run that could write the file at a resolved
// path was under way when it last changed. Unlike [Resolver.Planted] it asks who
// made the content, not how the file got there, and so is no ground for trust.
func (r *Resolver) ChangedDuringARun(resolved string) bool {
	entry := r.Lstat(resolved)
	within := func(span [2]int64) bool {
		return entry.ChangedSince(time.UnixMilli(span[0])) && !entry.ChangedSince(time.UnixMilli(span[1])) && entry.Changed.Nanosecond() != 0
	}
	for dir := paths.Parent(resolved); dir != ""; dir = paths.Parent(dir) {
		for _, name := range recordNames(dir, r.Lstat(dir)) {
			t := r.history.tree(name)
			if t != nil && entry.ChangedSince(t.Since) && !slices.ContainsFunc(t.Idle, within) && (r.history.running[name] || !entry.Changed.After(t.until)) {
				return true
			}
		}
	}
	return false
}

// FirstWritable returns when a run could first write exactly this directory.
func (r *Resolver) FirstWritable(dir string) (since time.Time, ever bool) {
	if t := r.history.tree(recordNames(dir, Entry{})[0]); t != nil {
		return t.Since, true
	}
	return since, false
}

// isOwn reports whether none of the runs that could write dir can have put path there.
func (r *Resolver) isOwn(path, dir string, t *tree, running bool) bool {
	entry := r.Lstat(path)
	if t.unknown {
		return false
	}
	if target, ok := t.Own[below(dir, path)]; ok && target == entry.Target {
		return true
	}
	// Renaming a directory moves a file without changing the file's own time.
	var way []string
	for at := path; at != dir; at = paths.Parent(at) {
		way = append(way, at)
	}
	if !slices.ContainsFunc(way, func(at string) bool { return r.Lstat(at).ChangedSince(t.Since) }) {
		return true
	}
	// In a checkout, a later time proves nothing: the user's own git may have
	// made the file from what a run staged or committed.
	inCheckout := slices.ContainsFunc(way, func(at string) bool { return r.Lstat(paths.Join(paths.Parent(at), ".git")).Exists })
	return !running && !inCheckout && entry.Changed.After(t.until) && entry.Changed.Before(r.history.asOf)
}

func below(dir, path string) string { return strings.TrimPrefix(path[len(dir):], "/") }
