package policyimport

import (
	"slices"
	"strings"
)

// noteRest names the settings below the prefixes that nothing has taken.
func (im *importer) noteRest(prefixes ...string) {
	for _, v := range im.rest(prefixes) {
		name := v.key[strings.LastIndexByte(v.key, '.')+1:]
		if on, isFlag := v.boolean(); v.isEmpty() || name == "$schema" || isFlag && !on && slices.Contains(offByDefault, name) {
			continue
		}
		reason, change := "sbx has no such setting", other
		if lower := strings.ToLower(v.key); slices.ContainsFunc(restrictingWords, func(word string) bool { return strings.Contains(lower, word) }) {
			change = lost
		}
		for _, advice := range advice {
			if slices.Contains(advice.names, name) {
				reason = advice.text
			}
		}
		im.notes.add(change, value{source: v.source, json: v.json}, "not imported: "+reason, v.key)
	}
}

// restrictingWords mark a setting that probably takes something away.
var restrictingWords = []string{"deny", "denied", "block", "filters", "only", "core", "checker", "ssh."}

// Notes that several tools need.
const (
	sandboxIsOff = "the sandbox is off there; sbx always confines, so the other settings now take effect"
	ownTemp      = "commands always get a temp directory of their own, and not the host's"
)

// offByDefault are switches whose "false" is what sbx does anyway.
var offByDefault = []string{
	"allowAllUnixSockets", "allowAppleEvents", "allowGitConfig", "allowLocalNetwork", "allowLocalOutbound", "disabled",
	"enableWeakerNestedSandbox", "enableWeakerNetworkIsolation", "defaultDenyRead", "strictDenyRead", "enableSharedBuildCache", "ignore_default_excludes",
}

var advice = []struct {
	names []string
	text  string
}{
	{[]string{"allowAllUnixSockets"}, "name each socket under network.allowSockets"},
	{[]string{"allowLocalNetwork"}, "name the ranges under network.allowAddresses, and local ports under network.allowPorts"},
	{[]string{"allowLocalOutbound", "allowLocalPorts"}, "name each port to be reached under network.allowPorts"},
	{[]string{"allowGitConfig"}, "add .git/config to filesystem.allowWrite if you mean it"},
	{[]string{"excludedCommands"}, "nothing runs outside the sandbox unasked; see sbx elevate"},
	{[]string{"defaultDenyRead", "strictDenyRead"}, "the system stays readable in sbx, though home is not"},
	{[]string{"allowDevToolAccess"}, "sbx always opens the toolchains on PATH for reading, and never their credentials"},
	{[]string{"enableSharedBuildCache"}, "sbx gives each workspace caches of its own"},
	{[]string{"ignore_default_excludes"}, "sbx withholds variables that look like secrets; name those that are needed under secrets or env.allow"},
	{[]string{"additionalDirectories"}, "add those that commands need to filesystem.allowWrite"},
	{[]string{"parentProxy", "upstreamProxy", "httpProxyPort", "socksProxyPort"}, "sbx runs its own proxy, and chains the one in HTTPS_PROXY"},
	{[]string{"deniedResolvedAddresses"}, "sbx refuses non-public addresses by default; put single addresses under network.deniedDomains"},
	{[]string{"autoApprove"}, "it governs the agent's own tools, not commands"},
}
