package stored

import (
	"fmt"
	"os"
	"testing"

	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/tools/allow"
	"github.com/sbx-run/sbx/profile"
)

func TestAllowedGrantsAndPendingDenials(t *testing.T) {
	dirs := profile.Dirs{State: t.TempDir()}
	must(t, os.CopyFS(dirs.State, os.DirFS("testdata/allowed-v1")))
	grants, err := allow.Place{Workspace: workspace, Dirs: dirs}.List(false)
	if got := fmt.Sprint(grants); err != nil || got != "[read ~/notes.txt domain packages.example.com port 5432]" {
		t.Errorf("the grants are %s, %v", got, err)
	}
	if records := audit.Pending(dirs, audit.Filter{Workspace: workspace}); len(records) != 1 || records[0].Fix != "--allow-domain cdn.example.com" {
		t.Errorf("the pending records are %+v", records)
	}
}
