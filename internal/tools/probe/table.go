package probe

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sbx-run/sbx/internal/base/text"
)

// The colours, as SGR parameters.
const (
	bold   = "1"
	red    = "1;31"
	green  = "32"
	yellow = "33"
)

const maxNameColumn = 56

// Text is the report as a table. The failures are repeated at the end, where
// the eye lands.
func (r *Report) Text(colour bool) string {
	t := table{colour: colour}
	for _, result := range r.Results {
		if result.Group != groupGaps {
			t.width = max(t.width, min(utf8.RuneCountInString(result.claim()), maxNameColumn))
		}
	}
	fmt.Fprintf(&t, "sbx %s on %s/%s %s with %s\n", r.SbxVersion, r.OS, r.Arch, text.Escape(r.Kernel), strings.Join(r.Mechanisms, ", "))
	fmt.Fprintf(&t, "policy %s in %s\n", r.PolicyDigest, text.Escape(r.Workspace))
	for i, result := range r.Results {
		if i == 0 || r.Results[i-1].Group != result.Group {
			fmt.Fprintf(&t, "\n%s\n", t.paint(bold, result.Group))
		}
		t.row(result)
	}
	tone := green
	if r.Failed > 0 {
		tone = red
		fmt.Fprintf(&t, "\n%s\n", t.paint(bold, "failures"))
	}
	for _, result := range r.Results {
		if result.Status == Fail {
			t.row(result)
		}
	}
	fmt.Fprintf(&t, "\n%s\n", t.paint(tone, fmt.Sprintf("%d passed, %d failed, %d not tested", r.Passed, r.Failed, r.NotTested)))
	return t.String()
}

type table struct {
	strings.Builder
	colour bool
	width  int
}

func (t *table) paint(colour, s string) string {
	if !t.colour {
		return s
	}
	return "\x1b[" + colour + "m" + s + "\x1b[0m"
}

func (t *table) row(r Result) {
	label, colour, detail, width := "not tested", yellow, r.Detail, t.width
	switch {
	case r.Status == Pass:
		label, colour, detail = "pass", green, ""
	case r.Status == Fail:
		label, colour = "FAIL", red
		if r.Origin != "" {
			detail += " (" + r.Origin + ")"
		}
	case r.Group == groupGaps:
		label, width = "gap", 0
	case r.Gap != "":
		label, detail = "gap", r.Gap
	}
	line := fmt.Sprintf("  %s  %-*s  %s", t.paint(colour, fmt.Sprintf("%-10s", label)), width, r.claim(), text.Escape(detail))
	t.WriteString(strings.TrimRight(line, " ") + "\n")
}
