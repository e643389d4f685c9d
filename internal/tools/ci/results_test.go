package ci

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/grants/cirunner"
)

func holdSummary(t *testing.T, content string) (*results, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "summary")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	held, err := holdResults(cirunner.Runner{Getenv: func(name string) string {
		return map[string]string{"GITHUB_ACTIONS": "true", cirunner.SummaryFile: path}[name]
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(held.close)
	return held, path
}

func TestTheTableNeverCostsTheStepItsSummary(t *testing.T) {
	full := strings.Repeat("x", maxSummary-1)
	held, path := holdSummary(t, full)
	err := held.finish("table")
	if got, _ := os.ReadFile(path); err != nil || string(got) != full {
		t.Errorf("the summary has %d bytes; %v", len(got), err)
	}
}

func TestALinkInPlaceOfAResultIsRemoved(t *testing.T) {
	held, path := holdSummary(t, "")
	victim := path + "-victim"
	if err := errors.Join(os.WriteFile(victim, []byte("kept"), 0o600), os.Remove(path), os.Symlink(victim, path)); err != nil {
		t.Fatal(err)
	}
	if err := held.finish("table"); err == nil {
		t.Error("no error")
	}
	if _, err := os.Lstat(path); err == nil {
		t.Error("the link is still there")
	}
	if got, _ := os.ReadFile(victim); string(got) != "kept" {
		t.Errorf("the link's target holds %q", got)
	}
}
