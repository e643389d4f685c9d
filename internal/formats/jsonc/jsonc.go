// Package jsonc parses JSON with comments and trailing commas, within limits on
// its size and nesting: the parser recurses, and a stack overflow cannot be recovered from.
package jsonc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	// MaxDepth is how deep lists and objects may be nested.
	MaxDepth = 1000
	// MaxValues is how many values a text may hold. Each takes over 100 bytes.
	MaxValues = 250_000
)

// Parse keeps every byte, so a final line comment must end in a newline.
func Parse(text []byte) (hujson.Value, error) {
	switch depth, values := measure(text); {
	case depth > MaxDepth:
		return hujson.Value{}, fmt.Errorf("lists and objects are nested beyond the limit of %d levels", MaxDepth)
	case values > MaxValues:
		return hujson.Value{}, fmt.Errorf("it holds over the limit of %d values", MaxValues)
	}
	value, err := hujson.Parse(text)
	if err != nil {
		return value, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	return value, nil
}

// Read is Parse for a caller that will not write the text back. It leaves text as it is.
func Read(text []byte) (hujson.Value, error) { return Parse(slices.Concat(text, []byte("\n"))) }

// measure returns the deepest nesting, and about how many values there are.
func measure(text []byte) (deepest, values int) {
	for open := 0; len(text) > 0; {
		first := text[0]
		switch text = text[1:]; {
		case first == '[' || first == '{':
			open++
			deepest, values = max(deepest, open), values+1
		case first == ',':
			values++
		case first == ']' || first == '}':
			open--
		case first == '"':
			text = afterString(text)
		case first == '/' && bytes.HasPrefix(text, []byte("/")):
			_, text, _ = bytes.Cut(text, []byte("\n"))
		case first == '/' && bytes.HasPrefix(text, []byte("*")):
			_, text, _ = bytes.Cut(text[1:], []byte("*/"))
		}
	}
	return deepest, values
}

func afterString(text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[i+1:]
		}
	}
	return nil
}
