package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/base/text"
)

// snapHints explains the words of a failed command that name snaps. What PATH leads to is
// snapd's launcher, which needs privileges that no sandboxed command can gain.
func (t *Tools) snapHints(words []string) (hints []string) {
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		launcher := t.onPath(word)
		if filepath.Base(t.resolve(launcher)) != "snap" || filepath.Base(launcher) == "snap" {
			continue
		}
		// An alias is a link to SNAP.PROGRAM, and that or SNAP a link to snap.
		alias, _ := os.Readlink(launcher)
		if strings.Contains(alias, "/") {
			alias = ""
		}
		snap, _, _ := strings.Cut(cmp.Or(alias, filepath.Base(launcher)), ".")
		remedy := "install it in another way"
		if bin := filepath.Join(launcher, "../..", snap, "current/bin"); safefile.Exists(bin + "/" + filepath.Base(launcher)) {
			remedy = fmt.Sprintf(`run the program in it directly, with --env PATH=%s:"$PATH"`, text.ShellQuote(bin))
		}
		hints = append(hints, fmt.Sprintf("%s is a snap, whose launcher cannot run in a sandbox; %s", word, remedy))
	}
	return hints
}

// onPath returns where the host's PATH leads for a word, or "".
func (t *Tools) onPath(word string) string {
	if strings.Contains(word, "/") {
		return word
	}
	for _, dir := range filepath.SplitList(t.host.Getenv("PATH")) {
		if path := filepath.Join(dir, word); isProgram(path) {
			return path
		}
	}
	return ""
}
