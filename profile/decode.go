package profile

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxFileSize is the size in bytes of the largest policy file. It has room for
// 5,000 paths and 50,000 domains.
const MaxFileSize = 8 << 20

// DecodeText returns a file's content as UTF-8 with LF line ends, whether it
// was saved as UTF-8 or UTF-16, with or without a byte order mark.
func DecodeText(data []byte) ([]byte, error) {
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB; split it or shorten it", MaxFileSize>>20)
	}
	if order, isUTF16 := UTF16Order(data); isUTF16 {
		decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, errors.New("the file is UTF-16 but ends in half a character; save it again as UTF-8")
		}
		data = decoded
	}
	data = bytes.TrimLeft(data, "\ufeff")
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		number := 0
		for line := range bytes.Lines(data) {
			if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
				break
			}
		}
		return nil, fmt.Errorf("line %d is not UTF-8 or UTF-16 text; save the file as UTF-8", number)
	}
	return data, nil
}

// UTF16Order recognises UTF-16 by its byte order mark, or by the zero byte in a
// first character from ASCII.
func UTF16Order(data []byte) (order unicode.Endianness, isUTF16 bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}
