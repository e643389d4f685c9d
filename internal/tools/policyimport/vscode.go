package policyimport

import (
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const vscodeSandbox = "chat.agent.sandbox."

func (im *importer) vscode() {
	im.vscodeSwitch()
	im.vscodeNetwork()
	im.vscodeFiles()
	im.copyFlag(vscodeSandbox+"allowUnsandboxedCommands", profile.KeyElevateAll)
	im.copyFlag(vscodeSandbox+"retryWithAllowNetworkRequests", profile.KeyElevateNetwork)
	im.vscodeCommands()
	im.noteRest("chat.agent.sandbox", "chat.tools.terminal.sandbox", "chat.tools.edits.autoApprove",
		"chat.tools.terminal.blockDetectedFileWrites", "chat.tools.terminal.autoApproveWorkspaceNpmScripts")
}

const openNetworkAdvice = "not imported: it opens the network in some versions only; set network.unrestricted if you mean that"

func (im *importer) vscodeSwitch() {
	for _, key := range []string{vscodeSandbox + "enabled", "chat.agent.sandbox", "chat.tools.terminal.sandbox.enabled"} {
		v, ok := im.take(key)
		on, isFlag := v.boolean()
		switch {
		case !ok:
		case v.String() == "allowNetwork":
			im.note(v, `"allowNetwork" was `+openNetworkAdvice)
		case v.String() == "off", isFlag && !on:
			im.note(v, sandboxIsOff)
		}
	}
}

func (im *importer) vscodeNetwork() {
	domains := func(kind string) []value {
		return im.list(vscodeSandbox+"network."+kind+"Domains", "chat.agent."+kind+"NetworkDomains", vscodeSandbox+kind+"NetworkDomains",
			"chat.agent.sandboxNetwork."+kind+"Domains", "chat.tools.terminal.sandbox.network."+kind+"Domains")
	}
	allowed, denied := domains("allowed"), domains("denied")
	if on, from, _ := im.flag(vscodeSandbox+"allowNetwork", false); on {
		im.note(from, openNetworkAdvice)
	}
	online, from, isSet := im.flag(vscodeSandbox+"network.allowNetwork", true)
	switch {
	case online && len(allowed) == 0 && len(denied) > 0:
		im.note(denied[0], `with only a deny list VS Code may allow every other host, and sbx allows none; add "*" to network.allowedDomains if you mean that`)
	case online && len(allowed) == 0 && isSet:
		im.note(from, "no domain is allowed, so sbx gives no network; list some under network.allowedDomains")
	}
	for _, entry := range allowed {
		if online {
			im.vscodeDomain(entry, profile.KeyAllowedDomains)
		} else {
			im.skip(entry, entry.String(), "network.allowNetwork is false")
		}
	}
	for _, entry := range denied {
		im.vscodeDomain(entry, profile.KeyDeniedDomains)
	}
}

func (im *importer) vscodeFiles() {
	here := "linux"
	if im.GOOS == "darwin" {
		here = "mac"
	}
	for _, system := range []string{"linux", "mac", "windows"} {
		blocks := []string{vscodeSandbox + "fileSystem." + system + ".", "chat.agent.sandboxFileSystem." + system + ".", "chat.tools.terminal.sandbox." + system + "FileSystem."}
		if system == here {
			for _, block := range blocks {
				im.filesystem(block, "")
			}
			continue
		}
		for _, v := range im.rest(blocks) {
			if im.take(v.key); !v.isEmpty() {
				im.note(v, "not imported: it is for %s, and this policy is for %s; --os chooses", system, here)
			}
		}
	}
	const configured = vscodeSandbox + "fileSystem.userConfiguredPaths."
	im.pathList(configured+"readwritePaths", profile.KeyAllowWrite, "")
	im.pathList(configured+"deniedPaths", profile.KeyDenyRead, "")
	before := len(im.paths)
	im.pathList(configured+"readonlyPaths", profile.KeyAllowRead, "")
	im.keepReadOnly(before, true)
	im.finishPaths()
}

// keepReadOnly adds a write denial to each path from index first on that the
// workspace or another grant would make writable.
func (im *importer) keepReadOnly(first int, workspaceIsWritable bool) {
	writable := map[string]bool{im.Workspace: workspaceIsWritable}
	for _, e := range im.paths[:first] {
		if e.key == profile.KeyAllowWrite {
			writable[im.absolute(e.path)] = true
		}
	}
	for _, e := range im.paths[first:] {
		for at := im.absolute(e.path); at != ""; at = access.Parent(at) {
			if writable[at] {
				im.paths = append(im.paths, pathEntry{e.from, profile.KeyDenyWrite, e.path})
				break
			}
		}
	}
}
