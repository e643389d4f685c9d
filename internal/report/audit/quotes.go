package audit

import (
	"path"
	"slices"
	"strings"
)

// quotation is the text between a pair of quotes, as offsets into a line.
type quotation struct {
	start, end int
	// script is set if a shell is told to run the text, which is then many words.
	script bool
}

// findQuotations pairs the quotes of a line, those inside other quotes too, and
// returns the pairs in the order in which they open.
func findQuotations(s string) []quotation {
	type opening struct {
		mark  string
		index int
	}
	var found []quotation
	var open []opening
	indexOf := func(mark string) int { return slices.IndexFunc(open, func(o opening) bool { return o.mark == mark }) }
	for at := 0; at < len(s); {
		mark, width := quoteMark(s[at:], indexOf("'") >= 0)
		switch depth := indexOf(mark); {
		case mark == "":
		case depth >= 0:
			// A quote that opened inside this pair and is still open had no partner.
			found[open[depth].index].end, open = at, open[:depth]
		case !isApostrophe(s, at):
			open = append(open, opening{mark, len(found)})
			found = append(found, quotation{start: at + width, script: announcesScript(s[:at])})
		}
		at += width
	}
	return slices.DeleteFunc(found, func(q quotation) bool { return q.end <= q.start })
}

// quoteMark returns the spelling of the quote that starts s, if one does, and
// how far to go on.
func quoteMark(s string, inSingleQuotes bool) (mark string, width int) {
	switch {
	case inSingleQuotes && strings.HasPrefix(s, `'\''`):
		return s[:4], 4
	case strings.HasPrefix(s, `\"`):
		return s[:2], 2
	case s[0] == '\'' || s[0] == '"':
		return s[:1], 1
	case s[0] == '\\' && !inSingleQuotes:
		return "", 2
	}
	return "", 1
}

// isApostrophe keeps the "don't" of a reason or a comment from opening a quotation.
func isApostrophe(s string, at int) bool {
	isLetter := func(i int) bool { return i >= 0 && i < len(s) && s[i]|0x20 >= 'a' && s[i]|0x20 <= 'z' }
	return s[at] == '\'' && isLetter(at-1) && isLetter(at+1)
}

// announcesScript reports whether before ends as "sh -c " or "bash -eu -c " does.
func announcesScript(before string) bool {
	const reach = 80
	if !strings.HasSuffix(before, "c ") {
		return false
	}
	words := strings.Fields(before[max(0, len(before)-reach):])
	for i, word := range slices.Backward(words) {
		if !strings.HasPrefix(word, "-") {
			shell := path.Base(strings.TrimLeft(word, separators))
			return i < len(words)-1 && slices.Contains([]string{"sh", "bash", "dash", "zsh"}, shell)
		}
	}
	return false
}
