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

// variable names one setting, which may have several values.
type variable struct{ section, subsection, key string }

func (e entry) variable() variable { return variable{e.section, e.subsection, e.key} }
func (e entry) header() variable   { return variable{e.section, e.subsection, ""} }

func byVariable(entries []entry) map[variable][]entry {
	grouped := map[variable][]entry{}
	for _, e := range entries {
		if e.key != "" {
			grouped[e.variable()] = append(grouped[e.variable()], e)
		}
	}
	return grouped
}

func sameValues(a, b []entry) bool { return slices.EqualFunc(a, b, entry.sameSetting) }

// applyChanges returns current with the settings of untrusted, or an error if the
// two differ in one that is not harmless. mayAdd judges each new value, and is
// given the settings that would then be in force. The user's comments and layout
// survive, and no byte of untrusted is stored as it came.
func applyChanges(current, untrusted string, mayAdd func(e entry, after []entry) bool) (string, error) {
	before, err := parseConfig(current)
	if err != nil {
		return "", err
	}
	after, err := parseConfig(untrusted)
	if err != nil {
		return "", err
	}
	old, wanted := byVariable(before), byVariable(after)
	changed := map[variable]bool{}
	for _, settings := range []map[variable][]entry{old, wanted} {
		for name := range settings {
			changed[name] = !sameValues(old[name], wanted[name])
		}
	}
	if len(changed) > len(old)+maxNewSettings {
		return "", fmt.Errorf("the new config adds more than %d settings", maxNewSettings)
	}
	for _, e := range before {
		if changed[e.variable()] && !isHarmless(e) {
			return "", fmt.Errorf("%s is not among the settings that a command may change", e.name())
		}
	}
	added := map[variable]string{} // the new lines of each section
	for _, e := range after {
		if !changed[e.variable()] {
			continue
		}
		if len(wanted[e.variable()]) > maxValues || !isText(e.subsection, "") || !isText(e.value, "\n\t") ||
			!slices.ContainsFunc(old[e.variable()], e.sameSetting) && !mayAdd(e, after) {
			return "", fmt.Errorf("a command may not give %s that value", e.name())
		}
		added[e.header()] += e.line()
	}
	updated := edited(current, before, after, changed, added)

	// An odd layout must not turn an edit into something else.
	if written, err := parseConfig(updated); err != nil || !maps.EqualFunc(byVariable(written), wanted, sameValues) {
		return "", errors.New("the config's layout does not allow the change to be made safely")
	}
	return updated, nil
}

// git changes one setting at a time, or renames one section.
const (
	maxNewSettings = 100
	maxValues      = 1000
)

func isText(s, controls string) bool {
	return len(s) <= maxCommandSize && utf8.ValidString(s) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) && !strings.ContainsRune(controls, r) })
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)

func (e entry) line() string {
	value := escapes.Replace(e.value)
	switch {
	case e.bare:
		return "\t" + e.key + "\n"
	case strings.ContainsAny(value, "#;") || strings.TrimSpace(value) != value:
		value = `"` + value + `"`
	}
	return "\t" + e.key + " = " + value + "\n"
}

func (v variable) headerLine() string {
	if v.subsection == "" {
		return "[" + v.section + "]\n"
	}
	return "[" + v.section + ` "` + escapes.Replace(v.subsection) + "\"]\n"
}

// edited takes the changed variables out of text, with the sections that this
// empties, and puts the added lines at the end of their sections.
func edited(text string, before, after []entry, changed map[variable]bool, added map[variable]string) string {
	last, emptied := map[variable]int{}, map[variable]bool{}
	for i, e := range before {
		last[e.header()], emptied[e.header()] = i, emptied[e.header()] || changed[e.variable()]
	}
	for _, e := range after {
		emptied[e.header()] = emptied[e.header()] && e.key == ""
	}
	var out []byte
	add := func(lines string) {
		if lines != "" && len(out) > 0 && out[len(out)-1] != '\n' {
			out = append(out, '\n')
		}
		out = append(out, lines...)
	}
	copied := 0
	for i, e := range before {
		start, end := wholeLine(text, e)
		if !changed[e.variable()] && (e.key != "" || !emptied[e.header()]) {
			start = end
		}
		out, copied = append(out, text[copied:max(copied, start)]...), end
		if last[e.header()] == i {
			add(added[e.header()])
			delete(added, e.header())
		}
	}
	out = append(out, text[copied:]...)
	for _, e := range after {
		if lines := added[e.header()]; lines != "" {
			add(e.header().headerLine() + lines)
			delete(added, e.header())
		}
	}
	return string(out)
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
