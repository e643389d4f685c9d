package installscript

import (
	"slices"
	"strings"
)

// hookDirs are the spellings of the directories that hold hooks.
type hookDirs []string

func (dirs hookDirs) namedIn(text string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.Contains(text, dir) })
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
