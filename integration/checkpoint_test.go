package integration

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestCheckpointReviewUndoAndRedo(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("app.go", "old\n")
		w.Write("app_test.go", "assert\n")
		w.Write(".gitignore", "*.log\n")
		w.GitInit()
		w.Write("untracked", "mine\n")
		w.With("--checkpoint").Sh(`echo new >app.go; rm app_test.go untracked; echo x >tool; chmod +x tool
			echo x >out.log; ln -s "$1" out; mkdir locked; echo x >locked/x; chmod 0 locked; exit 3`, w.Outside).Exits(3).Quiet()
		untouched := w.Snapshot(".git", w.Outside)

		w.Sbx("changes").OK().Lacks("out.log").StdoutHas("checkpoint 1: ", "exit 3", "M app.go", "A locked/x",
			"existing test deleted: app_test.go", "new executable: tool", "ignored")
		w.Sbx("changes", "--patch").OK().StdoutHas("--- a/app.go\n+++ b/app.go\n@@ -1,1 +1,1 @@\n-old\n+new\n")
		w.Sbx("undo", "--yes").OK().StdoutHas("restore   app.go", "recreate  untracked", "remove    tool", "network requests")
		w.WantFile("app.go", "old\n")
		w.WantFile("untracked", "mine\n")
		w.WantFile("out.log", "x\n")
		w.BareSh("ls").StdoutIs("README\napp.go\napp_test.go\nout.log\nuntracked\n")

		w.Sbx("undo", "--yes").OK()
		w.WantFile("app.go", "new\n")
		w.WantAbsent("untracked")
		w.Sbx("changes", "--list").OK().StdoutHas("sbx undo 2", "sbx undo 1", "exit 3")
		untouched.WantUnchanged()
	})
}

func TestCheckpointFromPolicyAsJSON(t *testing.T) {
	w := harness.New(t)
	w.Write("~/.config/sbx/policy.yaml", "checkpoint: true\n")
	w.Write("a_test.go", "one\n")
	w.Sh("echo two >>a_test.go").OK()
	var report struct {
		Version, ID, Insertions int
		Changes                 []struct{ Path, Status, Patch string }
		Review                  []struct{ Kind, Path string }
	}
	out := w.Sbx("changes", "1", "--json").OK().Stdout
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatal(err)
	}
	if report.Version != 1 || report.ID != 1 || report.Insertions != 1 || len(report.Changes) != 1 || len(report.Review) != 1 ||
		report.Changes[0].Status != "modified" || !strings.Contains(report.Changes[0].Patch, "\n+two\n") || report.Review[0].Kind != "test" {
		t.Errorf("unexpected report:\n%s", out)
	}
	w.Sbx("changes", "--list", "--json").OK().StdoutHas(`"changed": 1`)
}

func TestCheckpointUsesGitsExcludesFileAndHidesSecrets(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	w.Write("~/excludes", "*.tmp\n")
	w.Bare("git", "config", "--global", "core.excludesFile", "~/excludes").OK()
	w.Write(".env", harness.Canary)
	w.With("--checkpoint", "--deny-read", ".env").Sh("touch a.tmp kept", "--password=hunter2-hunter2").OK()
	w.Sbx("changes").OK().StdoutHas("1 file changed", "A kept").Lacks("hunter2")
	w.Bare("grep", "-r", strings.TrimSpace(harness.Canary), w.Path("~/.local/state/sbx")).Exits(1)
}

func TestCheckpointStoreIsOutOfTheSandboxsReach(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("a", harness.Canary)
		w.With("--checkpoint").Exec("rm", "a").OK()
		store := w.Path("~/.local/state/sbx/checkpoints")
		w.With("--allow-write", "~").WantDenied([]string{store}, "cat "+store+"/objects/*/*", "echo 9 >"+store+"/version", "rm -r "+store)
	})
}

