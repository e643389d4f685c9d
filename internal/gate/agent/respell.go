package agent

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// The functions here put other agents' rules for files and hosts into Claude Code's
// format, so that one translation serves for all.

// claudeSettings is the part of Claude Code's format that is about files and hosts.
type claudeSettings struct {
	Sandbox     json.RawMessage `json:"sandbox,omitempty"`
	Permissions struct {
		Ask  []string `json:"ask,omitempty"`
		Deny []string `json:"deny,omitempty"`
	} `json:"permissions"`
	// unspelled are rules that this format has no words for.
	unspelled []string
}

func respellClaude(content []byte) (settings claudeSettings, err error) {
	err = unmarshalJSONC(content, &settings)
	// The rules for other tools go on working as they are.
	isOther := func(entry string) bool {
		argument, ok := toolArgument(entry, "Read", "Edit", "Write", "WebFetch")
		return !ok || argument == ""
	}
	settings.Permissions.Ask = slices.DeleteFunc(settings.Permissions.Ask, isOther)
	denies := settings.Permissions.Deny
	settings.Permissions.Deny = nil
	for _, entry := range denies {
		// A no-break space may be a slip, or part of a file's name.
		for _, entry := range slices.Compact([]string{entry, plainSpaces(entry)}) {
			// Claude Code ignores a path under Write, but what the user meant is plain.
			if path, ok := toolArgument(entry, "Write"); ok {
				entry = "Edit(" + path + ")"
			}
			if !isOther(entry) {
				settings.Permissions.Deny = append(settings.Permissions.Deny, entry)
			}
		}
	}
	return settings, err
}

// denyPath takes a glob in which a leading slash is the root.
func (s *claudeSettings) denyPath(tool, glob string) {
	if strings.HasPrefix(glob, "/") {
		glob = "/" + glob
	}
	s.Permissions.Deny = append(s.Permissions.Deny, tool+"("+glob+")")
}

func (s *claudeSettings) denyHost(host string) {
	s.Permissions.Deny = append(s.Permissions.Deny, "WebFetch(domain:"+host+")")
}

// isCatchAll reports whether a rule turns a tool off. For commands that would close
// the whole workspace, which the user did not ask for.
func isCatchAll(glob string) bool { return strings.Trim(glob, "*/") == "" }

func respellCursor(content []byte) (settings claudeSettings, err error) {
	var cursor claudeSettings
	err = unmarshalJSONC(content, &cursor)
	for _, entry := range cursor.Permissions.Deny {
		argument, ok := toolArgument(entry, "Read", "Write", "WebFetch")
		switch tool := strings.TrimSpace(entry); {
		case !ok:
		case isCatchAll(argument):
			settings.unspelled = append(settings.unspelled, entry)
		case strings.HasPrefix(tool, "Read"):
			settings.denyPath("Read", argument)
		case strings.HasPrefix(tool, "Write"):
			settings.denyPath("Edit", argument)
		default:
			settings.denyHost(argument)
		}
	}
	return settings, err
}

func respellOpenCode(content []byte) (settings claudeSettings, err error) {
	var all object
	if err := unmarshalJSONC(content, &all); err != nil {
		return settings, err
	}
	rules, err := openCodeRules(all)
	for _, rule := range rules {
		tool, isAboutPaths := map[string]string{"read": "Read", "edit": "Edit", "external_directory": ""}[rule.Action]
		switch {
		case !isAboutPaths || rule.Effect == "allow":
		case rule.Effect == "deny" && tool != "" && !isCatchAll(rule.Resource):
			// Its * also crosses directories.
			glob := regexp.MustCompile(`^\*+/`).ReplaceAllString(rule.Resource, "**/")
			settings.denyPath(tool, regexp.MustCompile(`/\*$`).ReplaceAllString(glob, "/**"))
		default:
			settings.unspelled = append(settings.unspelled, fmt.Sprintf("%s %q: %s", rule.Action, rule.Resource, rule.Effect))
		}
	}
	return settings, err
}

func respellCopilot(content []byte) (settings claudeSettings, err error) {
	var all object
	err = unmarshalJSONC(content, &all)
	for _, url := range all.texts("deniedUrls", "denied_urls") {
		if domain, err := profile.ParseDomain(url); err == nil {
			settings.denyHost(domain.String())
		} else {
			settings.unspelled = append(settings.unspelled, url)
		}
	}
	return settings, err
}
