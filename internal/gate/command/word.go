package command

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// word is a shell word with its quotes removed. Expansions stay as written.
type word struct {
	text string
	// known is false if the shell will expand something in the word. Then
	// text[:head] and text[tail:] are what precedes and follows all expansions.
	known      bool
	head, tail int
}

func literalWords(args []string) []word {
	words := make([]word, len(args))
	for i, arg := range args {
		words[i] = word{text: arg, known: true}
	}
	return words
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// program drops the directory, which makes "$HOME/bin/tool" a known word.
func (w word) program() word {
	slash := strings.LastIndexByte(w.text, '/')
	if w.known || slash >= w.tail {
		return word{text: w.text[slash+1:], known: true}
	}
	return word{text: w.text, tail: w.tail}
}

// couldBe reports whether the first field that w expands to may be want.
func (w word) couldBe(want string) bool {
	return strings.HasPrefix(want, w.text[:w.head])
}

// is says whether w is want once the shell has expanded it.
func (w word) is(want string) likelihood {
	switch {
	case w.known && w.text == want:
		return certainly
	case !w.known && w.couldBe(want):
		return possibly
	}
	return never
}

// from returns the word without its first n bytes.
func (w word) from(n int) word {
	return word{text: w.text[n:], known: w.known, head: max(0, w.head-n), tail: max(0, w.tail-n)}
}

// wordReader builds a word from its syntax.
type wordReader struct {
	source     string
	text       strings.Builder
	expands    bool
	head, tail int
}

func readWord(source string, node *syntax.Word) word {
	reader := wordReader{source: source}
	reader.parts(node.Parts, false)
	w := word{text: reader.text.String(), known: !reader.expands, head: reader.head, tail: reader.tail}
	// The test command, and the placeholder of find and xargs.
	w.known = w.known || w.text == "[" || w.text == "{}"
	return w
}

func (r *wordReader) parts(parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			r.literal(part.Value, quoted)
		case *syntax.SglQuoted:
			r.singleQuoted(part)
		case *syntax.DblQuoted:
			r.parts(part.Parts, true)
		default:
			start, end := int(part.Pos().Offset()), min(int(part.End().Offset()), len(r.source))
			r.expansion(r.source[min(start, end):end])
		}
	}
}

func (r *wordReader) literal(value string, quoted bool) {
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\' && i+1 < len(value) && (!quoted || strings.IndexByte("$`\"\\", value[i+1]) >= 0):
			i++
			r.text.WriteByte(value[i])
		case !quoted && strings.IndexByte("*?[]{}", c) >= 0:
			r.expansion(value[i : i+1])
		default:
			r.text.WriteByte(c)
		}
	}
}

// singleQuoted decodes the escapes of $'...' that bash and Go spell alike, and
// counts a string with any other as unknown.
func (r *wordReader) singleQuoted(part *syntax.SglQuoted) {
	if !part.Dollar {
		r.text.WriteString(part.Value)
		return
	}
	for rest := part.Value; rest != ""; {
		c, multibyte, tail, err := strconv.UnquoteChar(rest, '\'')
		switch {
		case err != nil || c == 0:
			r.expansion(rest)
			return
		case multibyte:
			r.text.WriteRune(c)
		default:
			r.text.WriteByte(byte(c))
		}
		rest = tail
	}
}

func (r *wordReader) expansion(source string) {
	if !r.expands {
		r.expands, r.head = true, r.text.Len()
	}
	// Copying deeply nested substitutions at each level would take quadratic space.
	if len(source) > 256 {
		source = "$_"
	}
	r.text.WriteString(source)
	r.tail = r.text.Len()
}

// Literal returns the words of a line that is one simple command and nothing
// else: no assignment, redirection, operator or expansion.
func Literal(line string) ([]string, bool) {
	if checkSize(line) != "" {
		return nil, false
	}
	file, err := syntax.NewParser().Parse(Source(line), "")
	if err != nil || len(file.Stmts) != 1 {
		return nil, false
	}
	statement := file.Stmts[0]
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok || statement.Negated || statement.Background || len(statement.Redirs)+len(call.Assigns) > 0 {
		return nil, false
	}
	words := make([]string, len(call.Args))
	for i, arg := range call.Args {
		w := readWord(line, arg)
		if first, ok := arg.Parts[0].(*syntax.Lit); !w.known || ok && strings.HasPrefix(first.Value, "~") {
			return nil, false
		}
		words[i] = w.text
	}
	return words, true
}
