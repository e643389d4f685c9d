// Package authority is the certificate authority with which the proxy stands in
// for the hosts whose requests it must read. Its key never leaves memory, and only
// sandboxed commands are told to trust it.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"sync"
	"time"

	"github.com/sbx-run/sbx/profile"
)

const (
	// backdating allows for a clock that is set back during a run.
	backdating = time.Hour
	// lifetime stays under the 398 days that some clients accept.
	lifetime = 365 * 24 * time.Hour
	// maxRemembered bounds memory where a wildcard lets a command make names up.
	maxRemembered = 1024
)

// Authority issues certificates. It is safe for concurrent use.
type Authority struct {
	certificate *x509.Certificate
	// All hosts share serverKey, so that a new host costs one signature.
	key, serverKey *ecdsa.PrivateKey

	mu     sync.Mutex
	issued map[profile.Host]*tls.Certificate
}

// New returns an authority with a new key.
func New() (_ *Authority, err error) {
	a := &Authority{issued: map[profile.Host]*tls.Certificate{}}
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.serverKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, fmt.Errorf("making a key for the proxy: %w", err)
		}
	}
	now := time.Now()
	template := &x509.Certificate{
		// Clients find an issuer by name, and an sbx outside this one has an authority too.
		Subject:   pkix.Name{CommonName: "sbx sandbox authority " + rand.Text()[:8]},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err == nil {
		// Only the parsed form has the key ID, which strict clients want each
		// issued certificate to repeat.
		a.certificate, err = x509.ParseCertificate(encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("making the proxy's certificate: %w", err)
	}
	return a, nil
}

// Certificate returns the authority's own certificate, in DER.
func (a *Authority) Certificate() []byte { return a.certificate.Raw }

// Issue returns a server's certificate for host.
func (a *Authority) Issue(host profile.Host) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known := a.issued[host]; known != nil {
		return known, nil
	}
	template := &x509.Certificate{
		// A common name holds only 64 characters, and no client needs the host there.
		Subject:   pkix.Name{CommonName: "sbx proxy"},
		NotBefore: a.certificate.NotBefore, NotAfter: a.certificate.NotAfter,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, spelling := range host.Spellings() {
		if spelling.Addr.IsValid() {
			template.IPAddresses = append(template.IPAddresses, spelling.Addr.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, spelling.Name)
		}
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.serverKey.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %s: %w", host, err)
	}
	if len(a.issued) >= maxRemembered {
		clear(a.issued)
	}
	a.issued[host] = &tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: a.serverKey}
	return a.issued[host], nil
}
