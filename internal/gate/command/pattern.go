package command

import (
	"regexp"
	"strings"
)

// Expression returns the regular expression of a pattern that is written /so/.
func Expression(pattern string) (string, bool) {
	if len(pattern) > 2 && pattern[0] == '/' && pattern[len(pattern)-1] == '/' {
		return pattern[1 : len(pattern)-1], true
	}
	return "", false
}

// PrefixPattern returns the pattern for commands that start with the given words.
func PrefixPattern(words string) string {
	words = strings.TrimSpace(words)
	_, looksLikeExpression := Expression(words)
	switch {
	case strings.HasSuffix(words, "="):
		// As in "dd if=": the last word goes on.
		return "/^" + regexp.QuoteMeta(words) + "/"
	case looksLikeExpression, HasShellSyntax(words):
		return "/^" + regexp.QuoteMeta(words) + "( |$)/"
	}
	return words
}

// HasShellSyntax reports whether a prefix holds an operator, a * or a leading
// assignment. A prefix is compared with one command's plain words, so it would
// not match what its author meant.
func HasShellSyntax(prefix string) bool {
	first, _, _ := strings.Cut(prefix, " ")
	if !strings.ContainsAny(prefix, "|&;<>*") && !strings.Contains(first, "=") {
		return false
	}
	_, allQuoted := Literal(prefix)
	return !allQuoted
}

// GlobPattern translates the globs of agents' settings. They match a whole
// command: * is any text, and a final " *" or ":*" is any further arguments.
func GlobPattern(glob string) string {
	if glob == "" || glob == "*" {
		return "/.*/"
	}
	head, isPrefix := strings.CutSuffix(glob, ":*")
	if !isPrefix {
		head, isPrefix = strings.CutSuffix(glob, " *")
	}
	if isPrefix && !strings.Contains(head, "*") {
		return PrefixPattern(head)
	}
	expression := strings.ReplaceAll(regexp.QuoteMeta(head), `\*`, ".*")
	if isPrefix {
		expression += "( .*)?"
	}
	if strings.Contains(expression, ".*") {
		return "/(?s)^" + expression + "$/"
	}
	return "/^" + expression + "$/"
}
