package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile/access"
)

// Claude Code runs each line in a new shell of its own, which has loaded a snapshot
// of the user's aliases and functions, and afterwards asks that shell for its
// directory. Under the hook that shell only starts sbx. So sbx loads the snapshot
// again inside, and leaves a link to the last directory for the outer shell to follow:
//
//	sbx exec … -c LINE && { builtin cd -P LINKS/WORKSPACE.$$ 2>/dev/null || true; }
//
// A link, unlike a name to be read, needs no quoting whatever the command chose.

// maxReport has room for any path.
const maxReport = 8 << 10

// directoryLink is completed by the number of the outer shell's process.
func directoryLink(state, workspace string) string {
	return filepath.Join(state, "directories", safefile.RecordName(workspace)[:8]+".")
}

const (
	tailStart = " && { builtin cd -P "
	// lenientEnd changes no status. It only makes the wrapped line one that endsLeniently.
	lenientEnd = " && test 1"
)

// cutClaudeTail returns an empty tail if the line can have none.
func cutClaudeTail(line string) (head, tail string) {
	if at := strings.LastIndex(line, tailStart); at >= 0 && strings.HasSuffix(strings.TrimSuffix(line, lenientEnd), "; }") {
		return line[:at], line[at:]
	}
	return line, ""
}

// claudeTail is what follows the wrapped line.
func claudeTail(state, workspace, line string) string {
	tail := tailStart + quoteWord(directoryLink(state, workspace), false) + "$$ 2>/dev/null || true; }"
	if endsLeniently(line) {
		tail += lenientEnd
	}
	return tail
}

// endsLeniently reports whether Claude Code takes status 1 from a line for an
// answer, not an error. It goes by the name of the last command.
func endsLeniently(line string) bool {
	steps := readSteps(line)
	if len(steps) == 0 {
		return false
	}
	var words []string
	syntax.Walk(steps[len(steps)-1], func(node syntax.Node) bool {
		call, isCall := node.(*syntax.CallExpr)
		if isCall {
			words = nil
			for _, word := range call.Args {
				words = append(words, word.Lit())
			}
		}
		return !isCall
	})
	if len(words) == 0 || words[0] != "git" {
		return len(words) > 0 && slices.Contains([]string{"grep", "egrep", "fgrep", "rg", "find", "diff", "test", "["}, words[0])
	}
	for i := 1; i < len(words); i++ {
		if word := words[i]; word == "-C" || word == "-c" {
			i++
		} else if !strings.HasPrefix(word, "-") {
			return word == "grep" || word == "diff"
		}
	}
	return false
}

// Rules open what Claude Code's shell needs in the home directory: the snapshot,
// its stand-in for rm, and its own program, which serves as rg, grep and find.
func (p *PrefixLine) Rules(home string) (rules []access.Rule) {
	paths := []string{p.snapshot, filepath.Join(Claude.SettingsDir(home), "rm-guard")}
	if program := os.Getenv("CLAUDE_CODE_EXECPATH"); p.snapshot != "" {
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
			paths = append(paths, program)
		}
	}
	for _, path := range paths {
		if filepath.IsAbs(path) {
			rules = append(rules, access.Rule{Path: path, Effect: access.AllowRead, Class: access.Builtin, Origin: "built-in: Claude Code's shell"})
		}
	}
	return rules
}

// Shell returns the arguments that run a script with the shell that the snapshot
// is for. bash is what execute.BashArgs gives for the script.
func (p *PrefixLine) Shell(script string, bash []string) []string {
	if p.Zsh {
		return []string{"zsh", "--no-rcs", "-c", "--", script}
	}
	return bash
}

// RunHooked is like Run for a line that the hook wrapped; p is the line of the
// outer shell, which is this process's parent. The script takes the wrapped line as $1.
func (p *PrefixLine) RunHooked(state, workspace string, run func(script string, keepFDs []int) error) error {
	link := directoryLink(state, workspace) + strconv.Itoa(os.Getppid())
	_ = os.Remove(link) // that of an earlier shell with this number
	prelude := ""
	if p.snapshot != "" {
		// The snapshot would undo what sbx has added to PATH. Claude Code turns the patterns off too.
		prelude = `__sbx_path=$PATH; { source ` + text.ShellQuote(p.snapshot) + `; shopt -u extglob || setopt NO_EXTENDED_GLOB NO_BARE_GLOB_QUAL; } >/dev/null 2>&1; ` +
			`PATH=$__sbx_path; unset __sbx_path; `
	}
	dir, err := lastDirectory(func(fd int) error {
		// Not "eval … && pwd", in which "set -e" would have no effect.
		const script = `eval "set --; $1" %[1]d>&-; { set +xv -- "$?"; [ "$1" != 0 ] || \pwd -P >&%[1]d; } 2>/dev/null; \exit "$1"`
		return run(prelude+fmt.Sprintf(script, fd), []int{fd})
	})
	if here, _ := os.Getwd(); err != nil || !isDirBelow(dir, "/") || sameFile(dir, here) {
		return err
	}
	safefile.PruneRecords(filepath.Dir(link), time.Minute)
	if err = os.MkdirAll(filepath.Dir(link), 0o700); err == nil {
		err = os.Symlink(dir, link)
	}
	if err != nil {
		return &DirectoryError{err}
	}
	return nil
}

// DirectoryError says that the command ran, but its cd will not last.
type DirectoryError struct{ Err error }

func (e *DirectoryError) Error() string {
	return "cannot tell Claude Code the current directory: " + e.Err.Error()
}

// lastDirectory calls run with a pipe, and returns the line that was written to
// it. The command chose that.
func lastDirectory(run func(fd int) error) (string, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer func() { _ = reader.Close() }()
	if err := run(int(writer.Fd())); err != nil {
		return "", errors.Join(err, writer.Close())
	}
	// Whoever still holds the pipe must not keep sbx waiting, so end the report here.
	go func() { _, _ = writer.Write([]byte{0}); _ = writer.Close() }()
	report, _ := bufio.NewReader(io.LimitReader(reader, maxReport)).ReadString(0)
	return strings.TrimSuffix(report, "\n\x00"), nil
}
