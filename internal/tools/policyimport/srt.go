package policyimport

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/command"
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
	if !im.writesWorkspace() {
		im.add(value{}, profile.KeyUse, string(profile.PresetReadOnly), `allowWrite did not list "."`)
	}
	im.finishPaths()
}

func (im *importer) fence() {
	im.srtCore()
	for _, entry := range im.list("network.allowLocalOutboundPorts") {
		im.add(entry, profile.KeyAllowPorts, entry.String(), "")
	}
	var denied []string
	for _, entry := range im.list("command.deny") {
		denied = append(denied, entry.String())
		im.add(entry, profile.KeyCommandBlock, command.PrefixPattern(entry.String()), "")
	}
	overridesDeny := overlapTest(denied)
	for _, entry := range im.list("command.allow") {
		if overridesDeny(entry.String()) {
			im.skip(entry, entry.String(), "in fence it overrides a deny, and in sbx a block always wins; block narrower commands instead")
		} else {
			im.add(entry, profile.KeyCommandAllow, command.PrefixPattern(entry.String()), "")
		}
	}
	if on, from, isSet := im.flag("command.useDefaults", true); on {
		const text = "fence's built-in list of denied commands was not imported; add those you want to commands.block"
		if isSet {
			im.note(from, text)
		} else {
			im.result.Notes = append(im.result.Notes, text)
		}
	}
	im.noteRest("")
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
