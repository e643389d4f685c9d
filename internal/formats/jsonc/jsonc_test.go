package jsonc

import (
	"strings"
	"testing"

	"github.com/tailscale/hujson"
)

func TestNestingIsLimited(t *testing.T) {
	// What seems to close a list in a string or a comment does not.
	for _, opening := range []string{`[`, `{"]":`, `["\"]",`, `["\\",`, "[//]\n", `[/*]*/`, `[/*/]*/`} {
		closing := map[byte]string{'[': "]", '{': "}"}[opening[0]]
		nested := func(depth int) []byte {
			return []byte(strings.Repeat(opening, depth) + "0" + strings.Repeat(closing, depth) + "// end")
		}
		if _, err := Read(nested(MaxDepth)); err != nil {
			t.Errorf("%s at the limit: %v", opening, err)
		}
		if _, err := Read(nested(MaxDepth + 1)); err == nil || !strings.Contains(err.Error(), "limit of 1000 levels") {
			t.Errorf("%s past the limit: %v", opening, err)
		}
	}
}

func parsedDepth(value hujson.Value) (deepest int) {
	switch composite := value.Value.(type) {
	case *hujson.Array:
		for _, element := range composite.Elements {
			deepest = max(deepest, parsedDepth(element))
		}
	case *hujson.Object:
		for _, member := range composite.Members {
			deepest = max(deepest, parsedDepth(member.Value))
		}
	default:
		return 0
	}
	return deepest + 1
}

func FuzzDepthIsTheParsers(f *testing.F) {
	for _, seed := range []string{`{"a": [1, {"[": "\"{"}], /* [[ */ "b": [],} // {` + "\n", "[/*/[*/[]//\r[\n]", `"\\"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		depth, _ := measure(text)
		if value, err := Parse(text); err == nil && depth != parsedDepth(value) {
			t.Errorf("%q seems %d deep, but is %d", text, depth, parsedDepth(value))
		}
	})
}
