package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// TestReadmeShowsRealOutput replays the README's session. .ci/install-check runs its build commands.
func TestReadmeShowsRealOutput(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, session, _ := strings.Cut(string(readme), "```console")
	session, _, _ = strings.Cut(session, "\n```")
	steps := strings.Split(session, "\n$ ")[1:]
	if len(steps) == 0 {
		t.Fatal("the README shows no session")
	}
	w := harness.New(t, harness.On(harness.Full))
	w.GitInit()
	w.Write("README", "changed\n")
	w.Write("~/notes.txt", harness.Canary)
	for _, step := range steps {
		line, shown, _ := strings.Cut(step, "\n")
		printed := w.Run(w.Command("sh", "-c", line+" 2>&1")).Stdout
		if printed = strings.ReplaceAll(strings.TrimSuffix(printed, "\n"), w.Home, "/home/dev"); printed != shown {
			t.Errorf("$ %s\nprinted:\n%s\nthe README shows:\n%s", line, printed, shown)
		}
	}
	w.BareSh("git log -1 --format=%s").StdoutHas("Ordinary work")
}
