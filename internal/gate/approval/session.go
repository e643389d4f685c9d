package approval

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// grantLife ends the approvals of a session that nobody revoked.
const grantLife = 7 * 24 * time.Hour

// Grant approves one exact command, in one workspace, for one session.
type Grant struct {
	// ID is the start of the file's name, which is a digest of all three.
	ID        string `json:"id"`
	Session   string `json:"session"`
	Workspace string `json:"workspace"`
	// Command is redacted, and serves only to be shown.
	Command string    `json:"command"`
	Expires time.Time `json:"expires"`

	path string
}

func grantsDir(dirs profile.Dirs) string { return filepath.Join(dirs.State, "approvals") }

func (r Request) grantPath() string {
	return filepath.Join(grantsDir(r.Profile.Dirs), safefile.RecordName(r.Caller.SessionID(), r.Profile.Workspace, r.line()))
}

// Add approves the command for the caller's session, ahead of any question.
func (r Request) Add() error {
	verdict := r.byRules()
	switch {
	case r.Caller.SessionID() == "":
		return errors.New("there is no session to approve it for; give --session, or set SBX_SESSION")
	case verdict.Action == profile.Block:
		return fmt.Errorf("the command is blocked, which no approval lifts: %s", verdict.Reason)
	}
	if err := r.grant(); err != nil {
		return fmt.Errorf("cannot store the approval: %w", err)
	}
	r.Log(audit.Approved, "sbx approvals add", verdict)
	return nil
}

func (r Request) grant() error {
	safefile.PruneRecords(grantsDir(r.Profile.Dirs), grantLife)
	path := r.grantPath()
	return safefile.WriteRecord(path, Grant{
		ID: filepath.Base(path)[:8], Session: r.Caller.SessionID(), Workspace: r.Profile.Workspace,
		Command: audit.Redact(r.line()), Expires: time.Now().Add(grantLife).UTC().Truncate(time.Second),
	})
}

func (r Request) granted() (bool, error) {
	if r.Caller.SessionID() == "" {
		return false, nil
	}
	grant, err := safefile.ReadRecord[Grant](r.grantPath())
	if _, unreachable := errors.AsType[*fs.PathError](err); unreachable {
		return false, nil
	}
	return err == nil && time.Now().Before(grant.Expires), err
}

// Grants returns the approvals in force, oldest first.
func Grants(dirs profile.Dirs) ([]Grant, error) {
	entries, err := os.ReadDir(grantsDir(dirs))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var grants []Grant
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(grantsDir(dirs), entry.Name())
		grant, err := safefile.ReadRecord[Grant](path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if grant.path = path; time.Now().Before(grant.Expires) {
			grants = append(grants, grant)
		}
	}
	slices.SortStableFunc(grants, func(a, b Grant) int { return a.Expires.Compare(b.Expires) })
	return grants, nil
}

// Revoke withdraws a grant that Grants returned.
func Revoke(dirs profile.Dirs, grant Grant) error {
	if err := os.Remove(grant.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = audit.Append(dirs, audit.Record{
		Event: audit.Approval, Decision: audit.Revoked, Command: grant.Command, Workspace: grant.Workspace, Session: grant.Session,
	})
	return nil
}
