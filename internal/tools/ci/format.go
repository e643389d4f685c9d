package ci

import (
	"fmt"
	"io"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
)

const (
	// maxAnnotations is how many of one level GitHub shows for a step.
	maxAnnotations = 10
	maxRows        = 50
	maxCell        = 300
)

// annotate writes a workflow command for each line of the run's summary, and
// for why sbx failed the step, if it did.
func annotate(log io.Writer, result execute.Result, home string, failure error) {
	level := "warning"
	if failure != nil || result.ExitCode != 0 {
		level = "error"
	}
	var messages []string
	if failure != nil {
		messages = append(messages, strings.ReplaceAll(failure.Error(), "\n", "; "))
	} else if result.Failure != "" {
		messages = append(messages, result.Failure)
	}
	messages = append(messages, result.Hints(home)...)
	// Escape leaves no line break. The runner also decodes %, and finds its older
	// form of command anywhere in a line.
	inert := strings.NewReplacer("%", "%25", "##[", `##\x5b`)
	if result.Observed != nil {
		fmt.Fprintf(log, "::notice title=sbx::%s\n", inert.Replace(text.Escape(strings.Join(result.Observed.Lines(), ": "))))
	}
	for _, message := range messages[:min(len(messages), maxAnnotations)] {
		fmt.Fprintf(log, "::%s title=sbx::%s\n", level, inert.Replace(text.Escape(audit.Redact(message))))
	}
}

// summaryTable returns the denials as Markdown, or "" if there are none.
func summaryTable(result execute.Result, home string) string {
	if len(result.Denials) == 0 {
		return ""
	}
	var table strings.Builder
	table.WriteString("\n\n### Denied by sbx\n\n| Access | Target | Times | Rule | To allow it |\n|---|---|---|---|---|\n")
	shown := result.Denials[:min(len(result.Denials), maxRows)]
	for _, entry := range shown {
		fmt.Fprintf(&table, "| %s | %s | %d | %s | %s |\n",
			entry.Kind, code(denial.Abbreviate(entry.Target, home)), entry.Count, code(entry.Rule), code(entry.Fix))
	}
	if more := len(result.Denials) - len(shown) + result.OmittedDenials; more > 0 {
		fmt.Fprintf(&table, "\nAnd %d more.\n", more)
	}
	return table.String()
}

// code returns untrusted text as a code span, in which only a backtick or the
// end of the cell means anything. Escaping no more than those leaves the runner
// able to recognise and mask a secret.
func code(s string) string {
	if s == "" {
		return ""
	}
	s = audit.Redact(s)
	if letters := []rune(s); len(letters) > maxCell {
		s = string(letters[:maxCell]) + "…"
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(text.Escape(s)) + "`"
}
