// Package inertca takes goproxy's built-in certificate authority out of use.
//
// goproxy parses that 4096-bit RSA key in its init, which is a tenth of sbx's
// start-up, and sbx never intercepts TLS. This package is initialised first,
// since it imports nothing, and swaps in a pair that is cheap to parse: an
// expired certificate that is no authority, for a 32-bit key, which is no secret
// and with which Go refuses to sign. It cannot import goproxy to do so, as that
// would initialise goproxy first.
package inertca

import _ "unsafe" // for go:linkname

//go:linkname certificate github.com/elazarl/goproxy.CA_CERT
var certificate []byte

//go:linkname key github.com/elazarl/goproxy.CA_KEY
var key []byte

func init() { certificate, key = inertCertificate, inertKey }

// As variables these are laid out by the linker, and init allocates nothing.
var (
	inertCertificate = []byte(`-----BEGIN CERTIFICATE-----
MIHDMHegAwIBAgIBATAFBgMrZXAwETEPMA0GA1UEAxMGdW51c2VkMB4XDTcwMDEw
MTAwMDAwMFoXDTcwMDEwMTAwMDAwMFowETEPMA0GA1UEAxMGdW51c2VkMCAwDQYJ
KoZIhvcNAQEBBQADDwAwDAIFAJ/3n/ECAwEAATAFBgMrZXADQQCUBDRFDL+xr/iY
+bcrSnShItSBOoE6JHRK5tUu67xcO9o3elvrZ4X2C8heZmmYp5tV7rv48shnKzj2
lF59o44C
-----END CERTIFICATE-----`)
	inertKey = []byte(`-----BEGIN RSA PRIVATE KEY-----
MCwCAQACBQCf95/xAgMBAAECBAeHAAECAwD/8QIDAKABAgJ4cQICIAECAwDhGw==
-----END RSA PRIVATE KEY-----`)
)
