package secrets

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"time"
)

// publicPrefixes say what kind of token follows, and clients check or act on them.
// Only these are kept, since the start of any other value is part of the secret.
var publicPrefixes = []string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "glrt-", "gldt-", "npm_", "pypi-", "hf_",
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-", "gsk_", "xai-",
	"sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "xoxb-", "xoxp-", "xapp-", "AIza", "ya29.", "SG.",
	"dop_v1_", "dckr_pat_", "hvs.", "lin_api_", "sntrys_", "rubygems_",
}

const (
	hexDigits    = "0123456789abcdef"
	alphanumeric = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	// Whoever knows a placeholder and reaches the proxy can spend the secret, so
	// each has about 120 random bits or more.
	fewestHexDigits, fewestAlphanumeric = 32, 20
)

// Placeholder returns random text that a client would take for a value of the same
// kind. It tells the value's kind and length, and nothing else. It needs no
// quoting in a URL, a shell or a dotenv file.
func Placeholder(value string) string {
	if strings.HasPrefix(value, "eyJ") && strings.Count(value, ".") == 2 {
		return webToken()
	}
	prefix := ""
	for _, known := range publicPrefixes {
		if strings.HasPrefix(value, known) && len(known) > len(prefix) {
			prefix = known
		}
	}
	rest := value[len(prefix):]
	if digits := strings.ReplaceAll(rest, "-", ""); len(digits) >= fewestHexDigits && strings.Trim(digits, hexDigits) == "" {
		shaped := []byte(random(hexDigits, len(rest)))
		for i := range shaped {
			if rest[i] == '-' { // as in a UUID
				shaped[i] = '-'
			}
		}
		return prefix + string(shaped)
	}
	return prefix + random(alphanumeric, max(len(rest), fewestAlphanumeric))
}

// webToken returns a JWT that parses and has not expired. It has none of the real one's claims.
func webToken() string {
	const signatureSize = 32
	part := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	now := time.Now()
	claims := fmt.Sprintf(`{"sub":"sbx","iat":%d,"exp":%d}`, now.Unix(), now.AddDate(1, 0, 0).Unix())
	return part(`{"alg":"HS256","typ":"JWT"}`) + "." + part(claims) + "." + part(random(alphanumeric, signatureSize))
}

func random(alphabet string, length int) string {
	text := make([]byte, length)
	rand.Read(text)
	for i, b := range text {
		text[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(text)
}
