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
	denied := im.list("command.deny")
	for _, entry := range denied {
		im.add(entry, profile.KeyCommandBlock, command.PrefixPattern(entry.String()), "")
	}
	for _, entry := range im.list("command.allow") {
		if slices.ContainsFunc(denied, func(deny value) bool { return overlap(entry.String(), deny.String()) }) {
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

func overlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }
