package text

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"unicode"
)

func TestJSONEscapesWhatDoesNotPrint(t *testing.T) {
	for in, want := range map[string]string{
		"日本語 😀 <a&b>":        `"日本語 😀 <a&b>"`,
		"\x7f\u009b\u202e\n": `"\u007f\u009b\u202e\n"`,
		"\\\u200b":           `"\\\u200b"`,
		"\U000e0041":         `"\udb40\udc41"`,
		"\x9b":               `"\ufffd"`,
	} {
		if got := JSONString(in); got != want {
			t.Errorf("JSONString(%q) = %s, want %s", in, got, want)
		}
	}
}

// A hook sends back parts of its input that it has not decoded.
func TestJSONEscapesRawMessages(t *testing.T) {
	got, err := JSON(json.RawMessage("[\t\"\x9b\u2066\"\r\n]"))
	if want := `["\ufffd\u2066"]` + "\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestEveryCharacterSurvivesJSON(t *testing.T) {
	var all strings.Builder
	for r := range unicode.MaxRune + 1 {
		all.WriteRune(r)
	}
	want := map[string]string{all.String(): all.String()}
	encoded, err := IndentedJSON(want)
	if err != nil {
		t.Fatal(err)
	}
	if at := strings.IndexFunc(string(encoded), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); at >= 0 {
		t.Errorf("left raw: %q", encoded[at:at+4])
	}
	var got map[string]string
	if err := json.Unmarshal(encoded, &got); err != nil || !maps.Equal(got, want) {
		t.Errorf("the value changed, or %v", err)
	}
}
