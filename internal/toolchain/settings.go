package toolchain

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// holdsCredential errs towards yes: the price is a setting that goes unused.
func holdsCredential(content string) bool {
	lower := strings.ToLower(content)
	for _, word := range []string{"token", "passw", "secret", "_auth", "authident", "authorization", "api_key", "apikey", "api-key"} {
		if strings.Contains(lower, word) {
			return true
		}
	}
	return withoutUserinfo(content) != content
}

// withoutUserinfo removes the user and password from each URL in text.
func withoutUserinfo(text string) string {
	pieces := strings.Split(text, "://")
	for i := 1; i < len(pieces); i++ {
		authority := pieces[i]
		if end := strings.IndexAny(authority, "/ \t\r\n"); end >= 0 {
			authority = authority[:end]
		}
		pieces[i] = pieces[i][strings.LastIndexByte(authority, '@')+1:]
	}
	return strings.Join(pieces, "://")
}

// keepSettings returns the lines of an INI-like file whose keys match one of the
// patterns, with its section headers and with no credentials in URLs.
func keepSettings(content, patterns string) string {
	var out strings.Builder
	keys := strings.Fields(patterns)
	keeping, indent := false, 0
	for line := range strings.Lines(content) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		depth := len(line) - len(strings.TrimLeft(line, " \t"))
		key, _, assigns := strings.Cut(trimmed, "=")
		switch {
		case trimmed[0] == '[' && strings.HasSuffix(trimmed, "]"):
			keeping = true
		case depth > indent && !assigns: // continues the previous value
		default:
			key = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(key), "[]"))
			indent = depth
			keeping = assigns && slices.ContainsFunc(keys, func(pattern string) bool {
				matches, _ := path.Match(pattern, key)
				return matches
			})
		}
		if line = withoutUserinfo(line[:depth] + trimmed); keeping && !holdsCredential(line) {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

// settingValue returns the last value of key in a file of key=value lines.
func settingValue(content, key string) (value string) {
	for line := range strings.Lines(content) {
		if name, rest, ok := strings.Cut(line, "="); ok && strings.TrimSpace(name) == key {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// Hints explains, after a command line of these words failed, which credentials its programs
// had to do without. It names no flag: sbx never suggests opening a credential.
func (t *Tools) Hints(files *access.Rules, words []string) []string {
	var hints []string
	for _, tc := range t.catalog {
		for _, s := range tc.settings {
			used := slices.IndexFunc(words, func(word string) bool { return slices.Contains(s.commands, filepath.Base(word)) })
			path := t.expand(s.path)
			if used < 0 || !holdsCredential(t.read(path)) || files.Decide(access.Read, t.resolve(path)).Allowed {
				continue
			}
			if access.Within(path, t.host.Home) {
				path = "~" + strings.TrimPrefix(path, t.host.Home)
			}
			hints = append(hints, fmt.Sprintf("%s ran without the credentials in %s, which would explain a 401 or 403 from a registry", filepath.Base(words[used]), path))
		}
	}
	return append(hints, t.msbuildHint(words)...)
}
