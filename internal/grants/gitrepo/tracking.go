package gitrepo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// applyTracking returns current with the tracking settings of untrusted, or an
// error if the two differ in anything else. known holds the settings in force.
func applyTracking(current, untrusted string, known []entry) (string, error) {
	before, err := parseConfig(current)
	if err != nil {
		return "", err
	}
	after, err := parseConfig(untrusted)
	if err != nil {
		return "", err
	}
	oldTracking, oldRest := splitTracking(before)
	newTracking, newRest := splitTracking(after)
	if !slices.EqualFunc(oldRest, newRest, entry.sameSetting) {
		return "", errors.New("the new config changes more than which branch tracks what")
	}
	changed := map[string][]entry{}
	for _, tracking := range []map[string][]entry{oldTracking, newTracking} {
		for branch := range tracking {
			if !slices.EqualFunc(oldTracking[branch], newTracking[branch], entry.sameSetting) {
				changed[branch] = newTracking[branch]
			}
		}
	}
	for branch, settings := range changed {
		for _, e := range settings {
			if !slices.ContainsFunc(oldTracking[branch], e.sameSetting) && !isSoundTracking(e, known) {
				return "", fmt.Errorf("branch.%s.%s = %q names no existing remote or no branch", branch, e.key, e.value)
			}
		}
	}
	updated := replaceTracking(current, before, changed)

	// An odd layout must not turn an edit into something else.
	written, err := parseConfig(updated)
	tracking, rest := splitTracking(written)
	same := func(a, b []entry) bool { return slices.EqualFunc(a, b, entry.sameSetting) }
	if err != nil || !same(rest, oldRest) || !maps.EqualFunc(tracking, newTracking, same) {
		return "", errors.New("the config's layout does not allow the change to be made safely")
	}
	return updated, nil
}

func isTracking(e entry) bool {
	return e.section == "branch" && e.subsection != "" && (e.key == "remote" || e.key == "merge" || e.key == "rebase")
}

// splitTracking separates each branch's tracking variables from all others.
func splitTracking(entries []entry) (tracking map[string][]entry, rest []entry) {
	tracking = map[string][]entry{}
	for _, e := range entries {
		if isTracking(e) {
			tracking[e.subsection] = append(tracking[e.subsection], e)
		} else if e.key != "" {
			rest = append(rest, e)
		}
	}
	return tracking, rest
}

// isSoundTracking vets a new tracking variable. A remote must be one that is set up,
// because git would take any other name for a URL or a path.
func isSoundTracking(e entry, known []entry) bool {
	if !isRefName(e.subsection) {
		return false
	}
	switch e.key {
	case "remote":
		return e.value == "." || isRefName(e.value) && slices.ContainsFunc(known, func(k entry) bool {
			return k.name() == "remote.url" && k.subsection == e.value
		})
	case "merge":
		return strings.HasPrefix(e.value, "refs/") && isRefName(e.value)
	default:
		// git adds this by itself if the user has asked it to.
		return e.value == "true" && slices.ContainsFunc(values(known, "branch.autosetuprebase"), func(v string) bool { return v != "never" })
	}
}

// isRefName is stricter than git's rule: it also leaves out all that would need
// an escape in a config file, or could pass for an option.
func isRefName(name string) bool {
	return name != "" && len(name) <= 1024 && name[0] != '-' && utf8.ValidString(name) && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` ~^:?*[\"`, r) })
}

// replaceTracking edits text so that the user's comments and layout survive.
// Each changed branch loses its tracking variables, and any section that this
// empties, and gains a section at the end.
func replaceTracking(text string, entries []entry, changed map[string][]entry) string {
	var out strings.Builder
	copied := 0
	for i, e := range entries {
		if _, ok := changed[e.subsection]; !ok || e.section != "branch" {
			continue
		}
		if isTracking(e) || e.key == "" && holdsOnlyTracking(entries[i+1:]) {
			start, end := wholeLine(text, e)
			out.WriteString(text[copied:max(copied, start)])
			copied = end
		}
	}
	out.WriteString(text[copied:])
	for _, branch := range slices.Sorted(maps.Keys(changed)) {
		if len(changed[branch]) == 0 {
			continue
		}
		if out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "[branch \"%s\"]\n", branch)
		for _, e := range changed[branch] {
			if strings.ContainsAny(e.value, "#;") {
				e.value = `"` + e.value + `"`
			}
			fmt.Fprintf(&out, "\t%s = %s\n", e.key, e.value)
		}
	}
	return out.String()
}

func holdsOnlyTracking(following []entry) bool {
	i := slices.IndexFunc(following, func(e entry) bool { return !isTracking(e) })
	return i < 0 || following[i].key == ""
}

// wholeLine widens an entry's span by its indentation and a header's newline.
func wholeLine(text string, e entry) (start, end int) {
	start, end = len(strings.TrimRight(text[:e.start], " \t")), e.end
	for _, newline := range []string{"\n", "\r\n"} {
		if e.key == "" && strings.HasPrefix(text[e.end:], newline) {
			end += len(newline)
		}
	}
	return start, end
}
