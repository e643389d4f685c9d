// Package ruleregexp reads and matches the regular expressions of command rules
// at a bounded cost. They may come from a cloned repository, and a short one can
// be expensive: (\pL{1,30}){1,30} compiles to nearly 2,000 instructions.
package ruleregexp

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// MaxLength is the length in bytes of the longest expression.
	MaxLength = 16 << 10
	// MaxGrowth is how much larger than their text the expressions of one source
	// may be in total, once their repeats and Unicode classes are written out.
	MaxGrowth = 50_000

	// unicodeClassSize is what a class such as \pL, of hundreds of ranges, counts for.
	unicodeClassSize = 100
	// compileSteps is what compiling one instruction counts for in a match's work.
	compileSteps = 100
)

// ErrTooLarge is in the chain of every error about a limit.
var ErrTooLarge = errors.New("too large")

// Expression is a valid expression. It is compiled when a match first needs it.
type Expression struct {
	text string
	// size is about the number of instructions that it compiles to.
	size int
	// required is text that every match contains. It may be empty.
	required string
	compiled *regexp.Regexp
}

// Budget holds one source's expressions to the limits. Its zero value is unspent.
type Budget struct{ growth int }

// Parse checks an expression in Go's syntax. One that it refuses costs the budget
// only what was spent on reading it.
func (b *Budget) Parse(text string) (*Expression, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("the regular expression is %w: the limit is %d KiB; shorten it", ErrTooLarge, MaxLength>>10)
	}
	// Go's parser writes classes out, so they are paid for before it runs.
	if err := b.spend(classSize(text)); err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w; use Go's syntax, which has no lookahead or backreferences", err)
	}
	e := &Expression{text: text, size: size(tree), required: required(tree)}
	if err := b.spend(max(0, e.size-len(text))); err != nil {
		return nil, err
	}
	return e, nil
}

func (b *Budget) spend(growth int) error {
	if b.growth+growth > MaxGrowth {
		return fmt.Errorf(`the regular expressions are %w: counted repeats and Unicode classes add over the limit of %d characters to them; write + or * for a repeat such as {1,30}, and \w or \S for a class such as \pL`, ErrTooLarge, MaxGrowth)
	}
	b.growth += growth
	return nil
}

// classSize estimates from above what the character classes in text cost to parse.
func classSize(text string) int {
	escapes := strings.ReplaceAll(text, `\\`, "")
	total := unicodeClassSize * (strings.Count(escapes, `\p`) + strings.Count(escapes, `\P`))
	if !mayIgnoreCase(text) {
		return total
	}
	// To ignore case in a range such as [a-\x{ffff}], the parser visits each character.
	const charactersPerUnit = 32
	for _, rest, found := strings.Cut(text, "-"); found; _, rest, found = strings.Cut(rest, "-") {
		last, _ := utf8.DecodeRuneInString(rest)
		if digits, ok := strings.CutPrefix(rest, `\x{`); ok {
			length := len(digits) - len(strings.TrimLeft(digits, "0123456789abcdefABCDEF"))
			number, _ := strconv.ParseUint(digits[:length], 16, 21)
			last = rune(number)
		}
		if rest != "" && last >= utf8.RuneSelf {
			total += int(last) / charactersPerUnit
		}
	}
	return total
}

func mayIgnoreCase(text string) bool {
	for _, rest, found := strings.Cut(text, "(?"); found; _, rest, found = strings.Cut(rest, "(?") {
		if strings.HasPrefix(strings.TrimLeft(rest, "msU"), "i") {
			return true
		}
	}
	return false
}

func size(tree *syntax.Regexp) int {
	inner := 0
	for _, sub := range tree.Sub {
		inner += size(sub)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpConcat:
		return inner
	case syntax.OpCapture:
		return inner + 2
	case syntax.OpAlternate:
		return inner + len(tree.Sub) - 1
	case syntax.OpRepeat:
		return max(tree.Min, tree.Max, 1)*inner + max(tree.Max-tree.Min, 1)
	default:
		return inner + 1
	}
}

// required returns the longest literal that no match of tree can do without.
func required(tree *syntax.Regexp) (longest string) {
	switch tree.Op {
	case syntax.OpLiteral:
		// U+FFFD also matches bytes that are not UTF-8.
		if text := string(tree.Rune); tree.Flags&syntax.FoldCase == 0 && !strings.Contains(text, "\ufffd") {
			return text
		}
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range tree.Sub {
			if text := required(sub); len(text) > len(longest) {
				longest = text
			}
		}
	}
	return longest
}

// Match reports whether text holds a match, and takes the work from *steps. If
// that leaves *steps below zero, it has stopped early and its result means nothing.
func (e *Expression) Match(text string, steps *int) bool {
	if *steps -= 1 + len(text)/16; *steps < 0 || !strings.Contains(text, e.required) {
		return false
	}
	if e.compiled == nil {
		if *steps -= e.size * compileSteps; *steps < 0 {
			return false
		}
		// The empty group changes no match. It keeps the library from preparing its
		// faster matcher for expressions that start with ^, which takes cubic time.
		compiled, err := regexp.Compile("()" + e.text)
		if err != nil {
			*steps = -1
			return false
		}
		e.compiled = compiled
	}
	return e.compiled.MatchReader(&meter{strings.NewReader(text), e.size, steps})
}

// meter charges for each character that the matcher reads. An expression that
// starts with ^ mostly reads only a few.
type meter struct {
	text  *strings.Reader
	price int
	steps *int
}

func (m *meter) ReadRune() (rune, int, error) {
	if *m.steps -= m.price; *m.steps < 0 {
		return 0, 0, io.EOF
	}
	return m.text.ReadRune()
}
