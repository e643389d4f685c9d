package secrets

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/secrets/authority"
	"github.com/sbx-run/sbx/profile"
)

const value = "Kept0123456789FromTheCommand"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

// open returns a broker for the secret TOKEN at a.example.com.
func open(t *testing.T, options Options) *Broker {
	t.Helper()
	home, workspace := tempDir(t), tempDir(t)
	var err error
	options.Profile, err = profile.Load(profile.Options{
		Flags: profile.Flags{Workspace: workspace, Secrets: []string{"TOKEN@a.example.com"}}, Dir: workspace,
		Environ: []string{"HOME=" + home}, SystemPolicy: home + "/absent.yaml",
	})
	must(t, err)
	options.Paths = safefile.NewResolver(home)
	b, err := Open(options)
	must(t, err)
	return b
}

func configure(t *testing.T, b *Broker, environ ...string) []string {
	env, err := b.Configure(environ, Clients{MakeDir: func() (string, error) { return tempDir(t), nil }, AuthorityFiles: func() []string { return nil }})
	must(t, err)
	return env
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// sent returns what the server gets for a token.
func sent(t *testing.T, b *Broker, token string) (got string) {
	r, _ := http.NewRequest(http.MethodGet, "https://a.example.com/", nil)
	r.Header.Set("X-Api-Key", token)
	response, err := b.RoundTrip(roundTripper(func(r *http.Request) (*http.Response, error) {
		got = r.Header.Get("X-Api-Key")
		return &http.Response{Body: http.NoBody}, nil
	}), r, profile.Host{Name: "a.example.com"}, 443)
	must(t, err)
	response.Body.Close()
	return got
}

func TestPlaceholderHasTheShapeOfItsValue(t *testing.T) {
	for original, shape := range map[string]string{
		"ghp_" + strings.Repeat("x", 36):          `ghp_[A-Za-z0-9]{36}`,
		"sk-ant-oat01-" + strings.Repeat("x", 95): `sk-ant-oat01-[A-Za-z0-9]{95}`,
		strings.Repeat("a1", 20):                  `[0-9a-f]{40}`,
		"123e4567-e89b-12d3-a456-426614174000":    `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		"my_secret-'word' $x":                     `[A-Za-z0-9]{20}`,
		"abc":                                     `[A-Za-z0-9]{20}`,
	} {
		if got := Placeholder(original); !regexp.MustCompile("^"+shape+"$").MatchString(got) || got == Placeholder(original) {
			t.Errorf("%q became %q", original, got)
		}
	}
	parts := strings.Split(Placeholder("eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln"), ".")
	for _, part := range parts[:2] {
		if decoded, err := base64.RawURLEncoding.DecodeString(part); err != nil || !json.Valid(decoded) || len(parts) != 3 {
			t.Errorf("%q is no JWT", parts)
		}
	}
}

func TestPrintingShowsNoValue(t *testing.T) {
	b := open(t, Options{Environ: []string{"TOKEN=" + value}})
	if shown := fmt.Sprintf("%v %+v %#v %+v", b.held, b.held, b.held, b.Fingerprints()); strings.Contains(shown, value) || !strings.Contains(shown, "TOKEN") {
		t.Error(shown)
	}
}

func TestValuesFromMaskedFiles(t *testing.T) {
	b := open(t, Options{})
	if b.Complete() == nil {
		t.Error("a secret without a value passed")
	}
	mask := func(key, value string) string {
		placeholder, err := b.Mask(key, value)
		must(t, err)
		return placeholder
	}
	first, other := mask("TOKEN", value), mask("OTHER", value)
	must(t, b.Complete())
	if sent(t, b, first) != value || sent(t, b, other) != other || mask("TOKEN", value) != first || lookup(configure(t, b), "TOKEN") != first {
		t.Error("only the secret's key must be brokered, and under one placeholder")
	}
	if second := mask("TOKEN", "second-value"); sent(t, b, second) != "second-value" || lookup(configure(t, b), "TOKEN") != "" {
		t.Error("files that disagree must each keep their value")
	}
	b = open(t, Options{Offered: []string{"TOKEN=" + value}})
	if sent(t, b, mask("TOKEN", "from-the-file")) != value {
		t.Error("the variable must win over the file")
	}
}

func TestOnlyASessionsRunsSharePlaceholdersAndAuthority(t *testing.T) {
	identity := func(session string) (placeholder string, root []byte) {
		env := configure(t, open(t, Options{Environ: []string{"TOKEN=" + value}, Session: session}))
		root, err := os.ReadFile(lookup(env, "NODE_EXTRA_CA_CERTS"))
		must(t, err)
		return lookup(env, "TOKEN"), root
	}
	for sessions, same := range map[[2]string]bool{{"a", "a"}: true, {"a", "b"}: false, {"", ""}: false} {
		first, firstRoot := identity(sessions[0])
		second, secondRoot := identity(sessions[1])
		if (first == second) != same || bytes.Equal(firstRoot, secondRoot) != same {
			t.Errorf("sessions %q got %s and %s", sessions, first, second)
		}
	}
}

func TestClientsKeepTheirOwnAuthorities(t *testing.T) {
	b := open(t, Options{Environ: []string{"TOKEN=" + value}})
	company, err := authority.New()
	must(t, err)
	file := b.Profile.Workspace + "/company.pem"
	must(t, os.WriteFile(file, append(authority.PEM([][]byte{company.Certificate()}), "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"...), 0o600))
	env := configure(t, b, "NODE_EXTRA_CA_CERTS="+file, "NPM_CONFIG_CAFILE="+file)
	leaf, err := b.Certificate(profile.Host{Name: "a.example.com"})
	must(t, err)
	parsed, err := x509.ParseCertificate(leaf.Certificate[0])
	must(t, err)
	for _, name := range slices.Concat(replacingVariables, addingVariables) {
		content, err := os.ReadFile(lookup(env, name))
		must(t, err)
		pool := newPool(authority.FromPEM(content))
		_, err = parsed.Verify(x509.VerifyOptions{Roots: pool, DNSName: "a.example.com"})
		if err != nil || !bytes.Contains(content, authority.PEM([][]byte{company.Certificate()})) || bytes.Contains(content, []byte("PRIVATE")) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := parsed.Verify(x509.VerifyOptions{Roots: b.Roots()}); err == nil || lookup(env, "NPM_CONFIG_CAFILE") != "" {
		t.Error("the proxy trusts its own authority, or a second spelling outranks the bundle")
	}
}

func TestBodyIsScrubbedWhereverItIsSplit(t *testing.T) {
	const body = "before " + value + " between " + value + value
	var s scrubber
	s.add(value, strings.Repeat("#", len(value)))
	for size := 1; size <= len(body); size++ {
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(body), size) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		response := &http.Response{Body: io.NopCloser(io.MultiReader(pieces...))}
		s.scrubResponse(response)
		got, err := io.ReadAll(response.Body)
		// What went out before the secret was whole stays, and nothing but the secret changes.
		pattern := "^" + strings.ReplaceAll(body, value, fmt.Sprintf(`[\w#]{%d}#`, len(value)-1)) + "$"
		if err != nil || !regexp.MustCompile(pattern).Match(got) || size == len(body) && bytes.Contains(got, []byte("Kept")) {
			t.Fatalf("in pieces of %d: %q, %v", size, got, err)
		}
	}
}
