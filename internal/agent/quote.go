package agent

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/text"
)

const (
	controlOpen  = `"$(printf '`
	controlClose = `')"`
)

// quoteWords is text.ShellJoin for a line that an unknown, perhaps interactive,
// shell will read outside the sandbox. POSIX quoting is not enough there: fish
// reads \' inside single quotes as an escape, and a line editor acts on control
// characters, so that Ctrl-U would erase the wrapper. With typed, that goes for
// tabs and history's "!" as well.
func quoteWords(words []string, typed bool) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word, typed)
	}
	return strings.Join(quoted, " ")
}

func quoteWord(word string, typed bool) string {
	if text.ShellQuote(word) == word {
		return word
	}
	if word == "" {
		return "''"
	}
	escaped := func(c byte) bool { return c == '\'' || c == '\\' || typed && c == '!' }
	control := func(c byte) bool { return (c < ' ' || c == 0x7f) && c != '\n' && (typed || c != '\t') }
	var out strings.Builder
	for i := 0; i < len(word); {
		switch start := i; {
		case escaped(word[i]):
			out.WriteString(`\` + word[i:i+1])
			i++
		case control(word[i]):
			out.WriteString(controlOpen)
			for ; i < len(word) && control(word[i]); i++ {
				fmt.Fprintf(&out, `\%03o`, word[i])
			}
			out.WriteString(controlClose)
		default:
			for i < len(word) && !escaped(word[i]) && !control(word[i]) {
				i++
			}
			out.WriteString("'" + word[start:i] + "'")
		}
	}
	return out.String()
}

// unquoteWords returns the words from which quoteWords makes exactly line.
func unquoteWords(line string) ([]string, bool) {
	var words []string
	var word strings.Builder
	for rest := line + " "; rest != ""; {
		piece := ""
		switch {
		case rest[0] == ' ':
			words, rest = append(words, word.String()), rest[1:]
			word.Reset()
		case rest[0] == '\'':
			piece, rest, _ = strings.Cut(rest[1:], "'")
		case rest[0] == '\\' && len(rest) > 1:
			piece, rest = rest[1:2], rest[2:]
		case strings.HasPrefix(rest, controlOpen):
			piece, rest, _ = strings.Cut(rest[len(controlOpen):], controlClose)
			piece, _ = strconv.Unquote(`"` + piece + `"`)
		default:
			piece, rest = rest[:1], rest[1:]
		}
		word.WriteString(piece)
	}
	exact := quoteWords(words, false) == line || quoteWords(words, true) == line
	return words, exact && len(words) > 0 && !strings.Contains(strings.Join(words, ""), "\x00")
}
