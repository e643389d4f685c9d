package policyimport

import (
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

func (im *importer) claude() {
	base := ""
	if filepath.Dir(im.Path) == filepath.Join(im.Home, ".claude") {
		base = "~/.claude"
	}
	im.network("sandbox.network.")
	im.filesystem("sandbox.filesystem.", base)
	im.copyFlag("sandbox.allowUnsandboxedCommands", profile.KeyElevateAll)
	// sbx always fails closed, and never asks about an unlisted host.
	im.take("sandbox.failIfUnavailable")
	im.take("sandbox.network.strictAllowlist")

	im.claudeDefault()
	for _, list := range []struct {
		name string
		key  profile.Key
	}{{"allow", profile.KeyCommandAllow}, {"ask", profile.KeyCommandAsk}, {"deny", profile.KeyCommandBlock}} {
		for _, entry := range im.list("permissions." + list.name) {
			im.permission(entry, list.key, base)
		}
	}
	im.finishPaths()
	im.noteRest("sandbox", "permissions")
}

// claudeDefault carries over what happens to a command that no rule names. It
// runs unasked only if the sandbox is on and vouches for it.
func (im *importer) claudeDefault() {
	hasPermissions := im.hasAny("permissions.")
	enabled, _, _ := im.flag("sandbox.enabled", !hasPermissions)
	vouches, from, _ := im.flag("sandbox.autoAllowBashIfSandboxed", true)
	mode, _ := im.take("permissions.defaultMode")
	switch {
	case enabled && vouches, mode.String() == "bypassPermissions":
	case mode.String() == "dontAsk":
		im.add(mode, profile.KeyCommandDefault, "block", "Claude Code refuses other commands")
	default:
		im.add(from, profile.KeyCommandDefault, "ask", "Claude Code asks about other commands")
	}
}

// permission translates one Tool(argument) entry of the list that key stands for.
func (im *importer) permission(entry value, key profile.Key, base string) {
	tool, argument, _ := strings.Cut(strings.TrimSpace(entry.String()), "(")
	argument = strings.TrimSuffix(argument, ")")
	domain, isDomain := strings.CutPrefix(argument, "domain:")
	switch denies := key == profile.KeyCommandBlock; {
	case tool == "Bash":
		im.add(entry, key, command.GlobPattern(argument), "")
	case denies && tool == "Read" && argument != "":
		im.globPath(entry, profile.KeyDenyRead, permissionPath(argument, base))
	case denies && (tool == "Edit" || tool == "Write") && argument != "":
		im.globPath(entry, profile.KeyDenyWrite, permissionPath(argument, base))
	case denies && tool == "WebFetch" && isDomain:
		im.add(entry, profile.KeyDeniedDomains, domain, "")
	default:
		im.skip(entry, entry.String(), "it governs Claude Code's own tools, not commands")
	}
}

// permissionPath respells a path of a permission rule, in which //x is absolute,
// /x starts where the settings belong, and a bare name matches at any depth.
func permissionPath(path, base string) string {
	switch {
	case strings.HasPrefix(path, "//"):
		return path[1:]
	case path[0] == '/' && base != "":
		return base + path
	case path[0] == '/':
		return "." + path
	case !strings.Contains(path, "/") && path != "~" && path != "." && path != "**":
		return "**/" + path
	default:
		return path
	}
}
