package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// MaxLine is the longest line that is parsed. Linux passes no longer argument.
	MaxLine = 128<<10 - 1
	// maxDepth bounds how many commands may run one another, as in sh -c 'env ...'.
	maxDepth = 16
	// maxWork bounds the bytes parsed for one line, its inner lines included.
	maxWork = 8 * MaxLine
	// parserWork is what starting a parser counts for, in those bytes.
	parserWork = 512
	// maxWords bounds the words of a line's implied commands. Each guess repeats them.
	maxWords = 2 * MaxLine
)

// part is one simple command of a line.
type part struct {
	// spellings are the command as written and what is left of it after each
	// wrapper such as env or timeout. A rule may match any.
	spellings [][]word
	// carrier marks sh -c and the like. They need no allow rule of their own,
	// since what they run is judged as further parts.
	carrier bool
}

// scan collects the parts of a line.
type scan struct {
	parts []part
	// doubt says why parts may be missing.
	doubt string
	// work and words count towards maxWork and maxWords.
	work, words int
	// piped holds the statements whose input is a pipe.
	piped map[*syntax.Stmt]bool

	// implied collects what runners such as npx start, and guessed what they may
	// start. Only ask and block rules see either. Both are nil if there are no
	// such rules.
	implied, guessed *scan
}

// findImplied makes s look behind runners. What a guess leads to stays a guess.
func (s *scan) findImplied() {
	s.implied, s.guessed = new(scan), new(scan)
	s.implied.implied, s.implied.guessed = s.implied, s.guessed
	s.guessed.implied, s.guessed.guessed = s.guessed, s.guessed
}

func (s *scan) doubts(why string) { s.doubt = cmp.Or(s.doubt, why) }

func checkSize(line string) (doubt string) {
	if len(line) > MaxLine {
		return fmt.Sprintf("the line is longer than %d bytes", MaxLine)
	}
	return ""
}

// line reads statement by statement, because a shell runs those that precede
// a syntax error.
func (s *scan) line(source string, depth int) {
	if doubt := checkSize(source); doubt != "" {
		s.doubts(doubt)
		return
	}
	if s.work += len(source) + parserWork; s.work > maxWork {
		s.doubts("the line nests too many commands")
		return
	}
	// To the parser a carriage return is white space. To a shell it is part of
	// a word, so that a following # starts no comment.
	if strings.Contains(source, "\r#") || strings.Contains(source, "\\\r") {
		s.doubts("the line cannot be parsed: it holds a carriage return")
	}
	var statements []*syntax.Stmt
	for statement, err := range syntax.NewParser().StmtsSeq(Source(source)) {
		if err != nil {
			s.doubts("the line cannot be parsed: " + err.Error())
			continue
		}
		statements = append(statements, statement)
	}
	// Only now do the statements have their here-documents.
	for _, statement := range statements {
		s.walk(source, statement, depth)
	}
}

func (s *scan) walk(source string, root *syntax.Stmt, depth int) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if statement, ok := node.(*syntax.Stmt); ok {
			s.statement(source, statement, depth)
		}
		return true
	})
}

func (s *scan) statement(source string, statement *syntax.Stmt, depth int) {
	switch cmd := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
			if s.piped == nil {
				s.piped = make(map[*syntax.Stmt]bool)
			}
			s.piped[cmd.Y] = true
		}
	case *syntax.CallExpr:
		words := make([]word, len(cmd.Args))
		for i, arg := range cmd.Args {
			words[i] = readWord(source, arg)
		}
		if len(words) > 0 || len(statement.Redirs) > 0 {
			input := hereText(source, statement)
			if input == nil && s.piped[statement] {
				input = &word{} // only known when it runs
			}
			s.call(words, input, depth)
		}
	case *syntax.DeclClause:
		words := literalWords([]string{cmd.Variant.Value})
		for _, arg := range cmd.Args {
			if arg.Name != nil {
				words = append(words, word{text: arg.Name.Value, known: true})
			} else if arg.Value != nil {
				words = append(words, readWord(source, arg.Value))
			}
		}
		s.call(words, nil, depth)
	case nil: // a bare redirection
		s.call(nil, nil, depth)
	}
}

// hereText returns the here-document or here-string of a statement, or nil.
func hereText(source string, statement *syntax.Stmt) *word {
	for _, redirect := range slices.Backward(statement.Redirs) {
		switch {
		case redirect.Op == syntax.WordHdoc:
			return new(readWord(source, redirect.Word))
		case redirect.Hdoc != nil:
			reader := wordReader{source: source}
			reader.parts(redirect.Hdoc.Parts, true)
			return &word{text: reader.text.String(), known: !reader.expands}
		}
	}
	return nil
}

// call adds a simple command, and whatever it is told to run.
func (s *scan) call(words []word, input *word, depth int) {
	var p part
	for ; len(words) > 0; depth++ {
		p.spellings = append(p.spellings, words)
		if depth > maxDepth {
			s.doubts("the line nests too many commands")
			break
		}
		if s.implied != nil {
			s.callImplied(words, input, depth+1)
		}
		inner := lookInside(words, input)
		for _, script := range inner.scripts {
			s.script(script, depth+1)
		}
		for _, command := range inner.commands {
			s.call(command, input, depth+1)
		}
		p.carrier = inner.carrier
		words = inner.same
	}
	s.parts = append(s.parts, p)
}

func (s *scan) callImplied(words []word, input *word, depth int) {
	if s.implied.words > maxWords || s.guessed.words > maxWords {
		return // one has its doubt already
	}
	for _, command := range impliedBy(words) {
		into := s.implied
		if command.guessed {
			into = s.guessed
		}
		switch into.words += 16 + len(command.words); {
		case into.words > maxWords:
			into.doubts("the line nests too many commands")
		case len(command.words) == 0:
		case isShellText(command.words[0]):
			into.script(concatenate(command.words), depth)
		default:
			into.call(command.words, input, depth)
		}
	}
}

func (s *scan) script(script word, depth int) {
	if !script.known {
		s.doubts("it hands a shell text that is only known when it runs")
	}
	s.line(script.text, depth)
}
