package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/profile"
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
	// Kind is a kind of denial or of elevation.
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

// Read returns the selected records, oldest first, and how many lines were damaged.
func Read(dirs profile.Dirs, filter Filter) (records []Record, damaged int, err error) {
	for _, path := range []string{olderPath(dirs), Path(dirs)} {
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, fmt.Errorf("cannot read the audit log: %w", err)
		}
		number := 0
		for line := range bytes.Lines(content) {
			number++
			var record Record
			err := json.Unmarshal(line, &record)
			switch {
			case record.Version > Version:
				return nil, 0, fmt.Errorf("%s:%d: the record has version %d and this sbx reads version %d; upgrade sbx", path, number, record.Version, Version)
			case err != nil || record.Version < 1:
				damaged++
			case filter.selects(record):
				records = append(records, record)
			}
		}
	}
	return records, damaged, nil
}

// Tally is how often one access was denied, and in how many runs.
type Tally struct {
	Kind   string `json:"kind"`
	Target string `json:"target"`
	Count  int    `json:"count"`
	Runs   int    `json:"runs"`
}

// Summary sums up records.
type Summary struct {
	Version int           `json:"version"`
	Events  map[Event]int `json:"events"`
	// Paths and Hosts start with the most denied.
	Paths []Tally `json:"paths"`
	Hosts []Tally `json:"hosts"`
}

// Summarize counts the events and keeps the top most denied paths and hosts.
func Summarize(records []Record, top int) Summary {
	summary := Summary{Version: Version, Events: map[Event]int{Run: 0, Denial: 0, Approval: 0, Elevation: 0}, Paths: []Tally{}, Hosts: []Tally{}}
	var tallies []Tally
	index := map[Tally]int{}
	for _, record := range records {
		summary.Events[record.Event]++
		if record.Event != Denial {
			continue
		}
		key := Tally{Kind: record.Kind, Target: record.Target}
		if _, seen := index[key]; !seen {
			index[key] = len(tallies)
			tallies = append(tallies, key)
		}
		tallies[index[key]].Count += max(record.Count, 1)
		tallies[index[key]].Runs++
	}
	slices.SortFunc(tallies, func(a, b Tally) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Target, b.Target), cmp.Compare(a.Kind, b.Kind))
	})
	for _, tally := range tallies {
		list := &summary.Paths
		if tally.Kind == "connect" {
			list = &summary.Hosts
		}
		if len(*list) < top {
			*list = append(*list, tally)
		}
	}
	return summary
}
