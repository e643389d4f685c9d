package command

import (
	"errors"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

func TestOnlyDeepNestingStopsTheParser(t *testing.T) {
	parse := func(text string) error {
		_, err := syntax.NewParser().Parse(Source(text), "")
		return err
	}
	for opening, closing := range map[string]string{"( ": " )", "$(": ")", "{ ": "; }", "if a; then ": "; fi", `"${a:-`: `}"`} {
		nested := func(depth int) string { return strings.Repeat(opening, depth) + "a" + strings.Repeat(closing, depth) }
		if err := parse(nested(100)); err != nil {
			t.Errorf("100 of %q: %v", opening, err)
		}
		if err := parse(nested(10_000)); !errors.Is(err, errTooDeep) {
			t.Errorf("10,000 of %q: %v", opening, err)
		}
	}
	for _, link := range []string{"a && ", "a | ", "a; ", "a "} {
		if err := parse(strings.Repeat(link, 20_000) + "a"); err != nil {
			t.Errorf("a long chain of %q: %v", link, err)
		}
	}
}
