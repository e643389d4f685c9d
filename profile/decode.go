package profile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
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
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, errors.New("the file is UTF-16 but ends in half a character; save it again as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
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

// utf16Order recognises UTF-16 by its byte order mark, or by the zero byte in a
// first character from ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}
