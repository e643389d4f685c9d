package approval

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// asking returns a request that a rule asks about. Since it comes from an
// agent, the terminal of whoever runs the tests is left alone.
func asking(t *testing.T) Request {
	t.Setenv("SBX_SESSION", "")
	return Request{
		Line: "git push", Caller: Caller{Agent: "claude", Session: "s"},
		Profile: &profile.Profile{
			Workspace: "/w", Dirs: profile.Dirs{State: t.TempDir()}, Elevation: profile.Elevation{Network: true, Unsandboxed: true},
			Commands: profile.Commands{Rules: []profile.CommandRule{{Pattern: "git push", Action: profile.Ask}, {Pattern: "sudo", Action: profile.Block}}},
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func others(r Request) []Request {
	line, workspace, elsewhere := r, r, *r.Profile
	line.Line += " --force"
	elsewhere.Workspace = "/other"
	workspace.Profile = &elsewhere
	return []Request{line, workspace}
}

func TestTicketServesOneRunOfOneLine(t *testing.T) {
	r := asking(t)
	r.Caller.Ticket = "../made-up"
	wantError(t, Check(r), "needs approval")

	var err error
	r.Caller.Ticket, err = r.IssueTicket()
	must(t, err)
	for _, other := range others(r) {
		wantError(t, Check(other), "needs approval")
	}
	var runs sync.WaitGroup
	var approved atomic.Int32
	for range 8 {
		runs.Go(func() {
			if Check(r) == nil {
				approved.Add(1)
			}
		})
	}
	runs.Wait()
	if approved.Load() != 1 {
		t.Errorf("the ticket served %d runs", approved.Load())
	}
}

func TestTicketExpiresAndLiftsNoBlock(t *testing.T) {
	r := asking(t)
	r.Caller.Ticket = "old"
	must(t, safefile.WriteRecord(ticketPath(r.Profile.Dirs, "old", r.subject()), ticket{Expires: time.Now().Add(-time.Second)}))
	wantError(t, Check(r), "needs approval")

	r.Line = "sudo ls"
	r.Caller.Ticket, _ = r.IssueTicket()
	wantError(t, Check(r), "blocked")
	wantError(t, r.Add(), "blocked")
}

func TestSessionApprovalIsExactAndRevocable(t *testing.T) {
	r := asking(t)
	r.Line = "TOKEN=hunter2 git push"
	must(t, r.Add())
	must(t, Check(r))
	must(t, Check(r))
	stranger := r
	stranger.Caller.Session = "other"
	for _, other := range append(others(r), stranger) {
		wantError(t, Check(other), "needs approval")
	}
	grants, err := Grants(r.Profile.Dirs)
	if err != nil || len(grants) != 1 || strings.Contains(grants[0].Command, "hunter2") {
		t.Fatalf("got %v, %v", grants, err)
	}
	must(t, Revoke(r.Profile.Dirs, grants[0]))
	wantError(t, Check(r), "needs approval")

	must(t, os.WriteFile(r.grantPath(), []byte(`{"version":2}`), 0o600))
	wantError(t, Check(r), "upgrade sbx")
}

func TestElevationTicket(t *testing.T) {
	r := asking(t)
	e := Elevation{Profile: r.Profile, Caller: r.Caller, Network: true, Reason: "why", Args: []string{"make"}}
	var err error
	e.Caller.Ticket, err = e.IssueTicket()
	must(t, err)
	wider, another, inside := e, e, e
	wider.Network, another.Args, inside.Sandboxed = false, []string{"make", "install"}, true
	wantError(t, wider.Approve(), "a person's yes")
	wantError(t, another.Approve(), "a person's yes")
	wantError(t, inside.Approve(), "inside a sandbox")
	must(t, e.Approve())
	wantError(t, e.Approve(), "a person's yes")

	e.Caller.Ticket, err = e.IssueTicket()
	must(t, err)
	log := filepath.Join(r.Profile.Dirs.State, "audit.jsonl")
	must(t, os.Remove(log))
	must(t, os.Mkdir(log, 0o700))
	wantError(t, e.Approve(), "cannot be logged")
}
