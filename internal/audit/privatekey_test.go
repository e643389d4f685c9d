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
