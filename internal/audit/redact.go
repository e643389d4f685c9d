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

// Redact masks what looks like a secret in a command line or a message.
func Redact(s string) string { return newRedactor(os.Environ()).redact(s) }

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
	expected := nothing
	for s != "" {
		gap, word, rest := nextWord(s, expected == secret)
		switch {
		case word == "":
		case expected == secret && (word == ":" || word == "=" || isScheme(word)):
		case expected == secret && !strings.ContainsAny(gap, "&;|\n") && !strings.HasPrefix(word, "--"):
			word, expected = mask, nothing
		case expected == login && strings.Contains(word, ":") && !strings.Contains(word, "://"):
			user, _, _ := strings.Cut(word, ":")
			word, expected = user+":"+mask, nothing
		default:
			word, expected = redactWord(word, rest)
		}
		// A secret that starts inside quotes may go on to their end.
		if end := closingQuote(gap, rest); end > 0 && strings.HasSuffix(word, mask) {
			rest = rest[end:]
		}
		out.WriteString(gap + word)
		s = rest
	}
	return out.String()
}

// nextWord splits s. With wholeQuote, a quoted string is one word.
func nextWord(s string, wholeQuote bool) (gap, word, rest string) {
	start := len(s) - len(strings.TrimLeft(s, separators))
	if quote := strings.IndexAny(s[:start], `'"`); wholeQuote && quote >= 0 && !strings.HasPrefix(s[start:], ":") && !closesWord(s) {
		if length := strings.IndexByte(s[quote+1:], s[quote]); length > 0 {
			return s[:quote+1], s[quote+1:][:length], s[quote+1+length:]
		}
	}
	end := len(s)
	if length := strings.IndexAny(s[start:], separators); length >= 0 {
		end = start + length
	}
	return s[:start], s[start:end], s[end:]
}

// closesWord reports whether s starts with the quote that ends the word before
// it, as in grep 'Bearer' FILE. What follows that quote is not a quoted secret.
func closesWord(s string) bool {
	return strings.IndexAny(s, `'"`) == 0 && strings.IndexAny(strings.TrimLeft(s[1:], ");"), " \t\n") == 0
}

// closingQuote returns where in rest the quote ends that gap opened, or -1.
func closingQuote(gap, rest string) int {
	if strings.HasSuffix(gap, `"`) || strings.HasSuffix(gap, "'") {
		return strings.IndexByte(rest, gap[len(gap)-1])
	}
	return -1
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
