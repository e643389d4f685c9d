package audit

import (
	"os"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

const (
	mask = "[redacted]"
	// minSecret keeps a value such as "1" or "true" from being masked everywhere.
	minSecret = 8
	// separators end a word of a shell line, a query string or JSON.
	separators = " \t\r\n'\"`\\&;|(){}<>,?"
)

// Redact masks what looks like a secret in a command line or a message. environ
// holds the variables of a caller that is not this process, as in a session.
func Redact(s string, environ ...string) string {
	return newRedactor(append(os.Environ(), environ...)).redact(s)
}

// redactor scans by hand, since compiling expressions would cost every run.
type redactor struct {
	environ []string
}

func newRedactor(environ []string) redactor { return redactor{environ: environ} }

func (r redactor) redact(s string) string {
	return redactWords(redactLogins(redactPrivateKeys(r.redactValues(s))))
}

// redactValues masks the values of secret variables, which the caller's shell
// may have expanded into the arguments.
func (r redactor) redactValues(s string) string {
	var secrets []string
	for _, variable := range r.environ {
		name, value, _ := strings.Cut(variable, "=")
		if len(value) >= minSecret && strings.Contains(s, value) && profile.LooksSecret(name, value) {
			secrets = append(secrets, value)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		s = strings.ReplaceAll(s, secret, mask)
	}
	return s
}

// redactLogins masks the user and password of each URL.
func redactLogins(s string) string {
	pieces := strings.Split(s, "://")
	for i, piece := range pieces[1:] {
		authority := piece
		if end := strings.IndexAny(piece, "/ \t\n"); end >= 0 {
			authority = piece[:end]
		}
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			pieces[i+1] = mask + piece[at:]
		}
	}
	return strings.Join(pieces, "://")
}

// expectation is what the previous word announced.
type expectation uint8

const (
	nothing expectation = iota
	secret              // as after --token or "Authorization:"
	login               // user:password, as after curl's -u
)

func redactWords(s string) string {
	var out strings.Builder
	expected, line := nothing, wordReader{s: s, ahead: findQuotations(s)}
	for line.at < len(s) {
		gap, word := line.next(expected == secret)
		switch {
		case word == "":
		case expected == secret && (word == ":" || word == "=" || isScheme(word)):
		case expected == secret && !strings.ContainsAny(gap, "&;|\n") && !strings.HasPrefix(word, "--"):
			word, expected = mask, nothing
		case expected == login && strings.Contains(word, ":") && !strings.Contains(word, "://"):
			user, _, _ := strings.Cut(word, ":")
			word, expected = user+":"+mask, nothing
		default:
			word, expected = redactWord(word, s[line.at:])
		}
		// A secret that starts inside quotes may go on to their end.
		if strings.HasSuffix(word, mask) {
			line.at = max(line.at, line.quoteEnd)
		}
		out.WriteString(gap + word)
	}
	return out.String()
}

// wordReader splits a line at separators.
type wordReader struct {
	s  string
	at int
	// ahead are the quotations that have yet to open.
	ahead []quotation
	// quoteEnd is the end of the quotation that opened with the last word, or 0.
	quoteEnd int
}

// next returns a word and what precedes it. With wholeQuote, a quotation is one word.
func (r *wordReader) next(wholeQuote bool) (gap, word string) {
	start, end := len(r.s)-len(strings.TrimLeft(r.s[r.at:], separators)), len(r.s)
	if length := strings.IndexAny(r.s[start:], separators); length >= 0 {
		end = start + length
	}
	r.quoteEnd = 0
	for ; len(r.ahead) > 0 && r.ahead[0].start <= start; r.ahead = r.ahead[1:] {
		switch quoted := r.ahead[0]; {
		case quoted.start <= r.at || quoted.script:
		case wholeQuote:
			start, end, wholeQuote = quoted.start, quoted.end, false
		case quoted.start == start:
			r.quoteEnd = quoted.end
		}
	}
	gap, word, r.at = r.s[r.at:start], r.s[start:end], end
	return gap, word
}

func isScheme(word string) bool {
	return strings.EqualFold(word, "bearer") || strings.EqualFold(word, "basic") || strings.EqualFold(word, "token")
}

func redactWord(word, following string) (string, expectation) {
	if at := strings.IndexAny(word, "=:"); at > 0 && !strings.HasPrefix(word[at:], "://") {
		return redactPair(word[:at+1], word[at+1:])
	}
	switch {
	case word == "-u" || word == "--user" || word == "--proxy-user":
		return word, login
	case word == "Bearer":
		return word, secret
	case strings.HasPrefix(word, "--") && !strings.HasSuffix(word, "-stdin") && isSecretName(word):
		return word, secret
	case strings.HasPrefix(strings.TrimPrefix(following, `\`), `":`) && isSecretName(word):
		return word, secret
	}
	return redactTokens(word), nothing
}

// redactTokens masks each part of a path or URL that has a well-known token's form.
func redactTokens(word string) string {
	parts := strings.Split(word, "/")
	found := false
	for i, part := range parts {
		if profile.IsSecretValue(part) {
			parts[i], found = mask, true
		}
	}
	if !found && profile.IsSecretValue(word) {
		return mask
	}
	return strings.Join(parts, "/")
}

// redactPair handles NAME=value and Name:value; label includes the sign.
func redactPair(label, value string) (string, expectation) {
	name := label[:len(label)-1]
	switch {
	case !isSecretName(name):
		label = redactTokens(name) + label[len(name):]
		if name == "--user" && strings.Contains(value, ":") {
			return label + mask, nothing
		}
		if len(value) > maxField {
			return label + redactTokens(value), nothing // bounds the recursion
		}
		value, expected := redactWord(value, "")
		return label + value, expected
	case value == "" || isScheme(value):
		return label + value, secret
	}
	return label + mask, nothing
}

func isSecretName(name string) bool {
	// Only the end counts: db.password names a secret, auth.example.com does not.
	name = name[strings.LastIndexAny(name, "./")+1:]
	return name == "sig" || name == "Signature" || strings.HasSuffix(name, "-Signature") || profile.IsSecretName(name)
}
