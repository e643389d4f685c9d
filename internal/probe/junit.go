package probe

import (
	"encoding/xml"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/text"
)

type junitCounts struct {
	Name     string  `xml:"name,attr"`
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Errors   int     `xml:"errors,attr"`
	Skipped  int     `xml:"skipped,attr"`
	Seconds  float64 `xml:"time,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Timestamp  string          `xml:"timestamp,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Origin  string `xml:",chardata"`
}

// JUnit is the report as JUnit XML, in which what was not tested is skipped.
func (r *Report) JUnit() ([]byte, error) {
	counts := junitCounts{Name: "sbx probe", Tests: len(r.Results), Failures: r.Failed, Skipped: r.NotTested, Seconds: float64(r.DurationMillis) / 1000}
	suite := junitSuite{junitCounts: counts, Timestamp: r.Started.UTC().Format("2006-01-02T15:04:05"), Properties: []junitProperty{
		{"sbxVersion", r.SbxVersion},
		{"os", r.OS},
		{"arch", r.Arch},
		{"kernel", r.Kernel},
		{"landlockABI", strconv.Itoa(r.LandlockABI)},
		{"mechanisms", strings.Join(r.Mechanisms, ",")},
		{"workspace", text.Escape(r.Workspace)},
		{"policyDigest", r.PolicyDigest},
		{"online", strconv.FormatBool(r.Online)},
	}}
	for _, result := range r.Results {
		c := junitCase{Class: "sbx.probe." + result.Group, Name: result.claim()}
		message := &junitMessage{text.Escape(result.Detail), text.Escape(result.Origin)}
		switch result.Status {
		case Fail:
			c.Failure = message
		case NotTested:
			c.Skipped = message
		case Pass:
		}
		suite.Cases = append(suite.Cases, c)
	}
	out, err := xml.MarshalIndent(junitSuites{junitCounts: counts, Suite: suite}, "", "  ")
	return append(append([]byte(xml.Header), out...), '\n'), err
}
