package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/profile/access"
)

// Filter selects records. A zero field selects all.
type Filter struct {
	Events []Event
	Since  time.Time
	// Workspace also selects the workspaces below it.
	Workspace string
	Session   string
	Agent     string
	// Kind is a kind of denial, elevation or warning.
	Kind string
	// Text is looked for in the command, the target, the rule and the reason.
	Text string
}

func (f Filter) selects(r Record) bool {
	return (len(f.Events) == 0 || slices.Contains(f.Events, r.Event)) &&
		!r.Time.Before(f.Since) &&
		(f.Workspace == "" || r.Workspace != "" && access.Within(r.Workspace, f.Workspace)) &&
		(f.Session == "" || r.Session == f.Session) &&
		(f.Agent == "" || r.Agent == f.Agent) &&
		(f.Kind == "" || r.Kind == f.Kind) &&
		slices.ContainsFunc([]string{r.Command, r.Target, r.Rule, r.Reason}, func(s string) bool { return strings.Contains(s, f.Text) })
}

// CheckKind returns an error if the filter's Kind is likely a typing mistake.
// Warnings have no fixed list of kinds, so a filter that asks for them takes any.
func (f Filter) CheckKind() error {
	kinds := []string{"read", "write", "connect", "lookup", "socket", "call", "request", "certificate", "network", "unsandboxed"}
	if f.Kind == "" || slices.Contains(kinds, f.Kind) || slices.Contains(f.Events, Warning) {
		return nil
	}
	return fmt.Errorf("unknown kind %q; choose one of %s, or add --event warning", f.Kind, strings.Join(kinds, ", "))
}

// ParseEvents reads names of events, in the singular or the plural.
func ParseEvents(names []string) ([]Event, error) {
	events := make([]Event, len(names))
	for i, name := range names {
		events[i] = Event(strings.TrimSuffix(strings.ToLower(name), "s"))
		if !slices.Contains(allEvents, events[i]) {
			return nil, fmt.Errorf("unknown event %q; choose run, denial, approval, elevation, warning, observed or grant", name)
		}
	}
	return events, nil
}

// ParseSince reads an age or a time. The empty string is the beginning of time.
func ParseSince(when string, now time.Time) (time.Time, error) {
	if when == "" {
		return time.Time{}, nil
	}
	if number, ok := strings.CutSuffix(when, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(when); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, when, now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is neither an age such as 90m or 7d nor a date such as 2026-01-31", when)
}
