package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

func TestHookedLineKeepsClaudesShell(t *testing.T) {
	for _, shell := range []string{"bash", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			w := hookWorld(t, hookClaude)
			w.Need(shell)
			snapshot := w.Write("~/.claude/shell-snapshots/snapshot-"+shell+"-1-a.sh",
				"shopt -s expand_aliases 2>/dev/null\nalias hi='echo hello'\nup() { cd ..; }\n")
			// As Claude Code runs it.
			run := func(w *harness.World, line string) harness.Result {
				t.Helper()
				wrapped := hookClaude.call(t, w, line, "allow").line
				return w.Run(w.Command(shell, "-c", "source "+snapshot+" && eval "+text.ShellQuote(wrapped)+" && pwd -P"))
			}
			const hostile = "a'\"$(touch planted)\n;b"
			dir := w.Mkdir(hostile)
			run(w, "hi; cd "+text.ShellQuote(hostile)+" && true").OK().Quiet().StdoutIs("hello\n" + dir + "\n")
			w.WantAbsent("planted")
			run(w.In(dir), "up").OK().Quiet().StdoutIs(w.Project + "\n")
			run(w, `echo "$#"`).OK().StdoutIs("0\n" + w.Project + "\n")
			run(w, "set -e; false; echo unreached").Exits(1).StdoutIs("")
			run(w, "grep -q absent /dev/null").Exits(1).Quiet()
			run(w, "cat ~/notes.txt").Fails().Lacks(harness.Canary)
		})
	}
}
