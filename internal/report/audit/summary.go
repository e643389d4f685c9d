package audit

import (
	"cmp"
	"slices"
)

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
	summary := Summary{Version: Version, Events: map[Event]int{Run: 0, Denial: 0, Approval: 0, Elevation: 0, Warning: 0}, Paths: []Tally{}, Hosts: []Tally{}}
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
