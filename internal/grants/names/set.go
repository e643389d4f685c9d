package names

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
	"github.com/sbx-run/sbx/profile/access"
)

// Policy is all that a policy says about names, as plain data.
type Policy struct {
	// Root is the workspace, from which patterns count.
	Root       string
	FoldCase   bool
	Deny, Mask []List
}

// Set is a Policy that is ready to match. It never changes, and makes no system call.
type Set struct {
	Policy
	deny, mask []matcher
}

// matcher is one List.
type matcher struct {
	list List
	// all is the list as one ignore file, and each its patterns one by one, less any "!".
	all  *gitfile.Ignore
	each []*gitfile.Ignore
	// spared are the directories in which the list's last exceptions leave nothing to match.
	spared *gitfile.Ignore
	// ways are the directories that a pattern passes through by name, and
	// exceptedWays those that an exception does.
	ways, exceptedWays *gitfile.Ignore
}

// Compile prepares the patterns, which must have been through [Normalize].
func (p Policy) Compile() *Set {
	s := &Set{Policy: p}
	for _, list := range p.Deny {
		s.deny = append(s.deny, s.compile(list))
	}
	for _, list := range p.Mask {
		s.mask = append(s.mask, s.compile(list))
	}
	return s
}

func (s *Set) compile(list List) matcher {
	m := matcher{list: list}
	var all, spared, ways, exceptedWays []string
	for _, pattern := range list {
		text := s.key(pattern.Text)
		body, isException := strings.CutPrefix(text, "!")
		all = append(all, text)
		if strings.HasPrefix(body, "!") {
			body = `\` + body
		}
		m.each = append(m.each, parse(body))
		if !isException {
			spared, ways = nil, append(ways, directoriesOf(body)...)
			continue
		}
		exceptedWays = append(exceptedWays, directoriesOf(body)...)
		if dir, isTree := strings.CutSuffix(body, "/**"); isTree {
			spared = append(spared, "/"+strings.TrimPrefix(dir, "/"))
		}
	}
	m.all, m.spared, m.ways, m.exceptedWays = parse(all...), parse(spared...), parse(ways...), parse(exceptedWays...)
	return m
}

// directoriesOf returns a pattern for each directory that a pattern names on its way.
func directoriesOf(pattern string) (dirs []string) {
	segments := strings.Split(strings.Trim(pattern, "/"), "/")
	for i, segment := range segments[:len(segments)-1] {
		if segment != "**" {
			dirs = append(dirs, "/"+strings.Join(segments[:i+1], "/"))
		}
	}
	return dirs
}

func parse(lines ...string) *gitfile.Ignore {
	return (*gitfile.Ignore)(nil).Push(".", []byte(strings.Join(lines, "\n")))
}

// key is the spelling under which names are compared. Unlike git it takes both
// ways to write an accent for one, as a denied path does.
func (s *Set) key(text string) string {
	text = norm.NFC.String(text)
	if s.FoldCase {
		return strings.ToLower(strings.ToUpper(text))
	}
	return text
}

// match returns the pattern that names a key, leaving its directories aside.
func match(lists []matcher, key string, isDir bool) (Pattern, bool) {
	for i := range lists {
		m := &lists[i]
		if !m.all.Ignores(key, isDir) {
			continue
		}
		for at, one := range slices.Backward(m.each) {
			if one.Ignores(key, isDir) {
				return m.list[at], true
			}
		}
	}
	return Pattern{}, false
}

// relative returns the key of a path below the root.
func (s *Set) relative(path string) (key string, inside bool) {
	root := strings.TrimSuffix(s.key(s.Root), "/") + "/"
	if key, inside = strings.CutPrefix(s.key(path), root); !inside {
		return "", false
	}
	return key, key != ""
}

// gitDatabase are the directories whose entries git names after hashes and
// branches. Hiding one would break the repository, so no pattern applies there.
var gitDatabase = []string{".git/objects", ".git/refs", ".git/logs"}

func inGitDatabase(key string) bool {
	return strings.HasPrefix(key, ".git/") && slices.ContainsFunc(gitDatabase, func(dir string) bool { return paths.Within(key, dir) })
}

// Denies returns the rule by which denyNames covers an absolute path or a
// directory above it.
func (s *Set) Denies(path string, isDir bool) (access.Rule, bool) {
	key, inside := s.relative(path)
	if !inside || inGitDatabase(key) {
		return access.Rule{}, false
	}
	for end := range len(key) + 1 {
		if end < len(key) && key[end] != '/' {
			continue
		}
		if pattern, ok := match(s.deny, key[:end], isDir || end < len(key)); ok {
			return pattern.Rule(path, access.DeniedName), true
		}
	}
	return access.Rule{}, false
}

// DeniesAnything is [Set.Denies] for a path that may be a file or a directory.
// It has the type that [access.Rules.WithPatterns] takes.
func (s *Set) DeniesAnything(path string) (access.Rule, bool) {
	rule, ok := s.Denies(path, false)
	if ok {
		_, ok = s.Denies(path, true)
	}
	return rule, ok
}

// Masks returns the rule by which maskNames covers a file. A mask is about
// content, so a directory with a matching name, such as a Python environment
// called .env, does not pass the match on to its files.
func (s *Set) Masks(path string) (access.Rule, bool) {
	if key, inside := s.relative(path); inside && !inGitDatabase(key) {
		if pattern, ok := match(s.mask, key, false); ok {
			return pattern.Rule(path, access.MaskedName), true
		}
	}
	return access.Rule{}, false
}

// Covers reports whether a file is denied or masked.
func (s *Set) Covers(path string) bool {
	_, denied := s.Denies(path, false)
	_, masked := s.Masks(path)
	return denied || masked
}

// Rule returns the deny that the pattern puts on a path.
func (p Pattern) Rule(path string, purpose access.Purpose) access.Rule {
	key := "denyNames "
	if purpose == access.MaskedName {
		key = "maskNames "
	}
	return access.Rule{Path: path, Effect: access.DenyRead, Class: access.Named, Origin: key + p.Text + ", " + p.Origin, Purpose: purpose}
}
