package profile

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx-run/sbx/internal/base/dotenv"
)

// Which parts of a dotenv file are secrets. A wrong "no" shows a secret and a wrong
// "yes" breaks a setting, so in doubt the answer is yes.

// MaskedPrefix starts the placeholder for a secret that is not brokered.
const MaskedPrefix = "sbx-masked"

// moreSecretWords count in a dotenv file, besides those of [IsSecretName].
var moreSecretWords = []string{"SALT", "PEPPER", "SEED", "MNEMONIC", "PRIVATE", "PRIVKEY", "PIN", "PSK", "HMAC", "SIGNATURE", "TOKENS", "PASSWORT", "PSW", "PSWD", "OTP", "TOTP"}

// settingWords end the name of a setting that is only about a secret, as in
// TOKEN_TTL or AUTH_URL.
var settingWords = []string{
	"TTL", "TIMEOUT", "EXPIRY", "EXPIRES", "EXPIRATION", "IN", "LIFETIME", "AGE", "SECONDS", "MINUTES", "HOURS", "DAYS", "LENGTH", "ROUNDS", "LIMIT",
	"HOST", "PORT", "DOMAIN", "URL", "URI", "ENDPOINT", "ISSUER", "AUDIENCE", "PROVIDER", "ALGORITHM", "MODE", "TYPE", "NAME", "PREFIX", "PATH", "FILE", "DIR",
}

func namesSecret(name string) bool {
	// apiKey has the same words as API_KEY.
	var spaced strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) && unicode.IsLower(rune(name[i-1])) {
			spaced.WriteByte('_')
		}
		spaced.WriteRune(unicode.ToUpper(r))
	}
	words := strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
	// The address of a webhook is its password.
	if len(words) > 1 && slices.Contains(settingWords, words[len(words)-1]) && !slices.Contains(words, "WEBHOOK") && words[len(words)-2] != "SECRET" {
		return false
	}
	return IsSecretName(name) || IsSecretName(spaced.String()) || slices.ContainsFunc(words, func(word string) bool { return slices.Contains(moreSecretWords, word) })
}

// hasOwnValue reports whether a piece is a value, and neither empty nor another variable's.
func hasOwnValue(piece dotenv.Piece) bool {
	return piece.Kind == dotenv.Value && piece.Text != "" && (piece.Text[0] != '$' || !holdsNothing(piece.Text))
}

// holdsNothing reports whether a value is empty, a switch, or another variable's.
func holdsNothing(value string) bool {
	if name, ok := strings.CutPrefix(value, "${"); ok {
		name, ok = strings.CutSuffix(name, "}")
		return ok && !strings.ContainsFunc(name, func(r rune) bool { return !dotenv.IsNameRune(r) })
	}
	return slices.Contains([]string{"", "true", "false", "null", "0", "1"}, strings.ToLower(value))
}

// holdsSecret judges text whatever it is called: by a token in it, or by a pair
// such as "password": "x".
func holdsSecret(text string) bool {
	if IsSecretValue(text) || hasGeneratedWord(text) {
		return true
	}
	for rest := text; ; {
		at := strings.IndexAny(rest, "=:")
		if at < 0 {
			return false
		}
		before := strings.TrimRight(rest[:at], `\"' `)
		name := before[len(strings.TrimRightFunc(before, dotenv.IsNameRune)):]
		// In http://auth:8080, auth is a host.
		if !strings.HasSuffix(before, "//"+name) && !strings.HasSuffix(before, "@"+name) && namesSecret(name) {
			return true
		}
		rest = rest[at+1:]
	}
}

// hasGeneratedWord looks for random text, such as hex or base64.
func hasGeneratedWord(text string) bool {
	const shortest = 20
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '.' || !isTokenRune(r) && r != '+' }) {
		if len(word) >= shortest && strings.ContainsAny(word, "0123456789") && looksGenerated(word) {
			return true
		}
	}
	return false
}

// maskValue returns a value as a command may see it.
func maskValue(name, value string) string {
	if holdsNothing(value) {
		return value
	}
	placeholder := MaskedPrefix + "-" + name
	if namesSecret(name) {
		return placeholder
	}
	// A program parses its database's URL when it starts, so that keeps its form.
	if before, password, after, ok := cutURLPassword(value); ok && !holdsSecret(before[:len(before)-1]+after) {
		if holdsNothing(password) && strings.HasPrefix(password, "$") {
			return value
		}
		return before + placeholder + after
	}
	if holdsSecret(value) || hasLogin(value) {
		return placeholder
	}
	return value
}

