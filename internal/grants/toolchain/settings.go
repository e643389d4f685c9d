package toolchain

import (
	"encoding/xml"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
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
		url := pieces[i][:strings.IndexAny(pieces[i]+" ", " \t\r\n<\"")]
		authority, _, _ := strings.Cut(url, "/")
		// What follows the colon is no port if a password has a slash in it.
		_, port, _ := strings.Cut(authority[strings.LastIndexAny(authority, "@]")+1:], ":")
		if at := strings.IndexByte(url[len(authority):], '@'); at >= 0 && strings.Trim(port, "0123456789") != "" {
			authority = url[:len(authority)+at+1]
		}
		pieces[i] = pieces[i][strings.LastIndexByte(authority, '@')+1:]
	}
	return strings.Join(pieces, "://")
}

// hasKeyInURL reports whether a URL would hold a credential even without its user
// and password, as in "?token=" or "/auth/KEY/".
func hasKeyInURL(url string) bool {
	return holdsCredential(withoutUserinfo(url)) || strings.Contains(url, "/auth/")
}

// keepSettings returns the lines of an INI-like file whose keys match one of the
// patterns, with its section headers and with no credentials in URLs.
func keepSettings(content, patterns string) string {
	var out strings.Builder
	keys := strings.Fields(patterns)
	keeping, indent := false, 0
	for line := range strings.Lines(content) {
		trimmed := withoutComment(line)
		if trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		depth := len(line) - len(strings.TrimLeft(line, " \t"))
		key, _, assigns := strings.Cut(trimmed, "=")
		if name, _, ok := strings.Cut(trimmed, ": "); ok && len(name) < len(key) {
			key, assigns = name, true // pip's other spelling
		}
		switch {
		case trimmed[0] == '[' && strings.HasSuffix(trimmed, "]"):
			keeping = true
		case depth > indent && !assigns: // continues the previous value
		default:
			key = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(key), "[]"))
			indent = depth
			keeping = assigns && slices.ContainsFunc(keys, func(pattern string) bool {
				matches, _ := path.Match(pattern, key)
				if !matches {
					matches, _ = path.Match(pattern, strings.ReplaceAll(key, "_", "-"))
				}
				return matches
			})
		}
		if line = withoutUserinfo(line[:depth] + trimmed); keeping && !holdsCredential(line) {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

// referenceIn returns NAME for an .npmrc line such as //host/:_authToken=${NAME},
// which actions/setup-node writes. Such a line holds no secret.
func referenceIn(line string) (name string) {
	key, value, _ := strings.Cut(withoutComment(line), "=")
	registry, field, _ := strings.Cut(strings.TrimSpace(key), "/:")
	name, opens := strings.CutPrefix(strings.Trim(value, ` "`), "${")
	name, closes := strings.CutSuffix(name, "}")
	if !opens || !closes || !strings.HasPrefix(registry, "//") || hasKeyInURL(registry) || strings.Contains(registry, "@") ||
		!slices.Contains([]string{"_authToken", "_auth"}, field) || strings.ContainsAny(name, "${}") {
		return ""
	}
	return name
}

// keepReferences returns the lines that take a token from a variable which the
// command has. Yarn and pnpm refuse to start if it has not.
func (s *setup) keepReferences(content string) (lines string) {
	for line := range strings.Lines(content) {
		if name := referenceIn(line); name != "" && (s.env[name] != "" || slices.Contains(s.Brokered, name)) {
			lines += withoutComment(line) + "\n"
		}
	}
	return lines
}

func withoutReferences(content string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(content, "\n"), func(line string) bool { return referenceIn(line) != "" }), "\n")
}

// settingValue returns the last value of key in a file of key=value lines.
func settingValue(content, key string) (value string) {
	for line := range strings.Lines(content) {
		if name, rest, ok := strings.Cut(line, "="); ok && strings.TrimSpace(name) == key {
			value = withoutComment(rest)
		}
	}
	return value
}

// withoutComment trims a line, and drops a comment that follows a blank.
func withoutComment(line string) string {
	for _, start := range [...]string{" #", "\t#", " ;", "\t;"} {
		line, _, _ = strings.Cut(line, start)
	}
	return strings.TrimSpace(line)
}

// yamlValue returns the value of a key at the top level of a YAML file.
func yamlValue(content, key string) string {
	for line := range strings.Lines(content) {
		if rest, ok := strings.CutPrefix(line, key+":"); ok {
			return withoutComment(rest)
		}
	}
	return ""
}

// parseXML fills settings with what it can read of a file. The values that matter
// are ASCII, so whatever encoding the file declares is taken as it comes.
func parseXML[Settings mavenSettings | nugetSettings](content string, settings *Settings) {
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(content, "?")))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	_ = decoder.Decode(settings)
}

// formatXML leaves the users and passwords out of URLs.
func formatXML[Settings mavenSettings | nugetSettings](settings Settings) string {
	content, _ := xml.MarshalIndent(settings, "", " ") // these types cannot fail
	return withoutUserinfo(string(content)) + "\n"
}

// Credentials is a settings file of a program that may hold some.
type Credentials struct {
	Program, Path string
	// Closed says that the program had to do without it.
	Closed bool
	// References has, for each line that takes a variable, the host and the
	// variable's name, as in "//npm.example.com/ NPM_TOKEN". It holds no secret.
	References string
}

// Credentials returns those of the programs among the words of a command line.
func (t *Tools) Credentials(files *access.Rules, words []string) (found []Credentials) {
	for _, tc := range t.catalog {
		for _, s := range tc.settings {
			used := slices.IndexFunc(words, func(word string) bool { return slices.Contains(s.commands, filepath.Base(word)) })
			path := t.expand(s.path)
			if used < 0 || !holdsCredential(t.read(path)) {
				continue
			}
			file := Credentials{Program: filepath.Base(words[used]), Path: path, Closed: !files.Decide(access.Read, t.resolve(path)).Allowed}
			file.Closed = file.Closed && holdsCredential(withoutReferences(t.read(path))) // the copy has those
			for _, match := range regexp.MustCompile(`(?m)^(//[\w.-]+/)?.*\$\{(\w+)`).FindAllStringSubmatch(t.read(path), -1) {
				file.References += match[1] + " " + match[2] + "\n"
			}
			found = append(found, file)
		}
	}
	return found
}

// Hints explains, after a command line of these words failed, what its programs cannot do here.
func (t *Tools) Hints(words []string) []string {
	return slices.Concat(t.msbuildHint(runtime.GOOS, words), t.snapHints(words))
}
