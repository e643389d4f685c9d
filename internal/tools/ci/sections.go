package ci

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/execute"
)

// stepSummary returns what sbx adds to a step's summary, as Markdown.
func stepSummary(result execute.Result, home string) string {
	return observedSection(result.Observed) + summaryTable(result, home) + withheldSection(result)
}

func observedSection(seen *execute.Observation) string {
	if seen == nil {
		return ""
	}
	const heading = "\n\n### Only observed by sbx\n\nThis step's network was not restricted: hosts that no rule names were let through."
	if len(seen.Hosts) == 0 {
		return heading + " It reached none, so it no longer needs to be observed.\n"
	}
	var section strings.Builder
	section.WriteString(heading + "\n\n| Host | Times |\n|---|---|\n")
	shown := seen.Hosts[:min(len(seen.Hosts), maxRows)]
	for _, host := range shown {
		fmt.Fprintf(&section, "| %s | %d |\n", code(host.Target), host.Count)
	}
	if more := len(seen.Hosts) - len(shown) + seen.Omitted; more > 0 {
		fmt.Fprintf(&section, "\nAnd %d more.\n", more)
	}
	// A host's name has no character that could end the block.
	fmt.Fprintf(&section, "\nTo allow just those, add this to `.sbx.yaml` and stop observing:\n\n```yaml\n%s```\n", seen.Policy)
	return section.String()
}

// isRunnersOwn reports whether a withheld variable is one that every step has.
func isRunnersOwn(name string) bool {
	return strings.HasPrefix(name, "ACTIONS_") || name == "XDG_RUNTIME_DIR" || name == "DBUS_SESSION_BUS_ADDRESS"
}

// withheldSection names every variable that the job gave the step in vain. sbx cannot
// see which of them a program reads, and a test that lacks one often just skips.
func withheldSection(result execute.Result) string {
	others := slices.DeleteFunc(slices.Clone(result.Withheld), func(name string) bool {
		return isRunnersOwn(name) || slices.Contains(result.LikelyNeeded, name)
	})
	if len(others)+len(result.LikelyNeeded) == 0 {
		return ""
	}
	section := "\n\n### Variables withheld by sbx\n\n"
	if len(result.LikelyNeeded) > 0 {
		section += "Probably needed by this step: " + codeList(result.LikelyNeeded) + ".\n\n"
	}
	if len(others) > 0 {
		section += "Not named by its script: " + codeList(others) + ".\n\n"
	}
	return section + "`--secret NAME@HOST` lets the step use one at a host without holding it, and `--env NAME` passes one in.\n"
}

func codeList(names []string) string {
	var spans []string
	for _, name := range names[:min(len(names), maxRows)] {
		spans = append(spans, code(name))
	}
	if len(names) > maxRows {
		spans = append(spans, fmt.Sprintf("and %d more", len(names)-maxRows))
	}
	return strings.Join(spans, ", ")
}