func TestUndoAsksAndStopsAtConflicts(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	w.Write("src/a", "old\n")
	w.Write("src/b", "old\n")
	w.With("--checkpoint").Sh("echo new | tee src/a src/b").OK()
	unchanged := w.Snapshot("src/a")
	w.Sbx("undo").Exits(1).StdoutHas("restore   src/a").StderrHas("--yes")
	w.WithStdin("n\n").Sbx("undo").Exits(1)
	w.Sbx("undo", "--dry-run").OK().StdoutHas("restore   src/a")
	w.Write("src/b", "mine\n")
	w.Sbx("undo", "--yes").Exits(1).StderrHas("sbx: src/b has changed since", "--force")
	unchanged.WantUnchanged()

	terminal, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer tty.Close()
	cmd := w.In("src").SbxCommand("undo", "1", "a")
	cmd.Stdin = tty
	if _, err := io.WriteString(terminal, "y\n"); err != nil {
		t.Fatal(err)
	}
	w.Run(cmd).OK().StderrHas("[y/N]")
	w.WantFile("src/a", "old\n")
	w.WantFile("src/b", "mine\n")
	w.Sbx("undo", "1", "--yes", "--force").OK()
	w.WantFile("src/b", "old\n")
	w.Sbx("undo", "1", "--yes").OK().StdoutHas("nothing to undo")
}

func TestCheckpointCommandsExplainBadInput(t *testing.T) {
	w := harness.New(t)
	w.Sbx("changes").Refused("no checkpoints", "--checkpoint")
	w.Sbx("undo", "--yes").Refused("no checkpoints")
	w.Sbx("changes", "--list").OK().StdoutHas("no checkpoints")
	w.WantAbsent("~/.local/state/sbx")
	w.With("--checkpoint").Exec("no-such-program").Exits(127)
	w.Sbx("changes").Refused("no checkpoints")

	w.With("--checkpoint").Exec("touch", "a").OK()
	w.Exec("sbx", "undo", "--yes").Refused("run this outside")
	w.Sbx("changes", "7").Refused("no checkpoint 7", "--list")
	w.Sbx("changes", "0").Refused("numbered from 1")
	w.Sbx("changes", "a").Refused("not a checkpoint's number")
	w.Sbx("undo", "--yes", "b").Refused("no change to b")
	w.Sbx("undo", "--yes", "").Refused("empty")
	w.Sbx("undo", "--yes", w.Notes).Refused("outside the workspace")

	w.Write(".sbx.yaml", "not: [a policy\n")
	w.Sbx("changes").OK().StdoutHas("A a").StderrHas("does not load")
	w.Sbx("undo", "--yes").OK()
	w.WantAbsent("a")
}

func TestUndoAfterSbxWasKilledOrTimedOut(t *testing.T) {
	w := harness.New(t)
	w.Write("a", "old\n")
	p := w.Start(w.With("--checkpoint").ExecCommand("sh", "-c", "echo new >a; echo ready; exec cat"))
	p.Await("ready")
	w.Sbx("undo", "--yes").Refused("still running")
	if err := p.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	p.Wait()
	w.Sbx("changes").OK().StdoutHas("interrupted", "M a")
	w.Sbx("undo", "--yes").OK()
	w.WantFile("a", "old\n")

	w.With("--checkpoint", "--timeout", "100ms").Exec("sleep", "600").Exits(124)
	w.Sbx("changes").OK().StdoutHas("exit 124")
}

// Where the kill lands is left to chance here; internal/checkpoint kills an undo
// before each of its writes in turn.
func TestKilledUndoCanBeRunAgain(t *testing.T) {
	w := harness.New(t)
	w.BareSh("for i in $(seq 1000 2000); do echo old $i >$i; done").OK()
	w.With("--checkpoint").Sh("for f in *; do echo new >$f; done").OK()
	p := w.Start(w.SbxCommand("undo", "--yes"))
	harness.Eventually(t, "the first file is back", func() bool {
		content, _ := os.ReadFile(filepath.Join(w.Project, "1000"))
		return strings.HasPrefix(string(content), "old")
	})
	_ = p.Signal(syscall.SIGKILL)
	p.Wait()
	w.Sbx("undo", "1", "--yes").OK()
	w.BareSh("grep -l '^old' * | wc -l | tr -d ' '; ls -A | wc -l | tr -d ' '").StdoutIs("1001\n1001\n")
	w.Sbx("undo", "--yes").OK()
	w.BareSh("sort -u *").StdoutIs("new\n")
}
