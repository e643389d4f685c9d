package ci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/sandbox"
)

func denied(targets ...string) run.Result {
	var result run.Result
	for _, target := range targets {
		result.Denials = append(result.Denials, denial.Entry{Kind: sandbox.KindRead, Target: target, Rule: "r", Count: 1, Fix: "--allow-read " + target})
	}
	return result
}

func annotations(result run.Result, failure error) string {
	var log strings.Builder
	annotate(&log, result, "/home/dev", failure)
	return log.String()
}

func TestAnnotations(t *testing.T) {
	result := denied("/home/dev/100%0A")
	if got, want := annotations(result, nil), "::warning title=sbx::denied read ~/100%250A [r]; allow with --allow-read /home/dev/100%250A\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := annotations(run.Result{ExitCode: 124, Failure: "timed out"}, nil); got != "::error title=sbx::timed out\n" {
		t.Errorf("got %q", got)
	}
	if got := annotations(run.Result{}, errors.New("cause\nremedy")); got != "::error title=sbx::cause; remedy\n" {
		t.Errorf("got %q", got)
	}
	if got := annotations(run.Result{ExitCode: 1}, nil) + summaryTable(run.Result{ExitCode: 1}, "/"); got != "" {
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
	if got := annotations(result, nil) + summaryTable(result, "/home/dev"); strings.Contains(got, token) {
		t.Errorf("got %s", got)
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

func holdSummary(t *testing.T, content string) (*results, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "summary")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	held, err := runner{func(name string) string { return map[string]string{"GITHUB_ACTIONS": "true", summaryFile: path}[name] }}.holdResults()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(held.close)
	return held, path
}

func TestTheTableNeverCostsTheStepItsSummary(t *testing.T) {
	full := strings.Repeat("x", maxSummary-1)
	held, path := holdSummary(t, full)
	err := held.finish("table")
	if got, _ := os.ReadFile(path); err != nil || string(got) != full {
		t.Errorf("the summary has %d bytes; %v", len(got), err)
	}
}

func TestALinkInPlaceOfAResultIsRemoved(t *testing.T) {
	held, path := holdSummary(t, "")
	victim := path + "-victim"
	if err := errors.Join(os.WriteFile(victim, []byte("kept"), 0o600), os.Remove(path), os.Symlink(victim, path)); err != nil {
		t.Fatal(err)
	}
	if err := held.finish("table"); err == nil {
		t.Error("no error")
	}
	if _, err := os.Lstat(path); err == nil {
		t.Error("the link is still there")
	}
	if got, _ := os.ReadFile(victim); string(got) != "kept" {
		t.Errorf("the link's target holds %q", got)
	}
}
