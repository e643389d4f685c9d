package profile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/base/dotenv"
)

func masked(t testing.TB, content string, brokered func(name, value string) string) string {
	t.Helper()
	pieces, err := dotenv.Parse([]byte(content))
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return maskPieces(pieces, brokered)
}

func TestMaskKeepsOrdinarySettings(t *testing.T) {
	for _, line := range []string{
		"PORT=3000", "NODE_ENV=production", "APP_NAME='My Shop 2'", "API_URL=https://api.example.com/v2/items?page=1",
		"AUTH_ENABLED=true", "TOKEN_TTL=3600", "JWT_EXPIRES_IN=7d", "AUTH_URL=http://auth:8080/realms/main", "API_KEY=", "API_KEY=${OTHER_KEY}",
		"TLS_KEY_PATH=/etc/ssl/app.key", "REDIS_URL=redis://localhost:6379/0", "MAIL_FROM=Shop <shop@example.com>", "KEYBOARD=de",
		"DATABASE_URL=postgres://${USER}:${PASSWORD}@db/app", "REPO=git@example.com:team/app.git", "CDN=https://example.com:8443/@scope/name",
		"MODEL=model-large-2025-01-31", "BUCKET=my-company-production-assets-eu-west-1", "GREETING=\"one\ntwo\"",
		"# The API key: ask the team for one", "# Get a token: https://example.com/tokens", "# PORT=8080", "##########", "#",
	} {
		if got := masked(t, line+"\n", nil); got != line+"\n" {
			t.Errorf("%q became %q", line, got)
		}
	}
}

func TestMaskHidesSecrets(t *testing.T) {
	const hex = "9f86d081884c7d659a2feaa0c55ad015"
	for line, want := range map[string]string{
		"DB_PASSWORD=1234":                            "DB_PASSWORD=sbx-masked-DB_PASSWORD",
		"export clientSecret = 'a b' # ours":          "export clientSecret = 'sbx-masked-clientSecret' # ours",
		"stripeKey=x#y":                               "stripeKey=sbx-masked-stripeKey",
		"HASH_SALT=pepper":                            "HASH_SALT=sbx-masked-HASH_SALT",
		"SLACK_WEBHOOK_URL=https://example.com/T/B/x": "SLACK_WEBHOOK_URL=sbx-masked-SLACK_WEBHOOK_URL",
		"A=" + hex:                                    "A=sbx-masked-A",
		"A=https://example.com/" + hex:                "A=sbx-masked-A",
		"A=ghp_abcdefghijklmnopqrstuvwxyz":            "A=sbx-masked-A",
		`A='{"user": "u", "password": "x"}'`:          "A='sbx-masked-A'",
		"A=https://example.com/?api_key=x":            "A=sbx-masked-A",
		"A=root:pw@tcp(db)/app":                       "A=sbx-masked-A",
		"A=\"one\nB_TOKEN=x\"":                        `A="sbx-masked-A"`,
		"A=postgres://app:p@s/s@db:5432/app":          "A=postgres://app:sbx-masked-A@db:5432/app",
		"A=redis://:pw@db":                            "A=redis://:sbx-masked-A@db",
		"A=postgres://app:pw@db?password=x":           "A=sbx-masked-A",
		"A_KEY=correct-horse\nB=run correct-horse":    "A_KEY=sbx-masked-A_KEY\nB=run sbx-masked",
		"# OLD_TOKEN=abc":                             "# OLD_TOKEN=sbx-masked-OLD_TOKEN",
		"#OLD_TOKEN=\"abc":                            "#OLD_TOKEN= sbx-masked",
		"# admin password: hunter2":                   "# admin password: sbx-masked",
		"PORT=1 # was " + hex:                         "PORT=1 # sbx-masked",
		"# MIIEvQIBADANBgkqhkiG9w0BAQEFAASC=":         "# sbx-masked",
	} {
		if got := masked(t, line, nil); got != want {
			t.Errorf("%q became %q, want %q", line, got, want)
		}
	}
}

func TestMaskShowsTheBrokersPlaceholder(t *testing.T) {
	brokered := func(name, value string) string {
		return map[bool]string{true: "for-" + strings.ToUpper(value)}[name == "PLAIN"]
	}
	if got, want := masked(t, "PLAIN=\"new\"\n# PLAIN=old\nB=1", brokered), "PLAIN=\"for-NEW\"\n# PLAIN=sbx-masked-PLAIN\nB=1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMaskCannotBePrinted(t *testing.T) {
	mask := Mask{"/x", func() []dotenv.Piece { return []dotenv.Piece{{Text: "canary"}} }}
	if shown := fmt.Sprintf("%v %+v %#v", mask, mask, mask); strings.Contains(shown, "canary") {
		t.Error(shown)
	}
}

// FuzzMask puts a secret among arbitrary lines. Either the file is refused, or the secret is gone.
func FuzzMask(f *testing.F) {
	f.Add("A='x", "'")
	f.Add("# ", "")
	f.Add("A=\"", "B=\"")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		pieces, err := dotenv.Parse([]byte(before + "\nDB_PASSWORD=" + secret + "\n" + after))
		if err != nil || strings.Contains(before+after, secret) {
			return
		}
		if got := maskPieces(pieces, nil); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}
