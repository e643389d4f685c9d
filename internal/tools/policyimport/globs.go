package policyimport

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	globCharacters = "*?[{"
	// Each glob may list directories, and match all that they hold.
	maxGlobs       = 500
	maxGlobMatches = 10_000
)

// globPath translates a path in which * stays within a name and ** crosses
// directories. A grant that is not a whole directory is left out.
func (im *importer) globPath(from value, key profile.Key, pattern string) {
	pattern = strings.Replace(pattern, "${workspaceFolder}", ".", 1)
	if rest, ok := strings.CutPrefix(pattern, "${HOME}"); ok {
		pattern = "~" + rest
	}
	if len(pattern) > maxPathLength || strings.HasPrefix(pattern, "${") {
		im.literalPath(from, key, pattern) // which says what is wrong
		return
	}
	if before, choices, after, ok := cutBraces(pattern); ok && isDeny(key) && im.spendGlob(from, 0) {
		for _, choice := range choices {
			im.globPath(from, key, before+choice+after)
		}
		return
	}
	endings := []string{"/**/*", "/**"}
	if isDeny(key) {
		endings = append(endings, "/*")
	}
	path := pattern
	if path != "" && path[0] == '*' {
		path = "./" + path
	}
	for _, ending := range endings {
		if dir, ok := strings.CutSuffix(path, ending); ok {
			path = dir + "/"
			break
		}
	}
	switch {
	case !strings.ContainsAny(path, globCharacters):
		im.literalPath(from, key, path)
	case !isDeny(key):
		im.skip(from, pattern, "a grant cannot be a glob; name each path")
	case im.spendGlob(from, 0):
		im.globs = append(im.globs, pathEntry{from, key, path})
	}
}

// cutBraces splits a glob around its first {a,b}.
func cutBraces(glob string) (before string, choices []string, after string, ok bool) {
	inner, after, closed := strings.Cut(glob, "}")
	open := strings.LastIndexByte(inner, '{')
	if !closed || open < 0 || !strings.Contains(inner[open:], ",") {
		return "", nil, "", false
	}
	return inner[:open], strings.Split(inner[open+1:], ","), after, true
}

// spendGlob counts a glob, or else its matches, and reports whether the import goes on.
func (im *importer) spendGlob(from value, matches int) bool {
	if im.globMatches += matches; matches == 0 {
		im.globCount++
	}
	if im.globCount > maxGlobs || im.globMatches > maxGlobMatches {
		im.fail(from, fmt.Errorf("the denies are over the limit of %d globs or %d matching files; deny directories instead", maxGlobs, maxGlobMatches))
	}
	return im.err == nil
}

