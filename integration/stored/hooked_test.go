package stored

import (
	"os"
	"slices"
	"testing"

	"github.com/sbx-run/sbx/internal/gate/agent"
)

// The fixture is the hook's note of the line "sbx exec -c true".
func TestNoteOfAHookedLine(t *testing.T) {
	state := t.TempDir()
	must(t, os.CopyFS(state, os.DirFS("testdata/hooked-v1")))
	t.Setenv("XDG_STATE_HOME", state)
	if args, err := agent.Arguments([]string{"--hooked", "exec", "-c", "true"}); err != nil || !slices.Equal(args, []string{"exec", "-c", "true"}) {
		t.Errorf("the noted line gives %q, %v", args, err)
	}
	if _, err := agent.Arguments([]string{"--hooked", "exec", "-c", "false"}); err == nil {
		t.Error("another line is taken too")
	}
}
