package profile

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Servers disagree about what a path means: whether %2f separates segments, how
// often it is decoded, and whether ";x" or an empty segment counts. The proxy
// forwards a path unchanged, so it reads it in each of those ways. An allow rule
// must match in all of them, and a deny rule in any.

const (
	maxPatternLength = 1024
	// maxDecodings is how many times a path may have been percent-encoded.
	maxDecodings = 3
)

// pathReadings holds a path's segments as each kind of server finds them.
type pathReadings [4][]string

func readPath(path string) (readings pathReadings, err error) {
	if !strings.HasPrefix(path, "/") {
		return readings, errors.New("the path does not start with /")
	}
	path = path[1:]
	plain := decodeFully(path)
	switch {
	case percentDecode(plain) != plain:
		return readings, errors.New("the path is percent-encoded too many times")
	case !utf8.ValidString(plain) || strings.ContainsFunc(plain, unicode.IsControl):
		return readings, errors.New("the path holds a control character or bytes that are not UTF-8")
	case strings.Contains(plain, `\`):
		return readings, errors.New("the path holds a backslash, which some servers read as /")
	}
	literal := strings.Split(path, "/")
	for i := range literal {
		literal[i] = percentDecode(literal[i])
	}
	readings = pathReadings{
		literal,
		segments(percentDecode(path)),
		segments(decodeFully(withoutParameters(path))),
		segments(withoutParameters(plain)),
	}
	for _, reading := range readings {
		if slices.ContainsFunc(reading, func(segment string) bool { return segment != "" && strings.Trim(segment, ". ") == "" }) {
			return readings, errors.New("the path holds a . or .. segment")
		}
	}
	return readings, nil
}

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// withoutParameters drops ";name=value" from each segment, as Java's servers do.
func withoutParameters(path string) string {
	parts := strings.Split(path, "/")
	for i := range parts {
		parts[i], _, _ = strings.Cut(parts[i], ";")
	}
	return strings.Join(parts, "/")
}

func decodeFully(text string) string {
	for range maxDecodings {
		text = percentDecode(text)
	}
	return text
}

// percentDecode keeps a % that starts no escape, where net/url would give up on the rest.
func percentDecode(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if value, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(value), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

// queryParameters yields names and values as the most forgiving server reads
// them: decoded, trimmed and in lower case.
func queryParameters(query string) iter.Seq2[string, string] {
	plain := func(text string) string {
		return strings.ToLower(strings.Trim(decodeFully(text), " +"))
	}
	return func(yield func(name, value string) bool) {
		for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
			if name, value, _ := strings.Cut(pair, "="); !yield(plain(name), plain(value)) {
				return
			}
		}
	}
}

// requestPattern is a rule such as "GET /v1/**".
type requestPattern struct {
	text, method string
	path         pathReadings
}

func parseRequestPattern(text string) (requestPattern, error) {
	words := strings.Fields(text)
	if len(text) > maxPatternLength {
		return requestPattern{}, fmt.Errorf("the rule is longer than the limit of %d bytes", maxPatternLength)
	}
	if len(words) != 2 || words[0] != "*" && strings.Trim(strings.ToUpper(words[0]), "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return requestPattern{}, fmt.Errorf("%q is not a request rule; write one method or *, then a path, as in \"GET /v1/**\"", text)
	}
	method, path := strings.ToUpper(words[0]), words[1]
	readings, err := readPath(path)
	switch {
	case err != nil:
	case strings.ContainsAny(path, "?#"):
		err = errors.New("a rule sees only the path; leave out the ? or # and what follows")
	case strings.Count(decodeFully(path), "*") != strings.Count(path, "*"):
		err = errors.New("a rule cannot name an encoded *; write * itself")
	case slices.ContainsFunc(readings[0], func(segment string) bool { return segment != "**" && strings.Contains(segment, "**") }):
		err = errors.New("** stands for whole segments; write /** or a single *")
	}
	if err != nil {
		return requestPattern{}, fmt.Errorf("%q is not a request rule: %w", text, err)
	}
	return requestPattern{method + " " + path, method, readings}, nil
}

func (p requestPattern) coversMethod(method string) bool {
	return p.method == "*" || p.method == method || p.method == "GET" && method == "HEAD"
}

// surelyMatches reports whether every server would take the request for one of the pattern's.
func (p requestPattern) surelyMatches(method string, path pathReadings) bool {
	for i := range path {
		if !p.coversMethod(method) || !matchesSegments(p.path[i], path[i], matches) {
			return false
		}
	}
	return true
}

// mayMatch reports whether any server might. Some ignore letter case, and dots
// and spaces at the end of a segment.
func (p requestPattern) mayMatch(method string, path pathReadings) bool {
	loosely := func(pattern, segment string) bool {
		pattern, segment = strings.ToLower(pattern), strings.ToLower(segment)
		return matches(pattern, segment) || matches(pattern, strings.TrimRight(segment, ". "))
	}
	for i := range path {
		if p.coversMethod(strings.ToUpper(method)) && matchesSegments(p.path[i], path[i], loosely) {
			return true
		}
	}
	return false
}

// matchesSegments lets ** stand for any number of segments. After a mismatch only
// the latest ** takes one more, so the time is at most the product of the lengths.
func matchesSegments(pattern, path []string, same func(pattern, segment string) bool) bool {
	at, afterStars, resume := 0, -1, 0
	for next := 0; next < len(path); {
		switch {
		case at < len(pattern) && pattern[at] == "**":
			at++
			afterStars, resume = at, next
		case at < len(pattern) && same(pattern[at], path[next]):
			at, next = at+1, next+1
		case afterStars < 0:
			return false
		default:
			resume++
			at, next = afterStars, resume
		}
	}
	return !slices.ContainsFunc(pattern[at:], func(rest string) bool { return rest != "**" })
}
