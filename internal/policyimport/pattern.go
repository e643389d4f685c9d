package policyimport

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

func isRegexRule(rule string) bool {
	return len(rule) > 2 && rule[0] == '/' && rule[len(rule)-1] == '/'
}

// prefixRule returns the rule for commands that start with the given words.
func prefixRule(words string) string {
	words = strings.TrimSpace(words)
	switch {
	case strings.HasSuffix(words, "="):
		// As in "dd if=": the last word goes on.
		return "/^" + regexp.QuoteMeta(words) + "/"
	case isRegexRule(words):
		return "/^" + regexp.QuoteMeta(words) + "( |$)/"
	default:
		return words
	}
}

// parseJavaScript respells /pattern/flags in Go's syntax, which may not compile.
func parseJavaScript(literal string) (expression string, ok bool) {
	last := strings.LastIndexByte(literal, '/')
	if last < 2 || literal[0] != '/' || strings.Trim(literal[last+1:], "dgimsuvy") != "" {
		return "", false
	}
	expression, flags := literal[1:last], literal[last+1:]
	if strings.Contains(expression, `\u`) {
		expression = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`).ReplaceAllStringFunc(expression, func(escape string) string {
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

// meansMoreInGo reports whether an expression holds what is plain text to
// JavaScript and an operator to Go.
func meansMoreInGo(literal string) bool {
	return slices.ContainsFunc([]string{`\A`, `\z`, `\Q`, `\p`, `\P`, "[[:", "[]", "[^]", "(?i", "(?m", "(?s", "(?U"}, func(operator string) bool {
		return strings.Contains(literal, operator)
	})
}

// loosen returns an expression that matches all that the given one does, and
// more: lookaround is dropped, and a backreference matches anything.
func loosen(expression string) string {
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

// anchoredPrefix returns the text with which every match of a ^-anchored
// expression starts, or "" if that is not known.
func anchoredPrefix(expression string) string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return ""
	}
	if first := tree.Sub[1]; first.Op == syntax.OpLiteral && first.Flags&syntax.FoldCase == 0 {
		return string(first.Rune)
	}
	return ""
}
