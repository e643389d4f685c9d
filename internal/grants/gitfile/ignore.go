// Package gitfile parses two of git's formats: ignore rules and the index. It
// runs no git, touches no file, and expects hostile input.
package gitfile

import (
	"strings"
	"unicode"
)

// Ignore is a stack of ignore files. The nil stack ignores nothing.
type Ignore struct {
	outer    *Ignore
	prefix   string // the file's directory and a slash; empty at the top
	patterns []pattern
}

type pattern struct {
	// segments has one element unless the pattern is anchored.
	segments []string
	anchored bool
	negated  bool
	dirOnly  bool
	// tail is the literal text that every match ends with. It rejects most
	// names without running the matcher.
	tail string
}

// Push returns the stack with one more ignore file, which overrides the others.
// dir is the directory that the file applies to, "." for the top.
func (s *Ignore) Push(dir string, content []byte) *Ignore {
	next := &Ignore{outer: s}
	if dir != "." {
		next.prefix = dir + "/"
	}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(content), "\ufeff"), "\n") {
		if p, ok := parsePattern(strings.TrimSuffix(line, "\r")); ok {
			next.patterns = append(next.patterns, p)
		}
	}
	if len(next.patterns) == 0 {
		return s
	}
	return next
}

// parsePattern differs from git in that a slash inside brackets ends the
// segment, so such a pattern matches nothing.
func parsePattern(line string) (p pattern, ok bool) {
	if strings.HasPrefix(line, "#") {
		return p, false
	}
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		trimmed += " "
	}
	line, p.negated = strings.CutPrefix(trimmed, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	line = strings.TrimPrefix(line, "/")
	if strings.Contains(line, `\/`) {
		line = strings.NewReplacer(`\\`, `\\`, `\/`, "/").Replace(line)
	}
	p.segments = strings.Split(line, "/")
	p.tail = line[strings.LastIndexAny(line, `*?]\/`)+1:]
	if last := len(p.segments) - 1; p.anchored && isGlobstar(p.segments[last]) {
		// "a/**" matches what is inside a, but not a itself.
		p.segments = append(p.segments[:last], "*", "**")
	}
	return p, line != ""
}

// Ignores reports whether the rules exclude path. It does not look at the
// path's parents: the caller knows already whether those are excluded.
func (s *Ignore) Ignores(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; s != nil; s = s.outer {
		for i := len(s.patterns) - 1; i >= 0; i-- {
			p := &s.patterns[i]
			switch {
			case p.dirOnly && !isDir, !strings.HasSuffix(name, p.tail):
			case p.anchored && matchPath(p.segments, path[len(s.prefix):]),
				!p.anchored && matchName(p.segments[0], name):
				return !p.negated
			}
		}
	}
	return false
}

func isGlobstar(segment string) bool {
	return len(segment) >= 2 && strings.Trim(segment, "*") == ""
}

// matchPath and matchName go back only to the latest star, so no pattern can
// make them take exponential time.
func matchPath(segments []string, path string) bool {
	at, starAt, starPath := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case at < len(segments) && isGlobstar(segments[at]):
			at++
			starAt, starPath = at, path
		case at < len(segments) && matchName(segments[at], name):
			at, path = at+1, rest
		case starAt >= 0:
			_, starPath, _ = strings.Cut(starPath, "/")
			at, path = starAt, starPath
		default:
			return false
		}
	}
	for at < len(segments) && isGlobstar(segments[at]) {
		at++
	}
	return at == len(segments)
}

func matchName(glob, name string) bool {
	var starGlob, starName string
	for name != "" {
		if strings.HasPrefix(glob, "*") {
			glob = glob[1:]
			starGlob, starName = glob, name
		} else if rest, ok := matchByte(glob, name[0]); ok {
			glob, name = rest, name[1:]
		} else if starName != "" {
			starName = starName[1:]
			glob, name = starGlob, starName
		} else {
			return false
		}
	}
	return strings.Trim(glob, "*") == ""
}

// matchByte matches c against the first element of glob and returns the rest.
func matchByte(glob string, c byte) (rest string, ok bool) {
	switch {
	case glob == "":
		return "", false
	case glob[0] == '?':
		return glob[1:], true
	case glob[0] == '[':
		return matchSet(glob[1:], c)
	}
	literal, rest, ok := cutLiteral(glob)
	return rest, ok && literal == c
}

func cutLiteral(glob string) (c byte, rest string, ok bool) {
	if glob = strings.TrimPrefix(glob, `\`); glob == "" {
		return 0, "", false
	}
	return glob[0], glob[1:], true
}

// matchSet matches c against a bracket expression, given without its "[".
func matchSet(glob string, c byte) (rest string, ok bool) {
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	found := false
	for first := true; first || !strings.HasPrefix(glob, "]"); first = false {
		if inner, isClass := strings.CutPrefix(glob, "[:"); isClass {
			if class, after, closed := strings.Cut(inner, ":]"); closed {
				found, glob = found || inClass(class, rune(c)), after
				continue
			}
		}
		var low byte
		if low, glob, ok = cutLiteral(glob); !ok {
			return "", false
		}
		high := low
		if len(glob) > 1 && glob[0] == '-' && glob[1] != ']' {
			high, glob, _ = cutLiteral(glob[1:])
		}
		found = found || c == low || low <= c && c <= high
	}
	return glob[1:], found != negated
}

func inClass(class string, c rune) bool {
	if c > unicode.MaxASCII {
		return false
	}
	switch class {
	case "alnum":
		return unicode.IsLetter(c) || unicode.IsDigit(c)
	case "alpha":
		return unicode.IsLetter(c)
	case "blank":
		return c == ' ' || c == '\t'
	case "cntrl":
		return unicode.IsControl(c)
	case "digit":
		return unicode.IsDigit(c)
	case "graph":
		return unicode.IsPrint(c) && c != ' '
	case "lower":
		return unicode.IsLower(c)
	case "print":
		return unicode.IsPrint(c)
	case "punct":
		return unicode.IsPunct(c) || unicode.IsSymbol(c)
	case "space":
		return unicode.IsSpace(c)
	case "upper":
		return unicode.IsUpper(c)
	case "xdigit":
		return strings.ContainsRune("0123456789abcdefABCDEF", c)
	}
	return false
}
