package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
)

// String is the record as one line that is safe to print, in local time.
func (r Record) String() string {
	what, details := r.Command, []string{r.Agent, r.Workspace}
	switch {
	case r.Event == Grant:
		what, details = fmt.Sprintf("%s: %s %s", r.Decision, r.Kind, r.Target), []string{r.Rule, r.Workspace}
	case r.Event == Denial, r.Event == Observed:
		what, details = fmt.Sprintf("%s %s x%d", r.Kind, r.Target, max(r.Count, 1)), []string{r.Rule}
	case r.Event == Warning:
		what, details = strings.TrimSpace(r.Kind+" "+r.Target)+": "+r.Reason, append([]string{r.Command}, details...)
	case r.Decision != "":
		what = strings.TrimSpace(r.Kind+" "+string(r.Decision)) + ": " + r.Command
		if r.Reason != "" {
			r.Reason = "reason: " + r.Reason
		}
		details = append([]string{r.Reason, r.By, r.Rule}, details...)
	case r.ExitCode != nil:
		what = fmt.Sprintf("exit %d: %s", *r.ExitCode, r.Command)
	}
	if r.Observe {
		details = append(details, "only observed")
	}
	if details = slices.DeleteFunc(details, func(s string) bool { return s == "" }); len(details) > 0 {
		what += "  [" + strings.Join(details, "; ") + "]"
	}
	return text.Escape(fmt.Sprintf("%s  %-9s  %s", r.Time.Local().Format(time.DateTime), r.Event, what))
}

// String is the summary as lines that are safe to print.
func (s Summary) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "runs: %d, denials: %d, approvals: %d, elevations: %d, warnings: %d\n",
		s.Events[Run], s.Events[Denial], s.Events[Approval], s.Events[Elevation], s.Events[Warning])
	section := func(title string, tallies []Tally) {
		if len(tallies) > 0 {
			fmt.Fprintf(&out, "\n%7s %5s  %s\n", "TIMES", "RUNS", title)
		}
		for _, t := range tallies {
			fmt.Fprintf(&out, "%7d %5d  %s\n", t.Count, t.Runs, text.Escape(fmt.Sprintf("%-7s %s", t.Kind, t.Target)))
		}
	}
	section("MOST DENIED PATHS", s.Paths)
	section("MOST DENIED HOSTS", s.Hosts)
	return out.String()
}
