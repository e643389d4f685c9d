package audit

import (
	"cmp"
	"maps"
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

// Counter sums up records one at a time. It keeps a tally for each denied target,
// and no record. Its zero value is ready to use.
type Counter struct {
	events  map[Event]int
	tallies map[Tally]*Tally
}

// Add counts a record.
func (c *Counter) Add(record Record) {
	if c.events == nil {
		c.events, c.tallies = map[Event]int{}, map[Tally]*Tally{}
	}
	if c.events[record.Event]++; record.Event != Denial {
		return
	}
	key := Tally{Kind: record.Kind, Target: record.Target}
	if c.tallies[key] == nil {
		c.tallies[key] = new(key)
	}
	c.tallies[key].Count += max(record.Count, 1)
	c.tallies[key].Runs++
}

// Summary returns the counts of events, and the top most denied paths and hosts.
func (c *Counter) Summary(top int) Summary {
	summary := Summary{Version: Version, Events: map[Event]int{}, Paths: []Tally{}, Hosts: []Tally{}}
	for _, event := range allEvents {
		summary.Events[event] = 0
	}
	maps.Copy(summary.Events, c.events)
	tallies := slices.SortedFunc(maps.Values(c.tallies), func(a, b *Tally) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Target, b.Target), cmp.Compare(a.Kind, b.Kind))
	})
	for _, tally := range tallies {
		list := &summary.Paths
		if tally.Kind == "connect" || tally.Kind == "lookup" {
			list = &summary.Hosts
		}
		if len(*list) < top {
			*list = append(*list, *tally)
		}
	}
	return summary
}
