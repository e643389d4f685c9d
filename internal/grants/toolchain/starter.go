package toolchain

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/hostfs"
	"github.com/sbx-run/sbx/profile"
)

// Starter returns a first policy for the projects that Detect found, and what
// the user should know about it, not yet escaped.
func (t *Tools) Starter(projects []Project) (*profile.Document, []string) {
	document := &profile.Document{Comment: starterComment(projects)}
	var notices []string
	add := func(key profile.Key, value, comment string) {
		if err := document.Add(key, value, comment); err != nil {
			notices = append(notices, fmt.Sprintf("left out %s: %v", value, err))
		}
	}
	for _, name := range profile.EnvFiles(t.host.Workspace) {
		add(profile.KeyDenyRead, "./"+name, "may hold secrets; remove this line if your commands need it")
	}
	for _, project := range projects {
		for _, registry := range project.Registries {
			key, value := registry.rule()
			add(key, value, "the registry that "+registry.Tool+" is set to use")
		}
		for _, problem := range project.Problems {
			notices = append(notices, fmt.Sprintf("%s: %s; \"sbx learn -- COMMAND\" finds the hosts that a command needs", project.Toolchain, problem))
		}
	}
	return document, append(notices, t.projectRegistryNotices(projects)...)
}

func starterComment(projects []Project) string {
	found := "No toolchain was found."
	var names []string
	for _, project := range projects {
		names = append(names, project.Toolchain+" ("+strings.ReplaceAll(project.Marker, "\n", " ")+")")
	}
	if len(names) > 0 {
		found = "Found: " + strings.Join(names, ", ") + "."
	}
	return "What commands run with \"sbx exec\" may do here, beyond the defaults: they can\n" +
		"write to this directory, but cannot read your home or reach the network.\n" +
		found + "\n" +
		"After an edit, run \"sbx trust\". \"sbx policy show\" prints every rule in force."
}

// rule returns the narrowest entry that reaches the registry.
func (r Registry) rule() (profile.Key, string) {
	if r.Host == "localhost" || net.ParseIP(r.Host).IsLoopback() {
		return profile.KeyAllowPorts, r.Port
	}
	if r.Port != "80" && r.Port != "443" {
		return profile.KeyAllowedDomains, net.JoinHostPort(r.Host, r.Port)
	}
	return profile.KeyAllowedDomains, r.Host
}

// projectRegistryNotices names the registries that only the project asks for.
// The policy is trusted as it is written, so the project may not add to it.
func (t *Tools) projectRegistryNotices(projects []Project) []string {
	var seen, notices []string
	for _, project := range projects {
		for _, registry := range project.Registries {
			seen = append(seen, registry.Host)
		}
	}
	for _, name := range []string{".npmrc", ".yarnrc.yml", ".cargo/config.toml", "nuget.config", "NuGet.Config"} {
		content, _ := hostfs.ReadFile(t.host.Workspace+"/"+name, maxSettingsSize)
		for _, address := range urlsIn(strings.ReplaceAll(withoutUserinfo(string(content)), "=", " ")) {
			if u, err := url.Parse(address); err == nil && !slices.Contains(seen, u.Hostname()) && len(notices) < 10 {
				seen = append(seen, u.Hostname())
				notices = append(notices, fmt.Sprintf("the project's %s names %s; add it to network.allowedDomains if you trust it", name, u.Host))
			}
		}
	}
	return notices
}
