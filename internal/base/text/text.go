// Package text keeps text that a command or a user chose from acting as
// anything else in a terminal, a shell line or JSON.
package text

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape makes s safe to print on one terminal line. Control characters,
// invisible formatting characters and invalid UTF-8 become Go-style escapes.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if prints(r, size) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// ShellQuote returns s as one word of a POSIX shell line, byte for byte.
func ShellQuote(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ShellJoin returns the shell line that runs args.
func ShellJoin(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = ShellQuote(arg)
	}
	return strings.Join(words, " ")
}
