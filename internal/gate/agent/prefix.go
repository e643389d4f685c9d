package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

// PrefixVariable names a program to which Claude Code hands each shell line.
const PrefixVariable = "CLAUDE_CODE_SHELL_PREFIX"

// PrefixLine is a line that Claude Code handed to its shell prefix. For a hook
// or an MCP server it is the bare command. For the Bash tool it is
//
//	source SNAPSHOT && ... && eval 'COMMAND' && pwd -P >| FILE
type PrefixLine struct {
	// Command is what the rules judge.
	Command string
	// Zsh is set if the line is for zsh, not for bash.
	Zsh bool
	// Session identifies the run of Claude Code, if anything does.
	Session string

	// script ends before the redirection if there is a cwdFile.
	script  string
	cwdFile string
	// snapshot is the file of shell functions that the script must be able to read.
	snapshot string
	// fence is the directory that Claude Code is not told to leave.
	fence string
	// state is sbx's state directory.
	state string
}

// ReadPrefixLine takes a line apart. What it does not recognise runs as it is.
func ReadPrefixLine(line, home string) *PrefixLine {
	p := &PrefixLine{Command: line, script: line, fence: "/"}
	steps := readSteps(line)
	if len(steps) > 0 {
		words := literalWords(line, steps[0])
		snapshots := filepath.Join(Claude.SettingsDir(home), "shell-snapshots")
		if len(words) == 2 && words[0] == "source" && words[1] == filepath.Join(snapshots, filepath.Base(words[1])) {
			p.snapshot, p.Session = words[1], filepath.Base(words[1])
		}
	}
	p.Zsh = strings.HasPrefix(p.Session, "snapshot-zsh-")
	p.Session = cmp.Or(os.Getenv("CLAUDE_CODE_SESSION_ID"), p.Session)
	if len(steps) < 2 {
		return p
	}
	last := steps[len(steps)-1]
	if p.cwdFile = cwdFileOf(line, last); p.cwdFile != "" {
		p.script = line[:last.Redirs[0].Pos().Offset()]
		if words := literalWords(line, steps[len(steps)-2]); len(words) > 1 && words[0] == "eval" {
			p.Command = strings.Join(words[1:], " ")
		}
	}
	return p
}

// readSteps returns the commands of a line that is one chain of && and ||.
func readSteps(line string) []*syntax.Stmt {
	if checkLength(line) != nil {
		return nil
	}
	file, err := syntax.NewParser().Parse(command.Source(line), "")
	if err != nil || len(file.Stmts) == 0 {
		return nil
	}
	var steps []*syntax.Stmt
	for _, rest := range slices.Backward(file.Stmts) {
		for {
			chain, ok := rest.Cmd.(*syntax.BinaryCmd)
			if !ok || chain.Op != syntax.AndStmt && chain.Op != syntax.OrStmt {
				break
			}
			steps, rest = append(steps, chain.Y), chain.X
		}
		steps = append(steps, rest)
	}
	slices.Reverse(steps)
	return steps
}

func literalNode(line string, node syntax.Node) []string {
	words, _ := command.Literal(line[node.Pos().Offset():min(int(node.End().Offset()), len(line))])
	return words
}

// literalWords returns a step's words without its redirections, if all are literal.
func literalWords(line string, step *syntax.Stmt) []string {
	if call, ok := step.Cmd.(*syntax.CallExpr); ok {
		return literalNode(line, call)
	}
	return nil
}

// cwdFileOf returns FILE of "pwd -P >| FILE". sbx will write that file outside
// the sandbox, so it takes only Claude Code's names, in a temp directory.
func cwdFileOf(line string, step *syntax.Stmt) string {
	if !slices.Equal(literalWords(line, step), []string{"pwd", "-P"}) || len(step.Redirs) != 1 {
		return ""
	}
	redirect := step.Redirs[0]
	target := literalNode(line, redirect.Word)
	if len(target) != 1 || redirect.Pos().Offset() < step.Cmd.End().Offset() || !strings.HasPrefix(redirect.Op.String(), ">") {
		return ""
	}
	name := filepath.Base(target[0])
	named := strings.HasPrefix(name, "claude-") && strings.HasSuffix(name, "-cwd") || strings.HasPrefix(name, "cwd-")
	inTemp := slices.ContainsFunc([]string{"/tmp", os.TempDir(), os.Getenv("CLAUDE_CODE_TMPDIR")}, func(temp string) bool {
		return temp != "" && isDirBelow(filepath.Dir(target[0]), temp)
	})
	if !named || !inTemp || filepath.Clean(target[0]) != target[0] {
		return ""
	}
	return target[0]
}

// IsToolCall is false for the line of a hook, a status line or an MCP server.
func (p *PrefixLine) IsToolCall() bool { return p.cwdFile != "" }

// CompleteFlags fixes the workspace, which must not follow the agent's cd.
func (p *PrefixLine) CompleteFlags(flags *profile.Flags, dirs profile.Dirs) error {
	p.state = dirs.State
	if flags.Workspace != "" {
		return nil
	}
	start, err := Hook{Dirs: dirs}.anchor(call{agent: Claude, session: p.Session})
	if err != nil {
		return err
	}
	flags.Workspace, _, err = profile.Locate(profile.Options{Dir: start.dir})
	if !start.firm {
		p.fence = flags.Workspace
	}
	return err
}

// Run calls run with the script and the descriptors that it needs. The sandbox
// cannot write to the host's temp directory, so the script reports its last
// directory on a pipe, and Run passes that on.
func (p *PrefixLine) Run(run func(script string, keepFDs []int) error) error {
	if p.cwdFile == "" {
		return run(p.script, nil)
	}
	dir, err := lastDirectory(func(fd int) error { return run(fmt.Sprintf("%s>&%d", p.script, fd), []int{fd}) })
	if err != nil || !isDirBelow(dir, p.fence) {
		return err
	}
	// The resolver is new, so that it sees the links of the run that just ended.
	parent, err := safefile.NewResolver(p.state).Resolve(filepath.Dir(p.cwdFile))
	if err == nil {
		err = safefile.Write(filepath.Join(parent.Path, filepath.Base(p.cwdFile)), safefile.NewFile{Content: []byte(dir + "\n"), Mode: 0o600})
	}
	if err != nil {
		return &DirectoryError{err}
	}
	return nil
}
