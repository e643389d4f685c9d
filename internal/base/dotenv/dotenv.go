// Package dotenv reads .env files, so that their values can be replaced and all
// else kept byte for byte.
//
// The format has no standard. This reads what the common loaders agree on, and
// refuses the rest: a line that is misread could show a secret as ordinary text.
package dotenv

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Kind says what a Piece is.
type Kind uint8

// The kinds.
const (
	Syntax  Kind = iota // names, quotes, white space and line ends
	Value               // a value, without its quotes
	Comment             // from the # to the end of the line
)

// Piece is a part of a file. A file's pieces, joined, are the file.
type Piece struct {
	Kind Kind
	Text string
	// Name is the variable of a Value, and Quote the character around it, if any.
	Name  string
	Quote byte
}

// Unescaped returns a Value as loaders give it, without expanding variables.
func (p Piece) Unescaped() string {
	if p.Quote != '"' {
		return p.Text
	}
	return strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`).Replace(p.Text)
}

const (
	blanks   = " \t"
	lineEnds = "\r\n"
)

type parser struct {
	text   string
	at     int
	pieces []Piece
}

// Parse splits a file into pieces. An error gives the line and never quotes it.
func Parse(content []byte) ([]Piece, error) {
	p := &parser{text: string(content)}
	for i, r := range p.text {
		if r == 0 || r == utf8.RuneError {
			p.at = i
			return nil, p.fail("is not UTF-8 text; save the file as UTF-8")
		}
	}
	p.skipPrefix("\ufeff")
	for p.skip(blanks + lineEnds); p.rest() != ""; p.skip(blanks + lineEnds) {
		if p.rest()[0] == '#' {
			p.take(Piece{Kind: Comment}, len(p.line()))
		} else if err := p.assignment(); err != nil {
			return nil, err
		}
	}
	return p.pieces, nil
}

func (p *parser) rest() string { return p.text[p.at:] }

func (p *parser) line() string { return firstLine(p.rest()) }

func firstLine(text string) string {
	if end := strings.IndexAny(text, lineEnds); end >= 0 {
		return text[:end]
	}
	return text
}

func (p *parser) fail(problem string) error {
	return fmt.Errorf("line %d %s", 1+strings.Count(p.text[:p.at], "\n"), problem)
}

// take makes a piece of the next length bytes.
func (p *parser) take(piece Piece, length int) {
	piece.Text = p.rest()[:length]
	if p.at += length; length > 0 || piece.Kind == Value {
		p.pieces = append(p.pieces, piece)
	}
}

func (p *parser) skip(characters string) {
	p.take(Piece{}, len(p.rest())-len(strings.TrimLeft(p.rest(), characters)))
}

func (p *parser) skipPrefix(prefix string) bool {
	found := strings.HasPrefix(p.rest(), prefix)
	if found {
		p.take(Piece{}, len(prefix))
	}
	return found
}

// IsNameRune reports whether r can be part of a variable's name.
func IsNameRune(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '.' || r == '-'
}

func (p *parser) assignment() error {
	exported := p.skipPrefix("export ") || p.skipPrefix("export\t")
	p.skip(blanks)
	name := p.rest()[:len(p.rest())-len(strings.TrimLeftFunc(p.rest(), IsNameRune))]
	p.take(Piece{}, len(name))
	p.skip(blanks)
	if exported && name != "" && p.line() == "" {
		return nil
	}
	// The last line of a key in base64 would pass for a name with the value "=".
	if name == "" || strings.TrimSpace(p.line()) == "==" || !p.skipPrefix("=") {
		return p.fail("is not of the form NAME=value; quote a value that has several lines")
	}
	before := p.at
	p.skip(blanks)
	switch line := p.line(); {
	case line != "" && strings.IndexByte("\"'`", line[0]) >= 0:
		return p.quoted(name, line[0])
	case strings.HasPrefix(line, "#") && p.at > before:
		p.take(Piece{Kind: Value, Name: name}, 0)
	default:
		// To some loaders any # starts a comment, and to others it is part of a password.
		line, _, _ = strings.Cut(line, " #")
		line, _, _ = strings.Cut(line, "\t#")
		line = strings.TrimRight(line, blanks)
		p.take(Piece{Kind: Value, Name: name}, len(line))
	}
	return nil
}

// quoted reads a value up to the first quote that can end it. Loaders disagree on
// whether a backslash escapes a quote, so here it does unless the line ends there.
func (p *parser) quoted(name string, quote byte) error {
	body := p.rest()[1:]
	escaped := false
	for i := range len(body) {
		if body[i] == quote {
			after := strings.TrimLeft(body[i+1:], blanks)
			endsLine := after == "" || strings.IndexByte(lineEnds+"#", after[0]) >= 0
			if endsLine && (!escaped || quote != '"') {
				p.take(Piece{}, 1)
				p.take(Piece{Kind: Value, Name: name, Quote: quote}, i)
				p.take(Piece{}, 1)
				return nil
			}
			if !escaped {
				return p.fail("has text after a closing quote; put the whole value in one pair of quotes")
			}
		}
		escaped = body[i] == '\\' && !escaped
	}
	return p.fail("has a quote that is never closed; close it")
}
