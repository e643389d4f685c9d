package integration

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestFirstAttemptsLeadSomewhere(t *testing.T) {
	w := harness.New(t)
	w.Sbx("--version").OK().StdoutIs(w.Sbx("version").OK().Stdout)
	w.Sbx("touch", "a b").Refused("use sbx exec -- touch 'a b'")
	w.WantAbsent("a b")
	w.Sbx("exce").Refused("did you mean: exec")
	w.Sbx("approvals", "add", "--", "git", "push").Refused("the whole line, in quotes")
}

func TestEveryCommandsHelpHasExamples(t *testing.T) {
	w := harness.New(t)
	visited := 0
	var visit func(path ...string)
	visit = func(path ...string) {
		visited++
		help := w.Sbx(append(path, "--help")...).OK().StdoutHas("\nExamples:\n").Stdout
		_, list, _ := strings.Cut(help, "Available Commands:\n")
		list, _, _ = strings.Cut(list, "\n\n")
		for line := range strings.Lines(list) {
			// cobra writes the help of this one, and that of completion's shells.
			if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
				visit(append(path[:len(path):len(path)], name)...)
			}
		}
	}
	w.Sbx("completion", "--help").OK().StdoutHas("\nExamples:\n")
	if visit(); visited < 20 {
		t.Errorf("found only %d commands", visited)
	}
}
