package policyimport

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

func (im *importer) srt() {
	im.srtCore()
	im.noteRest("")
}

// srtCore reads what sandbox-runtime and fence have in common. Neither lets
// anything be written unless it is listed.
func (im *importer) srtCore() {
	im.network("network.")
	im.filesystem("filesystem.", "")
	im.credentials("credentials.", "")
	im.take("allowPty") // a command can always have terminals of its own
	if !im.writesWorkspace() {
		im.add(value{}, profile.KeyUse, string(profile.PresetReadOnly), `allowWrite did not list "."`)
	}
	im.finishPaths()
}

// overlapTest returns a test of whether a text starts with one of starts, or one
// of them with the text.
func overlapTest(starts []string) func(text string) bool {
	// Once those that extend another are gone, only a text's two neighbours in
	// sorted order can overlap it.
	var shortest []string
	for _, start := range slices.Sorted(slices.Values(starts)) {
		if len(shortest) == 0 || !strings.HasPrefix(start, shortest[len(shortest)-1]) {
			shortest = append(shortest, start)
		}
	}
	return func(text string) bool {
		at, _ := slices.BinarySearch(shortest, text)
		return at < len(shortest) && strings.HasPrefix(shortest[at], text) || at > 0 && strings.HasPrefix(text, shortest[at-1])
	}
}
