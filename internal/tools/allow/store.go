package allow

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// lockPatience bounds the wait for another sbx, which may be stopped.
const lockPatience = 30 * time.Second

// Change adds grants to a file, or removes them.
type Change struct {
	Grants []Grant
	Remove bool
	// Project means the workspace's .sbx.yaml, and not the user's own layer.
	Project bool
}

// Outcome is what a Change did.
type Outcome struct {
	// Changed are the grants that were not there yet or, for a removal, that were.
	Changed []Grant
	// Untrusted says that .sbx.yaml was not trusted, and so still is not.
	Untrusted bool
}

// file is a policy file that has been read for a change.
type file interface {
	settings() []profile.Setting
	// prepare works out the new content, and commit stores it, whole or not at all.
	prepare(change Change) error
	commit() error
}

// Apply makes a change and logs it. Call [RequirePerson] and [Place.Check] before
// one that adds.
func (at Place) Apply(change Change) (outcome Outcome, err error) {
	unlock, err := at.lock()
	if err != nil {
		return outcome, err
	}
	defer unlock()
	var target file
	where := profile.AllowedOrigin
	if change.Project {
		project, err := at.openProject()
		if err != nil {
			return outcome, err
		}
		target, where, outcome.Untrusted = project, profile.FileName, !project.trusted
	} else if target, err = at.openOwn(); err != nil {
		return outcome, err
	}
	for _, grant := range change.Grants {
		isIt := func(other Grant) bool { return at.same(grant, other) && (change.Remove || grant == other) }
		if slices.ContainsFunc(grantsIn(target.settings()), isIt) == change.Remove && !slices.ContainsFunc(outcome.Changed, isIt) {
			outcome.Changed = append(outcome.Changed, grant)
		}
	}
	if change.Grants = outcome.Changed; len(change.Grants) == 0 {
		return outcome, nil
	}
	if err := target.prepare(change); err != nil {
		return Outcome{}, err
	}
	// The log comes first, so that no grant is ever in force without its record.
	if err := at.log(change, where); err != nil && !change.Remove {
		return Outcome{}, fmt.Errorf("%w; a grant that cannot be logged is refused", err)
	}
	return outcome, target.commit()
}

func (at Place) log(change Change, where string) error {
	record := audit.Record{Event: audit.Grant, Workspace: at.Workspace, Decision: audit.Approved, Rule: where}
	if change.Remove {
		record.Decision = audit.Revoked
	}
	var records []audit.Record
	for _, grant := range change.Grants {
		record.Kind, record.Target = grant.Kind(), grant.Value
		records = append(records, record)
	}
	return audit.Append(at.Dirs, records...)
}

// lock keeps other changes for this user waiting. It is on a directory that no
// sandbox can open, and ends with the process.
func (at Place) lock() (unlock func(), err error) {
	path := filepath.Dir(at.Dirs.AllowedFile(at.Workspace))
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot store grants: %w; sbx needs a writable state directory", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockPatience); ; time.Sleep(10 * time.Millisecond) {
		err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { _ = dir.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("cannot lock %s: %w; if another sbx allow is stopped, end it", path, err), dir.Close())
		}
	}
}

func grantsIn(settings []profile.Setting) (grants []Grant) {
	for _, s := range settings {
		if _, known := (Grant{Key: s.Key}).kind(); known {
			grants = append(grants, Grant{s.Key, s.Value})
		}
	}
	return grants
}

// List returns the grants of the user's own layer, or of the project's file.
func (at Place) List(project bool) ([]Grant, error) {
	var source file
	var err error
	if project {
		source, err = at.openProject()
	} else {
		source, err = at.openOwn()
	}
	if err != nil {
		return nil, err
	}
	return grantsIn(source.settings()), nil
}

// ownFile is the user's layer for the workspace. sbx alone writes it.
type ownFile struct {
	at       Place
	document *profile.Document
}

func (at Place) openOwn() (*ownFile, error) {
	path := at.Dirs.AllowedFile(at.Workspace)
	content, err := safefile.Read(path, profile.MaxFileSize)
	if err != nil && !safefile.Absent(err) {
		return nil, err
	}
	document, err := profile.Parse(path, content)
	return &ownFile{at, document}, err
}

func (f *ownFile) settings() []profile.Setting { return f.document.Settings }

func (f *ownFile) prepare(change Change) error {
	f.document.Comment = "Granted with \"sbx allow\" for " + f.at.Workspace
	f.document.Settings = f.at.after(f.document.Settings, change)
	return nil
}

func (f *ownFile) commit() error {
	content, err := f.document.YAML()
	if err != nil {
		return err
	}
	path := f.at.Dirs.AllowedFile(f.at.Workspace)
	if _, err := profile.Parse(path, content); err != nil { // past a limit, it would stop every run
		return err
	}
	return safefile.Write(path, safefile.NewFile{Content: content, Mode: 0o600, Sync: true})
}

// after returns settings as a change leaves them.
func (at Place) after(settings []profile.Setting, change Change) []profile.Setting {
	settings = slices.Clone(settings)
	for _, grant := range change.Grants {
		if change.Remove {
			settings = slices.DeleteFunc(settings, func(s profile.Setting) bool { return at.same(grant, Grant{s.Key, s.Value}) })
		} else {
			settings = append(settings, profile.Setting{Key: grant.Key, Value: grant.Value})
		}
	}
	return settings
}
