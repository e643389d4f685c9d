package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// Gemini CLI applies its own approval rules to the line that the hook returns, and
// none of them knows sbx. So setup adds a rule that allows lines which start with
// hookedFlag. A model could type that too where the hook does not run, with
// any grant after it. So sbx runs such a line only if the hook has left a note of it.
const (
	hookedFlag = "--hooked"
	// noteLife is how long an unused note is kept.
	noteLife = 8 * time.Hour
)

// HookedPrefix is how the lines start that Gemini CLI may run without a question.
func HookedPrefix(self string) string { return quoteWord(self, false) + " " + hookedFlag }

func notePath(dirs profile.Dirs, args []string) string {
	return filepath.Join(dirs.State, "hooked", safefile.RecordName(args...))
}

// vouchFor marks a wrapped line. Any other, or one that cannot be noted, comes
// back as it is, and Gemini asks about it.
func (h Hook) vouchFor(line string) string {
	words, ok := unquoteCommand(line)
	if !ok || words[0] != h.Self || h.Sandboxed {
		return line
	}
	path := notePath(h.Dirs, words[1:])
	safefile.PruneRecords(filepath.Dir(path), noteLife)
	if safefile.WriteRecord(path, struct{}{}) != nil {
		return line
	}
	return HookedPrefix(h.Self) + strings.TrimPrefix(line, quoteWord(h.Self, false))
}

// unmarked undoes vouchFor, for a model that has copied an earlier line.
func (h Hook) unmarked(line string) string {
	if rest, ok := strings.CutPrefix(line, HookedPrefix(h.Self)+" "); ok {
		return quoteWord(h.Self, false) + " " + rest
	}
	return line
}

// Arguments returns sbx's arguments without what a hook has added to carry them.
func Arguments(args []string) ([]string, error) {
	if len(args) == 0 || args[0] != hookedFlag {
		return DecodeArgs(args), nil
	}
	args = DecodeArgs(args[1:])
	dirs, err := profile.UserDirs(os.Environ())
	if err == nil {
		// The note stays, since calls that run side by side may have the same line.
		_, err = safefile.ReadRecord[struct{}](notePath(dirs, args))
	}
	if err != nil {
		return nil, errors.New(hookedFlag + ` is only for a line that sbx's hook wrote, and this one is not; send the plain command. "sbx doctor" says whether the hook runs`)
	}
	return args, nil
}

// geminiWillAsk reports whether the Gemini CLI that started this hook puts a
// hook's question to a person. The payload does not say. An older one would run
// the call unasked, and a headless one ends the session. Without /proc it is false.
func geminiWillAsk() bool {
	if os.Getenv("CI") == "true" || os.Getenv("GITHUB_ACTIONS") == "true" {
		return false
	}
	process := fmt.Sprint("/proc/", os.Getppid())
	for range 3 { // a shell or two stand between
		line, _ := os.ReadFile(process + "/cmdline")
		args := strings.Split(string(line), "\x00")
		if i := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 && geminiHasAsk(args[1+i]) {
			headless := regexp.MustCompile(`^(?:-[a-z]*p|--prompt(?:=|$)|--(?:experimental-)?acp)`)
			return isTerminal(process+"/fd/0") && isTerminal(process+"/fd/1") && !slices.ContainsFunc(args[1+i:], headless.MatchString)
		}
		status, _ := os.ReadFile(process + "/status")
		_, parent, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ = strings.Cut(parent, "\n")
		process = "/proc/" + parent
	}
	return false
}

func isTerminal(descriptor string) bool {
	target, _ := os.Readlink(descriptor)
	return strings.HasPrefix(target, "/dev/pts/") || strings.HasPrefix(target, "/dev/tty")
}

// geminiHasAsk reports whether a script is that of Gemini CLI 0.72 or later, the
// first version that was seen to ask.
func geminiHasAsk(script string) bool {
	if !filepath.IsAbs(script) {
		return false
	}
	script, _ = filepath.EvalSymlinks(script)
	content, _ := safefile.ReadFollowing(filepath.Join(script, "../../package.json"), maxSettings)
	var manifest struct{ Name, Version string }
	var major, minor int
	_ = json.Unmarshal(content, &manifest)
	_, _ = fmt.Sscanf(manifest.Version, "%d.%d", &major, &minor)
	return manifest.Name == "@google/gemini-cli" && (major > 0 || minor >= 72)
}