// finishGlobs translates the denies that are globs. In the workspace a read deny
// becomes a name pattern. sbx has no pattern for writes or for other places, so
// there today's matches are denied.
func (im *importer) finishGlobs() {
	var unwritable names.List
	var first value
	var grants []pathEntry
	for _, e := range im.paths {
		if !isDeny(e.key) {
			grants = append(grants, pathEntry{e.from, e.key, im.absolute(e.path)})
		}
	}
	for _, e := range im.globs {
		patterns, outside := im.splitAtWorkspace(e.path)
		for _, pattern := range patterns {
			text, err := names.Normalize(pattern)
			switch {
			case err != nil:
				im.leaveOut(e.from, e.key, e.path, err.Error())
			case e.key == profile.KeyDenyRead:
				im.add(e.from, profile.KeyDenyNames, text, "")
			default:
				unwritable, first = append(unwritable, names.Pattern{Text: text}), e.from
				im.lose(e.from, "sbx has no patterns for writes, so denyWrite lists only what matches today, outside node_modules; "+
					"denyNames or maskNames would also cover later files, but hide them too", e.from.String())
				if name := strings.TrimSuffix(text, "/"); !strings.ContainsAny(name, globCharacters+`/\`) {
					im.literalPath(e.from, e.key, "./"+name)
				}
			}
		}
		if outside {
			im.denyOutside(e, grants)
		}
	}
	if len(unwritable) == 0 || im.err != nil || !safefile.IsDir(im.Workspace) {
		return
	}
	found, err := names.Policy{Root: im.Workspace, Deny: []names.List{append(unwritable, names.Pattern{Text: "!**/node_modules/**"})}}.Compile().Search(nil)
	if err != nil {
		im.fail(first, err)
	}
	for _, match := range found.Rules {
		im.literalPath(first, profile.KeyDenyWrite, "."+match.Path[len(im.Workspace):])
	}
}

// splitAtWorkspace returns the name patterns that match in the workspace what a
// glob does, and whether the glob also matches elsewhere.
func (im *importer) splitAtWorkspace(glob string) (patterns []string, outside bool) {
	const start = "\x00" // stands for the workspace's names, which may hold glob characters
	whole := im.absolute(glob)
	if rest, inside := strings.CutPrefix(whole, im.Workspace+"/"); inside {
		whole = start + "/" + rest
	}
	remainders := [][]string{strings.Split(strings.TrimPrefix(whole, "/"), "/")}
	names := strings.Split(im.Workspace[1:], "/")
	if outside = remainders[0][0] != start; !outside {
		names = []string{start}
	}
	for _, name := range names {
		remainders = consume(remainders, name)
	}
	for _, rest := range remainders {
		pattern := "/" + strings.Join(rest, "/")
		if len(rest) == 2 && rest[0] == "**" {
			pattern = rest[1]
		} else if len(rest) > 2 && rest[0] == "**" {
			pattern = pattern[1:]
		}
		if pattern[0] == '!' {
			pattern = `\` + pattern
		}
		if strings.HasSuffix(glob, "/") {
			pattern += "/"
		}
		if len(rest) > 0 {
			patterns = append(patterns, pattern)
		}
	}
	return patterns, outside
}

// consume returns what is left of each glob once it has matched one more directory.
// The globs are ends of one list, so their lengths tell them apart.
func consume(globs [][]string, name string) (left [][]string) {
	for _, glob := range globs {
		for ; len(glob) > 0 && glob[0] == "**"; glob = glob[1:] {
			left = append(left, glob)
		}
		if len(glob) == 0 {
			continue
		}
		if matches, _ := path.Match(glob[0], name); matches {
			left = append(left, glob[1:])
		}
	}
	slices.SortFunc(left, func(a, b []string) int { return len(b) - len(a) })
	return slices.CompactFunc(left, func(a, b []string) bool { return len(a) == len(b) })
}

// denyOutside denies what a glob matches today without going into depth.
func (im *importer) denyOutside(e pathEntry, grants []pathEntry) {
	matches := im.glob(filepath.Clean(strings.ReplaceAll(e.path, "/**/", "/")))
	if len(matches) > 0 && !im.spendGlob(e.from, len(matches)) {
		return
	}
	for _, match := range matches {
		im.literalPath(e.from, e.key, match)
	}
	fixed := im.absolute(filepath.Dir(e.path[:strings.IndexAny(e.path, globCharacters)] + "x"))
	isOpened := slices.ContainsFunc(grants, func(grant pathEntry) bool {
		overlaps := access.Within(grant.path, fixed) || access.Within(fixed, grant.path)
		return overlaps && !access.Within(grant.path, im.Workspace) && (e.key == profile.KeyDenyRead || grant.key == profile.KeyAllowWrite)
	})
	switch {
	case isOpened || e.key == profile.KeyDenyRead && !access.Within(fixed, im.Home):
		im.lose(e.from, "patterns hold only in the workspace; elsewhere just today's nearest matches are denied, so name any other path", e.from.String())
	case e.key == profile.KeyDenyRead:
		im.notes.add(other, e.from, "patterns hold only in the workspace, but sbx hides the rest of home anyway, apart from toolchains", e.from.String())
	}
}

// glob returns today's matches, spelled from the same base as the pattern.
func (im *importer) glob(pattern string) []string {
	// A pattern such as /*/*/*/* would list much of the disk.
	if strings.ContainsAny(filepath.Dir(filepath.Dir(pattern)), globCharacters) {
		return nil
	}
	base, written := im.Workspace+"/", "./"
	if rest, ok := strings.CutPrefix(strings.Replace(pattern, "$HOME/", "~/", 1), "~/"); ok {
		base, written, pattern = im.Home+"/", "~/", rest
	} else if filepath.IsAbs(pattern) {
		base, written = "", ""
	}
	quote := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	matches, _ := filepath.Glob(quote.Replace(base) + pattern)
	for i, match := range matches {
		if rest, ok := strings.CutPrefix(match, base); ok {
			matches[i] = written + rest
		}
	}
	return matches
}
