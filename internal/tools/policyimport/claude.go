package policyimport

import (
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

func (im *importer) claude() {
	base := im.claudeBase()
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
	im.credentials("sandbox.credentials.", base)
	im.finishPaths()
	im.noteRest("sandbox", "permissions")
}

// claudeBase returns where the settings' own paths start, or "" for the workspace.
func (im *importer) claudeBase() string {
	dir := filepath.Dir(im.Path)
	if dir == filepath.Join(im.Home, ".claude") {
		return "~/.claude"
	}
	if project, ok := strings.CutPrefix(filepath.Dir(dir), im.Workspace+"/"); ok && filepath.Base(dir) == ".claude" {
		return "./" + project
	}
	return ""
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
// Claude Code feeds its own sandbox with the same entries.
func (im *importer) permission(entry value, key profile.Key, base string) {
	tool, argument, _ := strings.Cut(strings.TrimSpace(entry.String()), "(")
	argument = strings.TrimSuffix(argument, ")")
	domain, isDomain := strings.CutPrefix(argument, "domain:")
	switch denies, allows := key == profile.KeyCommandBlock, key == profile.KeyCommandAllow; {
	case tool == "Bash":
		im.add(entry, key, command.GlobPattern(argument), "")
	case tool == "Write" && argument != "":
		im.skip(entry, entry.String(), "Claude Code ignores a path under Write; it takes Edit(...) for every change to a file")
	case strings.HasPrefix(argument, "!"):
		im.skip(entry, entry.String(), "sbx cannot tell which rules it lifts; add it to denyNames, after them")
	case denies && tool == "Read" && argument != "":
		im.globPath(entry, profile.KeyDenyRead, im.permissionPath(entry, argument, base))
	case denies && tool == "Edit" && argument != "":
		im.globPath(entry, profile.KeyDenyWrite, im.permissionPath(entry, argument, base))
	case denies && tool == "WebFetch" && isDomain:
		im.add(entry, profile.KeyDeniedDomains, domain, "")
	case allows && tool == "Edit" && argument != "":
		// The workspace is writable already, and naming a protected path there would open it.
		if path := im.permissionPath(entry, argument, base); !access.Within(im.absolute(path), im.Workspace) {
			im.globPath(entry, profile.KeyAllowWrite, path)
		}
	case allows && tool == "WebFetch" && isDomain:
		im.allowDomain(entry, domain)
	case allows && tool == "Read" && argument != "":
		if !access.Within(im.absolute(im.permissionPath(entry, argument, base)), im.Workspace) {
			im.skip(entry, entry.String(), "it spares a question about Claude Code's own tool; add the path to allowRead if commands need it")
		}
	case !allows && (tool == "Read" || tool == "Edit" || tool == "Write" || tool == "WebFetch"):
		im.lose(entry, "not imported: sbx cannot ask about a file or a host, or turn a tool off; keep the rule in Claude Code, where it still applies", entry.String())
	default:
		im.skip(entry, entry.String(), "it governs Claude Code's own tools, not commands")
	}
}

// permissionPath respells a path of a permission rule as a plain glob. There //x is
// absolute, /x starts where the settings belong, and both x and x/** match at any depth.
func (im *importer) permissionPath(entry value, path, base string) string {
	name := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(path, "./"), "/**"), "/")
	switch {
	case strings.HasPrefix(path, "//"):
		return path[1:]
	case path[0] == '/' && base != "":
		return base + path
	case path[0] == '/':
		if dir := filepath.Dir(im.Path); dir != im.Workspace && dir != im.Workspace+"/.claude" {
			im.notes.add(other, entry, "taken from the workspace's root; under claude --settings it would start beside the file", entry.String())
		}
		return "." + path
	case strings.Contains(name, "/") || name == "" || name == "~" || name == "." || name == ".." || name == "**":
		return path
	default:
		return "**/" + strings.TrimPrefix(path, "./")
	}
}