// cutURLPassword splits scheme://user:password@host around the password, which
// people do not always escape.
func cutURLPassword(value string) (before, password, after string, ok bool) {
	scheme, rest, isURL := strings.Cut(value, "://")
	at := strings.LastIndexByte(rest, '@')
	if !isURL || at < 0 {
		return "", "", "", false
	}
	user, password, ok := strings.Cut(rest[:at], ":")
	if parsed, err := url.Parse(value); err == nil && parsed.User == nil && parsed.Port() != "" && !strings.ContainsAny(password, "#?") {
		return "", "", "", false // host:8080/@name
	}
	return scheme + "://" + user + ":", password, rest[at:], ok && !strings.Contains(user, "/")
}

// hasLogin finds user:password@host without a scheme, as MySQL's drivers take it.
func hasLogin(value string) bool {
	login, _, found := strings.Cut(value, "@")
	return found && strings.Contains(login, ":") && !strings.Contains(login, "://") && !strings.HasPrefix(login, "mailto:") && !strings.ContainsAny(login, " \n")
}

// maskComment covers what people leave in comments: an old NAME=value, a note
// such as "password: x", or a bare token.
func maskComment(comment string, brokered func(name, value string) string) string {
	text := strings.TrimLeft(comment, "# \t")
	lead := comment[:len(comment)-len(text)]
	const mostNested = 8 // each # is a level of recursion
	if pieces, err := dotenv.Parse([]byte(text)); err == nil && strings.Count(text, "#") <= mostNested && !slices.ContainsFunc(pieces, isSecretSyntax) {
		// An old value of a brokered variable is hidden, but must not become usable.
		return lead + maskPieces(pieces, func(name, _ string) string {
			if brokered != nil && brokered(name, "") != "" {
				return MaskedPrefix + "-" + name
			}
			return ""
		})
	}
	if at := strings.IndexAny(text, "=:"); at >= 0 {
		label, value := strings.Fields(text[:at]), strings.Fields(text[at+1:])
		isPair := len(label) > 0 && namesSecret(label[len(label)-1]) && (text[at] == '=' || len(value) == 1 && !strings.Contains(value[0], "://"))
		if isPair && !holdsSecret(text[:at]) {
			return lead + text[:at+1] + " " + MaskedPrefix
		}
	}
	if IsSecretValue(text) || hasGeneratedWord(text) {
		return lead + MaskedPrefix
	}
	return comment
}

// isSecretSyntax reports whether what was read as a name is really a secret.
func isSecretSyntax(piece dotenv.Piece) bool {
	return piece.Kind == dotenv.Syntax && piece.Text != strings.ToUpper(piece.Text) && (IsSecretValue(piece.Text) || hasGeneratedWord(piece.Text))
}

// maskPieces writes a file out without its secrets. A brokered variable is one
// whatever it looks like.
func maskPieces(pieces []dotenv.Piece, brokered func(name, value string) string) string {
	// A secret is also hidden where another line repeats it. A short one is too
	// likely to be a word, as when user and password are both postgres.
	const shortestRepeated, mostRepeated = 10, 500
	var repeated []string
	shown := make([]string, len(pieces))
	for i, piece := range pieces {
		shown[i] = piece.Text
		switch piece.Kind {
		case dotenv.Comment:
			shown[i] = maskComment(piece.Text, brokered)
		case dotenv.Value:
			if shown[i] = maskValue(piece.Name, piece.Text); brokered != nil && hasOwnValue(piece) {
				shown[i] = cmp.Or(brokered(piece.Name, piece.Unescaped()), shown[i])
			}
		case dotenv.Syntax:
		}
		if piece.Kind == dotenv.Value && shown[i] != piece.Text && len(piece.Text) >= shortestRepeated && len(repeated) < mostRepeated {
			repeated = append(repeated, piece.Text)
		}
	}
	for i, piece := range pieces {
		for _, secret := range repeated {
			if piece.Kind != dotenv.Syntax && !strings.HasPrefix(shown[i], MaskedPrefix) {
				shown[i] = strings.ReplaceAll(shown[i], secret, MaskedPrefix)
			}
		}
	}
	return strings.Join(shown, "")
}
