// Package sbpltest evaluates the subset of the Sandbox Profile Language that
// sbx emits. Only tests import it.
//
// It follows what other projects report about Seatbelt, and shares no code with
// the compiler. Agreement between the two shows that the compiler says what it
// means under that reading; it does not show that macOS reads it the same way.
package sbpltest

import (
	"errors"
	"fmt"
	"strings"
)

// node is a list, a string or a symbol.
type node struct {
	list     []node
	text     string
	isList   bool
	isString bool
}

// head returns the symbol that a list starts with, or "".
func (n node) head() string {
	if len(n.list) == 0 || n.list[0].isString {
		return ""
	}
	return n.list[0].text
}

type reader struct{ rest string }

// forms reads up to the end of the text or, if nested, a closing parenthesis.
func (r *reader) forms(nested bool) ([]node, error) {
	var forms []node
	for {
		r.rest = strings.TrimLeft(r.rest, " \n")
		switch {
		case r.rest == "" && !nested:
			return forms, nil
		case r.rest == "" || r.rest[0] == ')' && !nested:
			return nil, errors.New("unbalanced parentheses")
		case r.rest[0] == ')':
			r.rest = r.rest[1:]
			return forms, nil
		case r.rest[0] == ';':
			_, r.rest, _ = strings.Cut(r.rest, "\n")
		default:
			form, err := r.form()
			if err != nil {
				return nil, err
			}
			forms = append(forms, form)
		}
	}
}

func (r *reader) form() (node, error) {
	if r.rest[0] == '(' {
		r.rest = r.rest[1:]
		list, err := r.forms(true)
		return node{list: list, isList: true}, err
	}
	if quoted, ok := strings.CutPrefix(strings.TrimPrefix(r.rest, "#"), `"`); ok {
		content, rest, closed := strings.Cut(quoted, `"`)
		if !closed || strings.ContainsFunc(content, func(c rune) bool { return c == '\\' || c < ' ' || c > '~' }) {
			return node{}, fmt.Errorf("string %q is outside the subset", content)
		}
		r.rest = rest
		return node{text: content, isString: true}, nil
	}
	end := strings.IndexAny(r.rest+" ", " \n();\"")
	symbol := r.rest[:end]
	r.rest = r.rest[end:]
	return node{text: symbol}, nil
}
