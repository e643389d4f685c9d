package policyimport

import (
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

func (im *importer) cursor() {
	const file = ".cursor/sandbox.json"
	if users := filepath.Join(im.Home, file); im.Path == filepath.Join(im.Workspace, file) && im.Path != users && safefile.Exists(users) {
		im.inheritFile(im.root, users)
		im.note(im.root, "merged with ~/%s, as in Cursor; look for paths of your own before you share the policy", file)
	}
	kind, from := im.choice("type", "workspace_readwrite", "workspace_readonly", "insecure_none")
	switch kind {
	case "workspace_readonly":
		im.add(from, profile.KeyUse, string(profile.PresetReadOnly), "")
		im.take("additionalReadwritePaths") // Cursor ignores them then
	case "insecure_none":
		im.note(from, sandboxIsOff)
	}
	im.pathList("additionalReadwritePaths", profile.KeyAllowWrite, "")
	im.pathList("additionalReadonlyPaths", profile.KeyAllowRead, "")
	im.pathList("additionalReadPaths", profile.KeyAllowRead, "")
	im.take("readBoundary") // sbx always has one
	im.finishPaths()
	if on, from, _ := im.flag("disableTmpWrite", false); on {
		im.note(from, ownTemp)
	}
	if safefile.Exists(filepath.Join(im.Workspace, ".cursorignore")) {
		im.lose(value{}, "not imported: Cursor's sandbox also hides the files in .cursorignore; copy the patterns for secrets to denyNames")
	}
	im.cursorNetwork()
	im.take("version")
	im.take("networkPolicy.version")
	im.noteRest("")
}

func (im *importer) cursorNetwork() {
	if fallback, from := im.choice("networkPolicy.default", "deny", "allow"); fallback == "allow" {
		im.add(from, profile.KeyAllowedDomains, "*", "every public host that is not denied")
	}
	for _, entry := range im.list("networkPolicy.allow") {
		if im.add(entry, profile.KeyAllowedDomains, entry.String(), "") && strings.HasPrefix(entry.String(), "*.") {
			im.notes.add(other, entry, "in sbx a wildcard does not cover the bare name; add that if it is needed", entry.String())
		}
	}
	for _, entry := range im.list("networkPolicy.deny") {
		im.add(entry, profile.KeyDeniedDomains, entry.String(), "")
		if bare, ok := strings.CutPrefix(entry.String(), "*."); ok {
			im.add(entry, profile.KeyDeniedDomains, bare, "Cursor's wildcard may cover this name too")
		}
	}
}
