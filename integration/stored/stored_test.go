package stored

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

const (
	fixtures  = "testdata/v1/"
	workspace = "/home/dev/app"
)

// released returns a profile whose state is a copy of the fixtures.
func released(t *testing.T) *profile.Profile {
	dirs := profile.Dirs{Home: t.TempDir(), State: t.TempDir()}
	must(t, os.CopyFS(dirs.State, os.DirFS(fixtures+"state")))
	asks := profile.Commands{Rules: []profile.CommandRule{{Pattern: "git push", Action: profile.Ask}}}
	return &profile.Profile{Workspace: workspace, Dirs: dirs, Commands: asks}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(fixtures + name)
	must(t, err)
	return content
}

// wantFields wants every field of the JSON object old in the JSON form of value,
// which may have gained others.
func wantFields[T any](t *testing.T, value T, old []byte) {
	t.Helper()
	encoded, err := json.Marshal(value)
	must(t, err)
	var got, want map[string]any
	must(t, json.Unmarshal(encoded, &got))
	must(t, json.Unmarshal(old, &want))
	for name := range want {
		if !reflect.DeepEqual(got[name], want[name]) {
			t.Errorf("%s is %v, and was %v", name, got[name], want[name])
		}
	}
}

func TestTrustRecord(t *testing.T) {
	dirs, policy := released(t).Dirs, read(t, "policy.yaml")
	for content, want := range map[string]bool{string(policy): true, string(policy) + "# edited\n": false} {
		if trusted, err := profile.IsTrusted(dirs, workspace, []byte(content)); trusted != want || err != nil {
			t.Errorf("%q: trusted is %v, %v", content, trusted, err)
		}
	}
}

func TestAuditLog(t *testing.T) {
	dirs := released(t).Dirs
	must(t, audit.Append(dirs, audit.Record{Event: audit.Run, Command: "today"}))
	records, damaged, err := audit.Read(dirs, audit.Filter{})
	lines := bytes.Split(bytes.TrimSpace(read(t, "state/audit.jsonl")), []byte("\n"))
	if err != nil || damaged != 0 || len(records) != len(lines)+1 {
		t.Fatalf("%d records, %d damaged, %v", len(records), damaged, err)
	}
	for i, line := range lines {
		wantFields(t, records[i], line)
	}
}

// The clock of a synctest bubble starts in 2000, before the fixtures expire.
func TestApprovalAndTicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := released(t)
		grants, err := approval.Grants(p.Dirs)
		if err != nil || len(grants) != 1 {
			t.Fatalf("%+v, %v", grants, err)
		}
		wantFields(t, grants[0], []byte(`{"id": "7dc176bc", "session": "build-7", "workspace": "/home/dev/app",
			"command": "git push origin main", "expires": "2027-01-01T14:22:12Z"}`))

		for line, caller := range map[string]approval.Caller{
			"git push origin main": {Agent: "claude", Session: "build-7"},
			"git push origin next": {Agent: "claude", Session: "s1", Ticket: "4RPFTQIVZASUJCUW7DLVXGAI5X"},
		} {
			if approval.Check(approval.Request{Profile: p, Line: "git push --force", Caller: caller}) == nil {
				t.Errorf("%+v may run a line that nobody approved", caller)
			}
			must(t, approval.Check(approval.Request{Profile: p, Line: line, Caller: caller}))
		}
	})
}

func TestAgentSessionKeepsItsWorkspace(t *testing.T) {
	for _, name := range []string{"CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR", agent.PrefixVariable} {
		t.Setenv(name, "")
	}
	p := released(t)
	hook := agent.Hook{Agent: agent.Claude, Self: "/bin/sbx", Dirs: p.Dirs, Load: func(dir, _ string, _ profile.Flags) (*profile.Profile, error) {
		return &profile.Profile{Workspace: dir, Dirs: p.Dirs}, nil
	}}
	answer, err := hook.Answer(strings.NewReader(`{"session_id": "s1", "cwd": "/elsewhere", "tool_name": "Bash", "tool_input": {"command": "make"}}`))
	if err != nil || !strings.Contains(string(answer), "--workspace "+workspace+" ") {
		t.Errorf("got %s, %v", answer, err)
	}
}
