package agent

import (
	"regexp"
	"strings"
	"unicode"
)

// patchUses returns the files that a patch in the format of apply_patch changes.
// Agents differ in the white space that they accept around a header, so every
// line that any might take for one counts.
func patchUses(patch string) (uses []use) {
	for line := range strings.Lines(patch) {
		line = strings.TrimFunc(line, isScriptSpace)
		for _, header := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if path, ok := strings.CutPrefix(line, header); ok {
				uses = append(uses, use{writing, strings.TrimPrefix(path, " ")})
			}
		}
	}
	return uses
}

// isScriptSpace covers what JavaScript and Rust trim from a string.
func isScriptSpace(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

// patchLineUses recognises a shell line that only hands a patch to apply_patch,
// perhaps after a cd. Codex applies that itself and starts no shell, so wrapping
// it would leave the command not found. The form is so narrow that a shell would
// run nothing else either: the text is quoted, and ends where the line does.
func patchLineUses(line string) []use {
	if !strings.Contains(line, "apply_patch") {
		return nil
	}
	const (
		dir       = `[\w./][\w./-]*|'[^'\\\pC~-][^'\\\pC]*'|"[\w./][\w./ -]*"`
		delimiter = `'\w+'|"\w+"`
	)
	match := regexp.MustCompile(`(?s)^\s*(?:cd (` + dir + `) && )?apply_patch << ?(` + delimiter + `)\n(\*\*\* Begin Patch\n.*\n\*\*\* End Patch\n)(\w+)\n*$`).FindStringSubmatch(line)
	if match == nil {
		return nil
	}
	start, end, patch := strings.Trim(match[1], `'"`), strings.Trim(match[2], `'"`), match[3]
	if match[4] != end || strings.Contains(patch, "\n"+end+"\n") {
		return nil
	}
	uses := patchUses(patch)
	for i, u := range uses {
		if path := strings.TrimFunc(u.target, isScriptSpace); start != "" && !strings.HasPrefix(path, "/") {
			uses[i].target = start + "/" + u.target
		}
	}
	return uses
}
