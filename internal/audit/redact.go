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
	return redactWords(redactPrivateKey(r.redactValues(s)))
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

func redactPrivateKey(s string) string {
	if before, _, found := strings.Cut(s, "PRIVATE KEY-----"); found {
		return before + mask
	}
	return s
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
		rest := strings.TrimLeft(s, separators)
		gap := s[:len(s)-len(rest)]
		out.WriteString(gap)
		end := strings.IndexAny(rest, separators)
		if end < 0 {
			end = len(rest)
		}
		word := rest[:end]
		switch {
		case word == "":
		case expected == secret && (word == ":" || word == "=" || isScheme(word)):
		case expected == secret && !strings.ContainsAny(gap, "&;|\n") && !strings.HasPrefix(word, "--"):
			end = max(end, closingQuote(gap, rest))
			word, expected = mask, nothing
		case expected == login && strings.Contains(word, ":") && !strings.Contains(word, "://"):
			user, _, _ := strings.Cut(word, ":")
			word, expected = user+":"+mask, nothing
		default:
			word, expected = redactWord(word, rest[end:])
		}
		out.WriteString(word)
		s = rest[end:]
	}
	return out.String()
}

// closingQuote returns where rest's first word ends if gap opened a quote.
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
	if scheme, rest, found := strings.Cut(word, "://"); found {
		if at := strings.LastIndexByte(rest, '@'); at >= 0 && !strings.HasSuffix(rest[:at], "/") {
			rest = mask + rest[at:]
		}
		return scheme + "://" + rest, nothing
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
	case profile.IsSecretValue(word):
		return mask, nothing
	}
	return word, nothing
}

// redactPair handles NAME=value and Name:value; label includes the sign.
func redactPair(label, value string) (string, expectation) {
	name := label[:len(label)-1]
	switch {
	case !isSecretName(name):
		if profile.IsSecretValue(name) {
			label = mask + label[len(name):]
		}
		if name == "--user" && strings.Contains(value, ":") {
			return label + mask, nothing
		}
		value, expected := redactWord(value, "")
		return label + value, expected
	case value == "" || isScheme(value):
		return label + value, secret
	}
	return label + mask, nothing
}

func isSecretName(name string) bool {
	if strings.Contains(name, "/") {
		return false
	}
	name = strings.ToUpper(strings.ReplaceAll(strings.TrimLeft(name, "-"), "-", "_"))
	return name == "AUTHORIZATION" || name == "PROXY_AUTHORIZATION" || name == "COOKIE" || name == "SIG" ||
		profile.IsSecretName(name)
}
