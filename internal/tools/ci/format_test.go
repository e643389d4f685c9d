package ci

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/sandbox"
)

func denied(targets ...string) execute.Result {
	var result execute.Result
	for _, target := range targets {
		result.Denials = append(result.Denials, denial.Entry{Kind: sandbox.KindRead, Target: target, Rule: "r", Count: 1, Fix: "--allow-read " + target})
	}
	return result
}

func annotations(result execute.Result, failure error) string {
	var log strings.Builder
	annotate(&log, result, "/home/dev", failure)
	return log.String()
}

func TestAnnotations(t *testing.T) {
	result := denied("/home/dev/100%0A")
	if got, want := annotations(result, nil), "::warning title=sbx::denied read ~/100%250A [r]; allow with --allow-read /home/dev/100%250A\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := annotations(execute.Result{Outcome: run.Outcome{ExitCode: 124, Failure: "timed out"}}, nil); got != "::error title=sbx::timed out\n" {
		t.Errorf("got %q", got)
	}
	if got := annotations(execute.Result{}, errors.New("cause\nremedy")); got != "::error title=sbx::cause; remedy\n" {
		t.Errorf("got %q", got)
	}
	if got := annotations(execute.Result{Outcome: run.Outcome{ExitCode: 1}}, nil) + summaryTable(execute.Result{Outcome: run.Outcome{ExitCode: 1}}, "/"); got != "" {
		t.Errorf("a step that failed by itself gives %q", got)
	}
}

func TestReportsAreBounded(t *testing.T) {
	var targets []string
	for i := range 60 {
		targets = append(targets, fmt.Sprintf("/%d/%s", i, strings.Repeat("x", 4000)))
	}
	result := denied(targets...)
	result.OmittedDenials = 5
	table := summaryTable(result, "/home/dev")
	if strings.Count(table, "| read |") != maxRows || !strings.HasSuffix(table, "And 15 more.\n") || len(table) > 40_000 {
		t.Errorf("the table has %d bytes and ends %q", len(table), table[len(table)-40:])
	}
	if got := strings.Count(annotations(result, nil), "\n"); got != maxAnnotations {
		t.Errorf("%d annotations", got)
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	token := "ghp_" + strings.Repeat("a", 36)
	result := denied("/tmp/" + token)
	for _, got := range []string{annotations(result, nil), summaryTable(result, "/home/dev")} {
		if strings.Contains(got, token) || !strings.Contains(got, "/tmp/") {
			t.Errorf("got %s", got)
		}
	}
}

func FuzzTargetsStayText(f *testing.F) {
	for _, seed := range []string{"a\n::error::b", "a\r::add-mask::b", "##[error]x", "a|b", `a\|b`, "`<img src=x>`", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		result := denied("/" + name)
		if line := annotations(result, nil); strings.Count(line, "\n") != 1 || strings.Contains(line, "\r") || strings.Contains(line, "##[") {
			t.Errorf("annotation %q", line)
		}
		rows := strings.Split(strings.TrimSpace(summaryTable(result, "/home/dev")), "\n")
		if row := rows[len(rows)-1]; len(rows) != 5 || strings.Count(row, "|") != 6 || strings.Count(row, "`") != 6 {
			t.Errorf("table %q", rows)
		}
	})
}
