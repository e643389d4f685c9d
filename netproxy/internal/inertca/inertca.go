// Package inertca takes goproxy's built-in certificate authority out of use.
//
// goproxy parses that 4096-bit RSA key in its init, which is a tenth of sbx's
// start-up, and sbx never intercepts TLS. This package is initialised first,
// since it imports nothing, and swaps in a pair that is cheap to parse: an
// expired certificate that is no authority, for the P-256 key whose secret is the
// number 1. It cannot import goproxy to do so, as that would initialise goproxy first.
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
MIIBDjCBtaADAgECAgEBMAoGCCqGSM49BAMCMBExDzANBgNVBAMTBnVudXNlZDAe
Fw03MDAxMDEwMDAwMDBaFw03MDAxMDEwMDAwMDBaMBExDzANBgNVBAMTBnVudXNl
ZDBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABGsX0fLhLEJH+Lzm5WOkQPJ3A32B
LeszoPShOUXYmMKWT+NC4v4af5uO5+tKfA+eFivOM1drMV7Oy7ZAaDe/UfUwCgYI
KoZIzj0EAwIDSAAwRQIhALw+U2kkw3URbbZ82Bp+C1VoSkOhTp/ADRKLCMpRE4xz
AiA99JTXhcguE7CaDz3+WN5aycsceXMNeGV2PaaeHdBxVQ==
-----END CERTIFICATE-----`)
	inertKey = []byte(`-----BEGIN EC PRIVATE KEY-----
MDECAQEEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABoAoGCCqGSM49
AwEH
-----END EC PRIVATE KEY-----`)
)
