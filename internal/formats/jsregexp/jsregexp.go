// Package jsregexp respells JavaScript's regular expressions, in which VS Code's
// command rules are written, in Go's syntax.
package jsregexp

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

var escapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`) })

// Parse respells /pattern/flags in Go's syntax, which may not compile.
func Parse(literal string) (expression string, ok bool) {
	last := strings.LastIndexByte(literal, '/')
	if last < 2 || literal[0] != '/' || strings.Trim(literal[last+1:], "dgimsuvy") != "" {
		return "", false
	}
	expression, flags := literal[1:last], literal[last+1:]
	if strings.Contains(expression, `\u`) {
		expression = escapes().ReplaceAllStringFunc(expression, func(escape string) string {
			if len(escape) == len(`\u0000`) {
				return `\x{` + escape[2:] + "}"
			}
			return escape
		})
	}
	if strings.Contains(flags, "y") {
		expression = "^(?:" + expression + ")"
	}
	for _, flag := range "ims" {
		if strings.ContainsRune(flags, flag) {
			expression = "(?" + string(flag) + ")" + expression
		}
	}
	return expression, true
}

// MeansMoreInGo reports whether an expression holds what is plain text to
// JavaScript and an operator to Go.
func MeansMoreInGo(literal string) bool {
	return slices.ContainsFunc([]string{`\A`, `\z`, `\Q`, `\p`, `\P`, "[[:", "[]", "[^]", "(?i", "(?m", "(?s", "(?U"}, func(operator string) bool {
		return strings.Contains(literal, operator)
	})
}

// Loosen returns an expression that matches all that the given one does, and
// more: lookaround is dropped, and a backreference matches anything.
func Loosen(expression string) string {
	var out strings.Builder
	inClass := false
	dropping := 0 // the depth of parentheses inside lookaround
	for rest := expression; rest != ""; {
		size := 1
		if rest[0] == '\\' && len(rest) > 1 {
			size = 2
		}
		token, wasDropping := rest[:size], dropping > 0
		switch {
		case inClass:
			inClass = token != "]"
		case token == "[":
			inClass = true
		case size == 2 && token[1] >= '1' && token[1] <= '9':
			token = "(?s:.*)"
		case token == "(" && (wasDropping || startsLookaround(rest)):
			dropping++
		case token == ")" && wasDropping:
			dropping--
		}
		if !wasDropping && dropping == 0 {
			out.WriteString(token)
		}
		rest = rest[size:]
	}
	return out.String()
}

func startsLookaround(text string) bool {
	return slices.ContainsFunc([]string{"(?=", "(?!", "(?<=", "(?<!"}, func(opening string) bool { return strings.HasPrefix(text, opening) })
}
