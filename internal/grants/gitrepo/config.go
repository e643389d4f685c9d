package gitrepo

import (
	"fmt"
	"strings"
)

// maxConfigSize bounds each configuration file.
const maxConfigSize = 4 << 20

// entry is a section header (with an empty key) or a variable of a git
// configuration file. section and key are in lower case.
type entry struct {
	section, subsection, key string
	value                    string
	// bare marks a variable with no "=", which git takes for true.
	bare bool
	// start and end delimit the entry in the text, a variable's newline included.
	start, end int
}

// name returns section.key, leaving out the subsection.
func (e entry) name() string { return e.section + "." + e.key }

func (e entry) sameSetting(other entry) bool {
	e.start, e.end = other.start, other.end
	return e == other
}

// parseConfig reads git's configuration syntax. With an error it also returns
// the entries before it.
func parseConfig(text string) ([]entry, error) {
	s := scanner{text: text}
	s.at = len(text) - len(strings.TrimPrefix(text, "\ufeff"))
	entries := make([]entry, 0, min(strings.Count(text, "\n")+1, 256))
	var header entry
	for s.at < len(text) {
		e := entry{section: header.section, subsection: header.subsection, start: s.at}
		var ok bool
		switch c := s.next(); {
		case c == '\n' || isBlank(c):
			continue
		case c == '#' || c == ';':
			s.skipLine()
			continue
		case c == '[':
			ok = s.header(&e)
			header = e
		case isLetter(c):
			s.at--
			ok = s.variable(&e)
		}
		if !ok {
			return entries, fmt.Errorf("bad syntax on line %d", 1+strings.Count(text[:e.start], "\n"))
		}
		e.end = s.at
		entries = append(entries, e)
	}
	return entries, nil
}

type scanner struct {
	text string
	at   int
}

// next returns the next byte. CRLF and the end of the text read as a newline.
func (s *scanner) next() byte {
	if s.at == len(s.text) {
		return '\n'
	}
	if strings.HasPrefix(s.text[s.at:], "\r\n") {
		s.at++
	}
	s.at++
	return s.text[s.at-1]
}

func (s *scanner) skipLine() {
	for c := s.next(); c != '\n'; {
		c = s.next()
	}
}

// word consumes letters, digits and the given punctuation.
func (s *scanner) word(punctuation string) string {
	start := s.at
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; !isLetter(c) && (c < '0' || c > '9') && strings.IndexByte(punctuation, c) < 0 {
			break
		}
	}
	return strings.ToLower(s.text[start:s.at])
}

func (s *scanner) nextNonBlank() byte {
	for {
		if c := s.next(); !isBlank(c) {
			return c
		}
	}
}

// header reads the rest of [section], [section.sub] or [section "sub"].
func (s *scanner) header(e *entry) bool {
	name := s.word("-.")
	var dotted bool
	e.section, e.subsection, dotted = strings.Cut(name, ".")
	c := s.next()
	if !isBlank(c) {
		return c == ']' && name != ""
	}
	if s.nextNonBlank() != '"' {
		return false
	}
	sub := []byte(e.subsection)
	if dotted {
		sub = append(sub, '.')
	}
	for c = s.next(); c != '"'; c = s.next() {
		if c == '\\' {
			c = s.next()
		}
		if c == '\n' {
			return false
		}
		sub = append(sub, c)
	}
	e.subsection = string(sub)
	return s.next() == ']'
}

func (s *scanner) variable(e *entry) bool {
	e.key = s.word("-")
	switch s.nextNonBlank() {
	case '\n':
		e.bare = true
		return true
	case '=':
		return s.value(e)
	}
	return false
}

func (s *scanner) value(e *entry) bool {
	var value []byte
	kept := 0 // the length without unquoted trailing blanks
	quoted := false
	for {
		c := s.next()
		if !quoted && (c == '#' || c == ';') {
			s.skipLine()
			c = '\n'
		}
		switch {
		case c == '\n':
			// To git, a value is a C string.
			e.value, _, _ = strings.Cut(string(value[:kept]), "\x00")
			return !quoted
		case !quoted && isBlank(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			value = append(value, c)
		default:
			if c = s.next(); c != '\n' {
				i := strings.IndexByte(`tbn\"`, c)
				if i < 0 {
					return false
				}
				value = append(value, "\t\b\n\\\""[i])
			}
		}
		kept = len(value)
	}
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// values returns every value of a variable, in any subsection.
func values(entries []entry, name string) []string {
	section, key, _ := strings.Cut(name, ".")
	var found []string
	for _, e := range entries {
		if e.key == key && e.section == section && e.value != "" {
			found = append(found, e.value)
		}
	}
	return found
}
