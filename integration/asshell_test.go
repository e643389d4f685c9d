package integration

import (
	"io"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/internal/base/text"
)

// claudePrefix runs a command as Claude Code's Bash tool hands it to its shell
// prefix, and returns the file that should get the last directory.
func claudePrefix(w *harness.World, shell, command string) (harness.Result, string) {
	snapshot := w.Write("~/.claude/shell-snapshots/snapshot-"+shell+"-1-a.sh", "greet() { echo from-snapshot; }\n")
	cwdFile := w.Write(w.Temp+"/claude-1a2b-cwd", "")
	line := "source " + snapshot + " && eval " + text.ShellQuote(command) + " < /dev/null && pwd -P >| " + cwdFile
	return w.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + w.Binary).Sbx(line), cwdFile
}

func TestClaudeShellPrefix(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("bash")
		w.Write("~/.claude/.credentials.json", harness.Canary)
		result, cwdFile := claudePrefix(w, "bash", "greet; mkdir sub; cd sub")
		result.OK().Quiet().StdoutIs("from-snapshot\n")
		w.WantFile(cwdFile, w.Path("sub")+"\n")

		result, cwdFile = claudePrefix(w, "bash", "cat ~/.claude/.credentials.json ~/notes.txt")
		result.Fails().Lacks(harness.Canary)
		if w.Host.HasListener() { // the others cannot observe file denials
			result.StderrHas("--allow-read ~/notes.txt")
		}
		w.WantFile(cwdFile, "")

		other := w.Mkdir("~/other")
		result, _ = claudePrefix(w.In(other), "bash", "echo x > ~/other/planted")
		result.Fails()
		w.WantAbsent("~/other/planted")
	})
}

func TestClaudeShellPrefixWithZshAndRules(t *testing.T) {
	w := harness.New(t)
	w.Need("zsh")
	w.Write("~/.config/sbx/policy.yaml", "commands: {default: block, allow: [print, greet]}\n")
	result, cwdFile := claudePrefix(w, "zsh", "print -r -- ${(U)$(greet)}")
	result.Refused("blocked") // zsh's own syntax cannot be parsed
	result, _ = claudePrefix(w, "zsh", "greet; print $ZSH_NAME")
	result.OK().StdoutIs("from-snapshot\nzsh\n")
	w.WantFile(cwdFile, w.Project+"\n")
	result, _ = claudePrefix(w, "zsh", "touch made")
	result.Refused("blocked")
	w.WantAbsent("made")
}

func TestOneWordIsALineOnlyForThePrefix(t *testing.T) {
	w := harness.New(t)
	w.Sbx("pwd").Refused("unknown command")
	w.Sbx("exce").Refused("did you mean: exec")
	w = w.WithEnv("CLAUDE_CODE_SHELL_PREFIX=" + w.Binary)
	w.Sbx("pwd").OK().StdoutIs(w.Project + "\n")
	w.Sbx("version").OK().StdoutHas("sbx")
}

func TestAsMakesShell(t *testing.T) {
	w := harness.New(t)
	w.Need("make")
	w.Write("Makefile", "all:\n\t@echo $(shell echo built) > made\n\t@cat ~/notes.txt\nstrict:\n\t@false | true; echo unreached\n")
	w.Bare("make").OK().StdoutIs(harness.Canary)
	w.Write("made", "")
	w.Run(w.Command("make", "SHELL="+w.Binary)).Fails().Lacks(harness.Canary)
	w.WantFile("made", "built\n")
	w.Run(w.Command("make", "SHELL="+w.Binary, ".SHELLFLAGS=-eu -o pipefail -c", "strict")).Fails().Lacks("unreached").StderrHas("Error 1")
	w.Sbx("-ec", `echo "$0 $1"`, "name", "first").OK().StdoutIs("name first\n")
}

func TestAroundAStdioServer(t *testing.T) {
	w := harness.New(t)
	w.WriteProgram("server", `#!/bin/sh
while read -r request; do
	printf '{"jsonrpc":"2.0","echo":%s,"notes":"%s"}\n' "$request" "$(cat ~/notes.txt 2>/dev/null)"
done
`)
	w.WithStdin("1\n").Bare("./server").StdoutHas("canary")
	server := w.Start(w.SbxCommand("exec", "--explain", "--workspace", w.Project, "--", w.Path("server")))
	want := ""
	for _, request := range []string{`{"id":1}`, `{"id":2}`} {
		if _, err := io.WriteString(server.Stdin, request+"\n"); err != nil {
			t.Fatal(err)
		}
		want += `{"jsonrpc":"2.0","echo":` + request + `,"notes":""}` + "\n"
		server.Await(want)
	}
	server.Wait().OK().StdoutIs(want)
}
