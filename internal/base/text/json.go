package text

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON encodes value as one line, with its newline. Every character that does
// not print becomes an escape, so the line is safe in a terminal or a log viewer
// and still decodes to the same value. encoding/json alone lets through DEL, the
// C1 controls, which drive a terminal, and the marks that reorder a line.
func JSON[T any](value T) ([]byte, error) { return encodeJSON(value, "") }

// IndentedJSON is like JSON, laid out over several lines.
func IndentedJSON[T any](value T) ([]byte, error) { return encodeJSON(value, "  ") }

// JSONString returns s as a JSON string, for use inside other JSON.
func JSONString(s string) string {
	line, _ := JSON(s) // a string always encodes
	return string(line[:len(line)-1])
}

func encodeJSON[T any](value T, indent string) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	// Outside strings the encoder writes only printing ASCII and newlines, and
	// inside them no newline. So whatever else is found here is in a string.
	out := make([]byte, 0, encoded.Len())
	for rest := encoded.Bytes(); len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == '\n' || prints(r, size) {
			out = append(out, rest[:size]...)
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		rest = rest[size:]
	}
	return out, nil
}

// prints reports whether a decoded character is valid and can be seen.
func prints(r rune, size int) bool { return unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) }
