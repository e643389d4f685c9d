package authority

import (
	"crypto/sha1" //nolint:gosec // the format's checksum, which protects nothing here
	"encoding/binary"
	"encoding/pem"
	"strconv"
	"unicode/utf16"
)

const pemType = "CERTIFICATE"

// FromPEM returns the certificates in a file, in DER. It drops everything else,
// such as a private key that was saved beside them.
func FromPEM(content []byte) (certificates [][]byte) {
	for {
		var block *pem.Block
		if block, content = pem.Decode(content); block == nil {
			return certificates
		}
		if block.Type == pemType {
			certificates = append(certificates, block.Bytes)
		}
	}
}

// PEM returns a bundle as most clients read it.
func PEM(certificates [][]byte) (bundle []byte) {
	for _, certificate := range certificates {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: certificate})...)
	}
	return bundle
}

// JavaPassword opens what [JavaStore] returns. Java wants one even for public certificates.
const JavaPassword = "changeit"

// JavaStore returns a bundle in the JKS format, since Java reads no PEM.
func JavaStore(certificates [][]byte) (store []byte) {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	number := func(n uint32) { store = binary.BigEndian.AppendUint32(store, n) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(uint32(len(certificates)))
	for i, certificate := range certificates {
		number(trustedCertificate)
		text("sbx-" + strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, 0) // when it was added
		text("X.509")
		number(uint32(len(certificate)))
		store = append(store, certificate...)
	}
	checksum := sha1.New() //nolint:gosec // as above
	_ = binary.Write(checksum, binary.BigEndian, utf16.Encode([]rune(JavaPassword)))
	checksum.Write([]byte("Mighty Aphrodite")) // the format's fixed salt
	checksum.Write(store)
	return checksum.Sum(store)
}
