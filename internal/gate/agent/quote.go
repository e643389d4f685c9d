package agent

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
)

// encodedFlag, as sbx's first argument, says that the rest are percent-encoded.
const encodedFlag = "--percent-encoded"

// quoteCommand is text.ShellJoin for an sbx command that an unknown, perhaps
// interactive, shell will read outside the sandbox. POSIX quoting is not enough
// there. fish reads \' inside single quotes as an escape. A line editor acts on
// control characters, so that Ctrl-U would erase the wrapper, and no quoting of
// them suits every shell. With typed, tabs and history's "!" need care as well.
func quoteCommand(words []string, typed bool) string {
	control := func(r rune) bool { return (r < ' ' || r == 0x7f) && r != '\n' && (typed || r != '\t') }
	quoted := []string{quoteWord(words[0], typed)}
	encode := strings.ContainsFunc(strings.Join(words[1:], ""), control)
	if encode {
		quoted = append(quoted, encodedFlag)
	}
	for _, word := range words[1:] {
		if encode {
			word = percentEncode(word, control)
		}
		quoted = append(quoted, quoteWord(word, typed))
	}
	return strings.Join(quoted, " ")
}

func percentEncode(word string, control func(rune) bool) string {
	var out strings.Builder
	for _, c := range []byte(word) {
		if c == '%' || control(rune(c)) {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// DecodeArgs undoes the encoding that a hook gave to sbx's arguments, if any.
func DecodeArgs(args []string) []string {
	if len(args) == 0 || args[0] != encodedFlag {
		return args
	}
	decoded := make([]string, len(args)-1)
	for i, arg := range args[1:] {
		var err error
		if decoded[i], err = url.PathUnescape(arg); err != nil {
			return args // to be refused as an unknown flag
		}
	}
	return decoded
}

func quoteWord(word string, typed bool) string {
	if word == "" || text.ShellQuote(word) == word {
		return text.ShellQuote(word)
	}
	escaped := `'\`
	if typed {
		escaped += "!"
	}
	var out strings.Builder
	for word != "" {
		end := strings.IndexAny(word, escaped)
		switch {
		case end == 0:
			out.WriteString(`\` + word[:1])
			end = 1
		case end < 0:
			end = len(word)
			fallthrough
		default:
			out.WriteString("'" + word[:end] + "'")
		}
		word = word[end:]
	}
	return out.String()
}

// unquoteCommand returns the words from which quoteCommand makes exactly line.
func unquoteCommand(line string) ([]string, bool) {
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
		default:
			piece, rest = rest[:1], rest[1:]
		}
		word.WriteString(piece)
	}
	if len(words) == 0 {
		return nil, false
	}
	words = slices.Concat(words[:1], DecodeArgs(words[1:]))
	exact := quoteCommand(words, false) == line || quoteCommand(words, true) == line
	return words, exact && !strings.Contains(strings.Join(words, ""), "\x00")
}
