package sbpl

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const dataVolume = "/System/Volumes/Data"

// firmlinks are the directories of the data volume that also appear at the
// root, which is the only spelling that Seatbelt sees.
var firmlinks = [...]string{
	"/Applications", "/Library", "/Users", "/Volumes", "/cores", "/opt", "/private",
	"/usr/libexec/cups", "/usr/local", "/usr/share/snmp",
}

// privateAliases are symbolic links to their namesakes in /private.
var privateAliases = [...]string{"/etc", "/tmp", "/var"}

// canonical returns the spelling that Seatbelt sees. A rule with any other is
// accepted and never matches.
func canonical(name string) string {
	within := func(dir string) bool { return access.Within(name, dir) }
	if slices.ContainsFunc(privateAliases[:], within) {
		return "/private" + name
	}
	rest, onData := strings.CutPrefix(name, dataVolume)
	if onData && slices.ContainsFunc(firmlinks[:], func(dir string) bool { return access.Within(rest, dir) }) {
		return rest
	}
	return name
}

// Rules returns the path rules of a run, as Seatbelt must be given them.
func Rules(p *profile.Profile, run Run) *access.Rules {
	temp := access.Rule{Path: run.TempDir, Effect: access.AllowWrite, Class: access.Named, Origin: "built-in: temp directory"}
	var rules []access.Rule
	for _, rule := range append(slices.Clip(p.Files.All()), temp) {
		for _, spelling := range unicodeSpellings(canonical(rule.Path), rule.Effect) {
			rule.Path = spelling
			rules = append(rules, rule)
		}
	}
	return access.NewRules(rules, p.Files.FoldsCase())
}

// unicodeSpellings covers both ways to write a letter such as é. Apple's file
// systems take them for one name, and keep the one that the file was made with.
// A command chooses that for an absent file, so a denial also varies its last
// name alone.
func unicodeSpellings(name string, effect access.Effect) []string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r > '~' }) {
		return []string{name}
	}
	spellings := []string{name, norm.NFC.String(name), norm.NFD.String(name)}
	if !effect.Allows() {
		dir, last := path.Split(name)
		spellings = append(spellings, dir+norm.NFC.String(last), dir+norm.NFD.String(last))
	}
	return sortedSet(spellings)
}

func sortedSet(paths []string) []string {
	slices.Sort(paths)
	return slices.Compact(paths)
}
