package denial

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/sandbox"
)

// maxLines keeps a summary from burying the command's own error.
const maxLines = 10

// Summary returns one line for each fix, not yet escaped. omitted counts
// denials that are not among entries.
func Summary(entries []Entry, omitted int, home string) (lines []string) {
	groups := groupByRemedy(entries)
	for i, group := range groups {
		if i < maxLines {
			lines = append(lines, describe(group, home))
		} else {
			omitted += len(group)
		}
	}
	if omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more denials; --report FILE lists up to %d of each kind", omitted, maxDistinct))
	}
	return lines
}

// SummaryForAgent is Summary for a model, which pays for every word. It gives the
// rule only where there is no fix.
func SummaryForAgent(entries []Entry, omitted int, home string) []string {
	entries = slices.Clone(entries)
	for i := range entries {
		if entries[i].Fix != "" {
			entries[i].Rule = ""
		}
	}
	return Summary(entries, omitted, home)
}

// Telling leaves out what programs also try when nothing is wrong, unless there
// is nothing else to explain a failure. Even then an agent, most of whose failures
// are its own, is spared the files and connections that its line did not name.
func Telling(entries []Entry, explained, forAgent bool) []Entry {
	explained = explained || slices.ContainsFunc(entries, func(entry Entry) bool { return !entry.Incidental })
	return slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool {
		routine := slices.Contains([]sandbox.Kind{sandbox.KindRead, sandbox.KindWrite, sandbox.KindConnect, KindLookup, sandbox.KindSocket}, entry.Kind)
		return entry.Incidental && (explained || forAgent && routine && !entry.Inferred)
	})
}

// groupByRemedy keeps the order. Entries without a fix share a line only when
// there would be too many lines otherwise.
func groupByRemedy(entries []Entry) (groups [][]Entry) {
	index := map[Entry]int{}
	for _, entry := range entries {
		k := Entry{Kind: entry.Kind, Rule: entry.Rule, Fix: entry.Fix, Note: entry.Note}
		if entry.Fix == "" && len(entries) <= maxLines {
			k.Target = entry.Target
		}
		i, seen := index[k]
		if !seen {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], entry)
	}
	return groups
}

func describe(group []Entry, home string) string {
	first := group[0]
	var line strings.Builder
	fmt.Fprintf(&line, "denied %s %s", first.Kind, Abbreviate(first.Target, home))
	if len(group) > 1 {
		fmt.Fprintf(&line, " and %d more", len(group)-1)
	} else if first.Count > 1 {
		fmt.Fprintf(&line, " (%d times)", first.Count)
	}
	if first.Rule != "" {
		fmt.Fprintf(&line, " [%s]", first.Rule)
	}
	if first.Note != "" {
		line.WriteString("; " + first.Note)
	}
	if first.Fix != "" {
		line.WriteString("; allow with " + first.Fix)
	}
	return line.String()
}
