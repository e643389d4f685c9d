package probe

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
)

// JUnit is the report as JUnit XML, in which what was not tested is skipped.
// It does without encoding/xml, whose tables every start of sbx would build.
func (r *Report) JUnit() []byte {
	var out bytes.Buffer
	counts := fmt.Sprintf(`name="sbx probe" tests="%d" failures="%d" errors="0" skipped="%d" time="%g"`,
		len(r.Results), r.Failed, r.NotTested, float64(r.DurationMillis)/1000)
	out.WriteString(`<?xml version="1.0" encoding="UTF-8"?>` + "\n")
	fmt.Fprintf(&out, "<testsuites %s>\n", counts)
	fmt.Fprintf(&out, "  <testsuite %s timestamp=\"%s\">\n", counts, r.Started.UTC().Format("2006-01-02T15:04:05"))
	r.writeJUnitProperties(&out)
	for _, result := range r.Results {
		result.writeJUnitCase(&out)
	}
	out.WriteString("  </testsuite>\n</testsuites>\n")
	return out.Bytes()
}

func (r *Report) writeJUnitProperties(out *bytes.Buffer) {
	out.WriteString("    <properties>\n")
	for _, property := range [][2]string{
		{"sbxVersion", r.SbxVersion},
		{"os", r.OS},
		{"arch", r.Arch},
		{"kernel", r.Kernel},
		{"landlockABI", strconv.Itoa(r.LandlockABI)},
		{"mechanisms", strings.Join(r.Mechanisms, ",")},
		{"workspace", r.Workspace},
		{"policyDigest", r.PolicyDigest},
		{"online", strconv.FormatBool(r.Online)},
	} {
		fmt.Fprintf(out, "      <property name=\"%s\" value=\"%s\"></property>\n", property[0], xmlText(property[1]))
	}
	out.WriteString("    </properties>\n")
}

func (r Result) writeJUnitCase(out *bytes.Buffer) {
	fmt.Fprintf(out, `    <testcase classname="sbx.probe.%s" name="%s">`, xmlText(r.Group), xmlText(r.claim()))
	if r.Status != Pass {
		element := "failure"
		if r.Status == NotTested {
			element = "skipped"
		}
		fmt.Fprintf(out, "\n      <%s message=\"%s\">%s</%[1]s>\n    ", element, xmlText(r.Detail), xmlText(r.Origin))
	}
	out.WriteString("</testcase>\n")
}

// xmlText leaves to text.Escape the characters that XML cannot hold at all.
func xmlText(s string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;").Replace(text.Escape(s))
}
