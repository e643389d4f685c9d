package secrets

import (
	"crypto/x509"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/secrets/authority"
)

const maxBundleBytes = 8 << 20

// systemBundles are where the distributions, and macOS, keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
}

// roots are the authorities that decide which server gets a secret. They are not
// left to x509.SystemCertPool, which would read SSL_CERT_FILE only at the first
// request, from wherever it points.
type roots struct {
	certificates [][]byte
	// pool parses them, which most runs never need.
	pool func() *x509.CertPool
}

func (b *Broker) readRoots() (r roots, err error) {
	for _, path := range systemBundles {
		if content, err := safefile.ReadFollowing(path, maxBundleBytes); err == nil {
			r.certificates = authority.FromPEM(content)
			break
		}
	}
	add := func(variable, path string) error {
		own, err := b.readOwnRoots(path)
		if err != nil {
			return fmt.Errorf("%s: %w", variable, err)
		}
		r.certificates = append(r.certificates, own...)
		return nil
	}
	if path := lookup(b.Environ, "SSL_CERT_FILE"); path != "" {
		if err := add("SSL_CERT_FILE", path); err != nil {
			return r, err
		}
	}
	for _, dir := range filepath.SplitList(lookup(b.Environ, "SSL_CERT_DIR")) {
		for _, name := range safefile.Names(dir) {
			if err := add("SSL_CERT_DIR", filepath.Join(dir, name)); err != nil {
				return r, err
			}
		}
	}
	r.pool = sync.OnceValue(func() *x509.CertPool { return newPool(r.certificates) })
	return r, nil
}

// readOwnRoots skips a file that cannot be read, as OpenSSL and Go do: the proxy
// then trusts less.
func (b *Broker) readOwnRoots(path string) ([][]byte, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(b.Profile.Dir, path)
	}
	to, err := b.Paths.Follow(path)
	if err != nil {
		return nil, nil //nolint:nilerr // see above
	}
	planted := b.Paths.Planted(to.Path) || slices.ContainsFunc(to.Links, func(link safefile.Link) bool { return b.Paths.Planted(link.Path) })
	if planted && len(b.Profile.Secrets) > 0 {
		return nil, fmt.Errorf("a sandboxed command could have changed %s, which decides what server gets a secret; keep the file where commands cannot write", path)
	}
	content, _ := safefile.Read(to.Path, maxBundleBytes)
	return authority.FromPEM(content), nil
}

func newPool(certificates [][]byte) *x509.CertPool {
	pool := x509.NewCertPool()
	// A company's roots are in the keychain there, which reads no variable.
	if runtime.GOOS == "darwin" {
		if system, err := x509.SystemCertPool(); err == nil {
			pool = system
		}
	}
	for _, encoded := range certificates {
		if certificate, err := x509.ParseCertificate(encoded); err == nil {
			pool.AddCert(certificate)
		}
	}
	return pool
}
