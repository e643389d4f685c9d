package stored

import (
	"bytes"
	"os"
	"testing"

	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/profile"
)

// The fixture is the archive that sbx made of the first release's log and one warning.
func TestAuditArchive(t *testing.T) {
	dirs := profile.Dirs{State: t.TempDir()}
	must(t, os.CopyFS(dirs.State, os.DirFS("testdata/audit-archive-v1")))
	must(t, audit.Append(dirs, audit.Record{Event: audit.Run, Command: "today"}))
	records, damaged, err := audit.Read(dirs, audit.Filter{})
	lines := bytes.Split(bytes.TrimSpace(read(t, "state/audit.jsonl")), []byte("\n"))
	lines = append(lines, []byte(`{"event": "warning", "command": "make", "workspace": "/home/dev/app", "kind": "git",
		"target": "/home/dev/app/.git/hooks/pre-commit", "reason": "the hook was set aside"}`), []byte(`{"command": "today"}`))
	if err != nil || damaged != 0 || len(records) != len(lines) {
		t.Fatalf("%d records, %d damaged, %v", len(records), damaged, err)
	}
	for i, line := range lines {
		wantFields(t, records[i], line)
	}
}
