package installscript

import (
	"slices"
	"strings"
)

// hookDirs are the spellings of the directories that hold hooks.
type hookDirs []string

// namedIn looks for whole names: "hooks" is not in "react-hooks/x" or "hooks.js".
func (dirs hookDirs) namedIn(text string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		for at := range len(text) {
			rest, found := strings.CutPrefix(text[at:], dir)
			if found && (at == 0 || !isInName(text[at-1])) && (rest == "" || !isInName(rest[0])) {
				return true
			}
		}
		return false
	})
}

func isInName(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
}

// refusedIn reports whether the last thing that a failed program said is that a
// hook could not be written. One that got past that, and failed for another
// reason, has said something else since.
func (dirs hookDirs) refusedIn(output string) bool {
	for _, original := range slices.Backward(strings.Split(output, "\n")) {
		if !isTrailer(original) {
			line := strings.ToLower(original)
			// A missing hook is what follows a refused creation.
			return dirs.namedIn(original) && isRefusal(line) || strings.Contains(line, ".git/hooks") && strings.Contains(line, "no such file")
		}
	}
	return false
}

// isTrailer recognises what runtimes print after an error: stack frames, the
// error's fields, and their own last words.
func isTrailer(line string) bool {
	return strings.Trim(line, "}]\r") == "" || slices.ContainsFunc(
		[]string{" ", "\t", "Node.js v", "Bun v", "make: *** ", "exit status ", "note: run with "},
		func(prefix string) bool { return strings.HasPrefix(line, prefix) })
}

func isRefusal(line string) bool {
	return slices.ContainsFunc(
		[]string{"permission denied", "not permitted", "read-only file system", "busy", "cross-device"},
		func(reason string) bool { return strings.Contains(line, reason) })
}
