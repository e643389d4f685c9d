package starter

import (
	"fmt"
	"net"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
)

// propose returns a first policy for the projects that Detect found, and what
// the user should know about it, not yet escaped.
func propose(projects []toolchain.Project) (*profile.Document, []string) {
	document := &profile.Document{Comment: starterComment(projects)}
	var notices []string
	add := func(key profile.Key, value, comment string) {
		if err := document.Add(key, value, comment); err != nil {
			notices = append(notices, fmt.Sprintf("left out %s: %v", value, err))
		}
	}
	comment := "commands read these with placeholders for their secrets"
	for _, pattern := range profile.EnvPatterns() {
		add(profile.KeyMaskNames, pattern, comment)
		comment = ""
	}
	for _, project := range projects {
		for _, registry := range project.Registries {
			key, value := ruleFor(registry)
			add(key, value, "the registry that "+registry.Tool+" is set to use")
		}
		for _, problem := range project.Problems {
			notices = append(notices, fmt.Sprintf("%s: %s; \"sbx learn -- COMMAND\" finds the hosts that a command needs", project.Toolchain, problem))
		}
	}
	return document, notices
}

func starterComment(projects []toolchain.Project) string {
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

// ruleFor returns the narrowest entry that reaches the registry.
func ruleFor(r toolchain.Registry) (profile.Key, string) {
	if r.Host == "localhost" || net.ParseIP(r.Host).IsLoopback() {
		return profile.KeyAllowPorts, r.Port
	}
	if r.Port != "80" && r.Port != "443" {
		return profile.KeyAllowedDomains, net.JoinHostPort(r.Host, r.Port)
	}
	return profile.KeyAllowedDomains, r.Host
}
