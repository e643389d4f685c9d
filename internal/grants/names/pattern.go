// Package names matches the patterns of denyNames and maskNames, which have
// gitignore's syntax, and searches a workspace for the files that they name.
package names

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const maxPatternLength = 1024

// Pattern is one entry of a list, and who wrote it.
type Pattern struct{ Text, Origin string }

// IsException reports whether the pattern lifts earlier ones of its list.
func (p Pattern) IsException() bool { return strings.HasPrefix(p.Text, "!") }

// List is what one layer of a policy says under one key. As in a .gitignore,
// the last pattern that matches decides.
type List []Pattern

// Normalize returns the one spelling of a pattern. It refuses what git would take
// for a pattern that matches nothing, since a deny must not miss without a word.
func Normalize(text string) (string, error) {
	body, isException := strings.CutPrefix(text, "!")
	if len(body) > maxPatternLength {
		return "", fmt.Errorf("the pattern is longer than the limit of %d bytes", maxPatternLength)
	}
	if strings.HasPrefix(body, "./") {
		body = body[1:]
	}
	if err := checkPattern(body); err != nil {
		return "", fmt.Errorf("%q %w", text, err)
	}
	if strings.HasPrefix(body, "#") { // a comment in a file, but a name here
		body = `\` + body
	}
	if isException {
		body = "!" + body
	}
	return body, nil
}

// syntax finds escaped punctuation and bracket expressions, inside which no
// character is a mistake.
var syntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\[^\pL\pN./]|\[[!^]?(?:\[:[a-z]+:\]|\\.|[^/\\])(?:\[:[a-z]+:\]|\\.|[^\]/\\])*\]`)
})

func checkPattern(body string) error {
	plain := body
	if strings.ContainsAny(body, `[\`) {
		plain = syntax().ReplaceAllString(body, "x")
	}
	segments := strings.Split(strings.TrimSuffix(strings.TrimPrefix(plain, "/"), "/"), "/")
	switch {
	case strings.ContainsFunc(body, func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Cf, r) }):
		return errors.New("holds a line break or an invisible character; give one pattern for each entry")
	case segments[0] == "~" || strings.HasPrefix(plain, "$") || slices.Contains(segments, ".."):
		return errors.New("leaves the workspace, and patterns apply only inside it; name the path under denyRead")
	case slices.Contains(segments, "") || slices.Contains(segments, "."):
		return errors.New("has an empty name or a . between slashes, and would match nothing; remove it")
	case strings.Contains(plain, `\`):
		return errors.New("holds a backslash that escapes nothing; separate directories with /, and write a dot as it is")
	case strings.Contains(plain, "["):
		return errors.New(`has a [ that is not closed; close it, or write \[ for the character`)
	case strings.Contains(plain, ",") || strings.Contains(plain, " - ") || strings.Contains(plain, " *"):
		return errors.New(`looks like several patterns in one; give each its own entry or flag, or write \ before the comma or space`)
	case plain != strings.TrimSpace(plain):
		return errors.New("starts or ends with white space; remove it")
	case strings.HasPrefix(plain, "“") || strings.HasPrefix(plain, "‘"):
		return errors.New("starts with a typographic quote; use a straight one")
	}
	return nil
}

// Literal returns the pattern that matches exactly this text.
func Literal(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if strings.IndexByte(`\*?[!#$~, `, c) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	return out.String()
}

// Below returns a pattern that has a slash as it reads in a .gitignore in dir, a
// relative path. A bare name matches at any depth, and stays as it is.
func (p Pattern) Below(dir string) Pattern {
	body, isException := strings.CutPrefix(p.Text, "!")
	if IsAnchored(body) && !strings.HasPrefix(body, "**/") {
		p.Text = "/" + Literal(dir) + "/" + strings.TrimPrefix(body, "/")
		if isException {
			p.Text = "!" + p.Text
		}
	}
	return p
}

// Inside turns a pattern for directories, such as "!dist/", into one for all that they hold.
func (p Pattern) Inside() string {
	body := strings.TrimPrefix(p.Text, "!")
	sign := p.Text[:len(p.Text)-len(body)]
	if !IsAnchored(body) {
		sign += "**/"
	}
	return sign + strings.TrimSuffix(body, "/") + "/**"
}

// IsAnchored reports whether a pattern counts from the root, as one with a slash before its end does.
func IsAnchored(body string) bool { return strings.Contains(strings.TrimSuffix(body, "/"), "/") }
