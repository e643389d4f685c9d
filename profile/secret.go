package profile

import (
	"slices"
	"strings"
	"unicode"
)

// LooksSecret reports whether a variable's name or its value suggests a secret.
func LooksSecret(name, value string) bool {
	return IsSecretName(name) || IsSecretValue(value)
}

// IsSecretName reports whether the name of a variable, flag or header suggests
// that its value is a secret.
func IsSecretName(name string) bool {
	name = strings.ToUpper(name)
	if name == "PWD" || strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
		return false
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		switch word {
		case "KEY", "KEYS", "PASS", "PWD", "PW", "PAT", "AUTH", "AUTHORIZATION", "BEARER", "COOKIE", "CREDS", "DSN", "JWT", "WEBHOOK":
			return true
		}
		for _, ending := range secretEndings {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
	}
	return strings.HasPrefix(name, "OP_SESSION_") || name == "BW_SESSION"
}

var secretEndings = []string{
	"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
	"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "SIGNINGKEY", "SSHPASS", "STOREPASS", "KEYPASS",
	"AUTHKEY", "MASTERKEY", "ENCRYPTIONKEY", "LICENSEKEY", "DBPASS", "PGPASS", "SMTPPASS", "PASSWORDS", "PASSCODE",
}

// IsSecretValue reports whether text holds a private key, a password, token or
// signature in a URL or a connection string, or a token of a well-known form.
func IsSecretValue(text string) bool {
	const shortest = len("a://:b@c")
	if len(text) < shortest {
		return false
	}
	if strings.Contains(text, "PRIVATE KEY") && strings.Contains(text, "-----BEGIN") || hasURLLogin(text) {
		return true
	}
	lower := strings.ToLower(text)
	if slices.ContainsFunc(secretMarkers, func(marker string) bool { return strings.Contains(lower, marker) }) {
		return true
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isTokenRune(r) }) {
		if isToken(word) {
			return true
		}
	}
	return false
}

var secretMarkers = []string{
	"password=", ";pwd=", "accountkey=", "sharedaccesskey=", "token=", "authorization:", "bearer ", "hooks.slack.com/services/",
	"x-amz-signature=", "x-goog-signature=", "?signature=", "&signature=", "?sig=", "&sig=",
}

func hasURLLogin(text string) bool {
	for {
		var found bool
		if _, text, found = strings.Cut(text, "://"); !found {
			return false
		}
		authority := text
		if end := strings.IndexAny(text, "/ \n"); end >= 0 {
			authority = text[:end]
		}
		if at := strings.LastIndexByte(authority, '@'); at >= 0 && (strings.Contains(authority[:at], ":") || looksGenerated(authority[:at])) {
			return true
		}
	}
}

// looksGenerated tells a token from a user's name by how often a digit or a
// capital interrupts its letters.
func looksGenerated(user string) bool {
	const shortest, fewestBreaks = 16, 4
	breaks := 0
	for i := 1; i < len(user); i++ {
		before, c := rune(user[i-1]), rune(user[i])
		if unicode.IsLetter(before) && unicode.IsDigit(c) || unicode.IsLower(before) && unicode.IsUpper(c) {
			breaks++
		}
	}
	// A long name with no punctuation needs less evidence.
	return len(user) >= shortest && breaks >= fewestBreaks || len(user) >= 2*shortest && breaks > 0 && !strings.ContainsAny(user, ".%-_")
}

func isTokenRune(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '-' || r == '.'
}

var tokenPrefixes = []string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "xoxb-", "xoxp-", "xoxa-", "xapp-",
	"sk-", "sk_live_", "sk_test_", "rk_live_", "pypi-AgE", "AIza", "ya29.", "dop_v1_", "dckr_pat_", "hvs.", "SG.", "AGE-SECRET-KEY-",
}

func isToken(word string) bool {
	const shortest = 20
	switch {
	case len(word) < shortest:
		return false
	case strings.HasPrefix(word, "eyJ"):
		return strings.Count(word, ".") >= 2
	case strings.HasPrefix(word, "AKIA"), strings.HasPrefix(word, "ASIA"):
		return len(word) == shortest && word == strings.ToUpper(word)
	case strings.HasPrefix(word, "npm_"), strings.HasPrefix(word, "hf_"):
		// Names of settings start like this too, but have more underscores.
		return strings.Count(word, "_") == 1
	default:
		return slices.ContainsFunc(tokenPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	}
}
