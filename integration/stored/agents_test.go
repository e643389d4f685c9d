package stored

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sbx-run/sbx/internal/tools/agentrun"
	"github.com/sbx-run/sbx/profile"
)

func TestAnAgentsPrivateDirectoryIsFoundAgain(t *testing.T) {
	history, err := os.ReadFile(filepath.Join(agentrun.PrivateDir(profile.Dirs{State: "testdata/agents-v1"}, workspace, "claude"), "history.jsonl"))
	if err != nil || string(history) != "{}\n" {
		t.Errorf("got %q, %v", history, err)
	}
}
