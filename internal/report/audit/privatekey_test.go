package audit

import (
	"strings"
	"testing"
)

func TestCommandsAfterAPrivateKeyStayInTheLog(t *testing.T) {
	const begin, end = "-----BEGIN RSA PRIVATE KEY-----\nc2VjcmV0\n", "-----END RSA PRIVATE KEY-----"
	got := Redact("echo '" + begin + end + "' >a && make deploy; echo '" + begin)
	if strings.Contains(got, "c2VjcmV0") || !strings.Contains(got, "&& make deploy") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyKeyTextIsMasked(t *testing.T) {
	spell := strings.NewReplacer("BEGIN", "-----BEGIN RSA PRIVATE KEY-----", "END", "-----END RSA PRIVATE KEY-----", "LINE", strings.Repeat("aB3/", 16), "#", mask).Replace
	for line, want := range map[string]string{
		"grep 'BEGIN' f && make deploy":           "grep 'BEGIN' f && make deploy",
		"echo BEGIN\nmake deploy\necho END":       "echo BEGIN\nmake deploy\necho END",
		"echo 'BEGIN\nLINE\nLINE'; make deploy":   "echo 'BEGIN\n#'; make deploy",
		"echo BEGIN LINE LINE abcd END; make":     "echo BEGIN # END; make",
		`printf 'BEGIN\nLINE\nab==\nEND\n' >f`:    `printf 'BEGIN\n#\nEND\n' >f`,
		"echo BEGIN >f; echo LINE >>f; make":      "echo BEGIN >f; echo # >>f; make",
		"BEGIN\nProc-Type: 4,ENCRYPTED\n\nLINE\n": "BEGIN\nProc-Type: 4,ENCRYPTED\n\n#\n",
		"-----PGP PRIVATE KEY BLOCK-----\n\nLINE": "-----PGP PRIVATE KEY BLOCK-----\n\n#",
	} {
		if got := newRedactor(nil).redact(spell(line)); got != spell(want) {
			t.Errorf("got  %q\nwant %q", got, spell(want))
		}
	}
}
