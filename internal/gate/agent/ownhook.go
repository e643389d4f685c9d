package agent

import (
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
)

// OwnHookLine recognises the line that setup installs for Claude Code, and returns
// the arguments of "sbx hook". Claude Code hands its hooks to the shell prefix too,
// and inside a sandbox this one could not read the user's policy. The model's
// lines never arrive bare, so it cannot send one.
func OwnHookLine(line string) (args []string, ok bool) {
	line, ok = strings.CutSuffix(line, " || exit 2")
	if !ok {
		return nil, false
	}
	words, ok := command.Literal(strings.ReplaceAll(line, " ~/", " "+text.ShellQuote(os.Getenv("HOME"))+"/"))
	if !ok || len(words) < 3 || words[1] != "hook" || words[2] != string(Claude) {
		return nil, false
	}
	self, err := os.Executable()
	return words[2:], err == nil && sameFile(words[0], self)
}
