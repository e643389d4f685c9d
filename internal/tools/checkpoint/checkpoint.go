// Package checkpoint records a workspace before and after a command, reports
// the difference, and takes it back.
//
// It runs outside the sandbox on a tree that the command controlled. So it
// reaches files only by descriptor, follows no link, opens nothing that could
// block, and reads git's files itself instead of running git.
//
// A snapshot is a tree of content-addressed objects, as in git, but with full
// modes and empty directories. A checkpoint is two snapshots and the scope that
// both were taken in, and beside each snapshot an inventory of what it leaves out.
// An undo is a checkpoint too, which is how it can be undone.
package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Workspace gives access to one workspace's checkpoints.
type Workspace struct {
	root  string
	rules *access.Rules // the policy in force now
	names names.Policy
	store *store
	dir   string // the workspace's directory in the store
	// storeInside is the store's path in a workspace that contains it.
	storeInside string
	// state and caches are sbx's own directories.
	state, caches string

	git           func() gitfile.Dirs
	say           func(line string)
	progressAfter time.Duration
	// beforeWrite lets tests stop an undo between any two of its writes.
	beforeWrite func()
}

// Open returns the checkpoints of the profile's workspace, and creates nothing.
// p.Files may be nil if no checkpoint is to be begun. say, which may be nil,
// receives lines of progress during a long snapshot.
func Open(p *profile.Profile, say func(line string)) *Workspace {
	if say == nil {
		say = func(string) {}
	}
	w := &Workspace{root: p.Workspace, rules: p.Files, names: p.Names(), state: p.Dirs.State, caches: p.Dirs.Cache, say: say, progressAfter: time.Second, beforeWrite: func() {}}
	if w.rules == nil {
		w.rules = access.NewRules(nil, false)
	}
	w.store = &store{dir: filepath.Join(p.Dirs.State, "checkpoints"), limits: defaultLimits(), flush: flushFileSystem}
	w.dir = w.store.path("workspaces", hash(sha256.Sum256([]byte(w.root))).String()[:32])
	if inside, ok := strings.CutPrefix(w.store.dir, strings.TrimSuffix(w.root, "/")+"/"); ok {
		w.storeInside = inside
	}
	w.git = sync.OnceValue(w.findOwnRepository)
	return w
}

// Run is a checkpoint whose command has yet to end.
type Run struct {
	workspace *Workspace
	record    *record
	scope     *scope
	// cache is that of the first scan. The record keeps its objects from being pruned.
	cache *statCache
	// inventory and inodes are also from before the command.
	inventory *inventory
	inodes    []uint64
	alive     *os.File
}

// Begin records the workspace before a command. If it fails, the command must
// not start. command is stored and shown as given, so redact it first.
// excludesFile is the path of git's core.excludesFile.
func (w *Workspace) Begin(command []string, excludesFile string) (*Run, error) {
	run := &Run{workspace: w, scope: newScope(w.root, w.rules)}
	if len(w.names.Deny)+len(w.names.Mask) > 0 {
		run.scope.Names = &w.names
	}
	run.record = &record{Workspace: w.root, Command: command, Started: time.Now(), HeadBefore: readHead(w.git())}
	// If it cannot be read, or lies behind a planted link, more is covered.
	userExcludes, _ := w.resolver().Read(excludesFile, maxIgnoreFile)
	if err := w.writeStore(func() error { return run.recordStart(userExcludes) }); err != nil {
		return nil, fmt.Errorf("cannot take a checkpoint, so the command was not run: %w", err)
	}
	return run, nil
}

func (r *Run) recordStart(userExcludes []byte) error {
	w := r.workspace
	scan := &scanner{Workspace: w, scope: r.scope, fence: r.scope.fence(w.root), first: true, userExcludes: userExcludes}
	before, err := scan.run()
	if err != nil {
		return err
	}
	r.record.Before, r.cache, r.inodes, r.inventory = before.root, scan.next, scan.inodes, r.surveyBefore(before)
	if r.record.InventoryBefore, err = w.store.putInventory(r.inventory); err != nil {
		return err
	}
	if r.record.Scope, err = w.store.putScope(r.scope); err != nil {
		return err
	}
	if err := w.store.upgrade(); err != nil {
		return err
	}
	r.alive, err = w.create(r.record)
	return err
}

// writeStore runs write with the store in use. If that fails it takes out what
// was left half done, so that a disk is not left full.
func (w *Workspace) writeStore(write func() error) error {
	release, err := w.store.use()
	if err == nil {
		err = write()
		wrote := w.store.added.Load() > 0
		release()
		if err != nil && wrote {
			_ = w.store.prune()
		}
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w\nfree some space for %s, or set XDG_STATE_HOME to a directory on another disk", err, w.store.dir)
	}
	return err
}

// ID is the number by which sbx changes and sbx undo know the checkpoint.
func (r *Run) ID() int { return r.record.id }

// Finish records the workspace after the command and all its processes have
// ended. If it fails, the checkpoint can still be reviewed and undone as an
// interrupted one.
func (r *Run) Finish(exitCode int) error {
	w := r.workspace
	err := w.writeStore(func() error {
		scan := &scanner{Workspace: w, scope: r.scope, fence: r.scope.fence(w.root), cached: r.cache, cacheIsFresh: true}
		after, err := scan.run(r.record.Before)
		if err != nil {
			return err
		}
		left := w.surveyAfter(r.record, r.scope, r.inventory, after)
		if left.MovedIn, err = r.movedIn(after.root); err != nil {
			return err
		}
		if r.record.InventoryAfter, err = w.store.putInventory(left); err != nil {
			return err
		}
		r.record.After, r.record.HeadAfter, r.record.ExitCode = after.root, readHead(w.git()), &exitCode
		return w.complete(r.record)
	})
	if err = errors.Join(err, r.alive.Close()); err != nil {
		return fmt.Errorf("checkpoint %d holds the workspace before the command, but not after it: %w", r.ID(), err)
	}
	if r.ID()%pruneEvery != 0 && !w.store.pruneIsDue() {
		return nil
	}
	if err := w.store.prune(); err != nil {
		return fmt.Errorf("cannot drop old checkpoints: %w", err)
	}
	return nil
}

// Discard forgets a checkpoint whose command never started.
func (r *Run) Discard() {
	_ = os.Remove(r.record.path)
	_ = r.alive.Close()
}

// rescan takes a snapshot that can be compared with those of r.
func (w *Workspace) rescan(sc *scope, r *record) (snapshot, error) {
	scan := &scanner{Workspace: w, scope: sc, fence: sc.fence(w.root)}
	if r.state == UnfinishedUndo {
		scan.skipName = r.tempName()
	}
	return scan.run(r.Before, r.After)
}

// tempName is the name under which an undo prepares each file.
func (r *record) tempName() string {
	return fmt.Sprintf(".sbx-undo-%x", r.Started.UnixNano())
}
