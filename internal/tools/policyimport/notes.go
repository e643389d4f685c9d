package policyimport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// change says how the policy differs from its source. Notes come in this order.
type change uint8

const (
	lost  change = iota // a restriction does not hold, or holds only in part
	other               // a grant is missing, or a setting has no meaning in sbx
)

// A summary is read only if it is short, so it names a few entries of each kind.
var (
	shownEntries = map[change]int{lost: 20, other: 4}
	shownNotes   = map[change]int{lost: 30, other: 10}
)

// note is one line of the summary: what happened to these entries of one setting.
type note struct {
	noteID
	place   string
	entries []string
}

type noteID struct {
	change    change
	key, text string
}

// notes gathers the entries that fared alike.
type notes struct {
	list []*note
	byID map[noteID]*note
}

func (n *notes) add(change change, about value, text string, entries ...string) {
	id := noteID{change, about.key, text}
	if n.byID[id] == nil {
		if n.byID == nil {
			n.byID = map[noteID]*note{}
		}
		n.byID[id] = &note{noteID: id, place: about.place()}
		n.list = append(n.list, n.byID[id])
	}
	for _, entry := range entries {
		if profile.IsSecretValue(entry) {
			entry = "(hidden)"
		}
		n.byID[id].entries = append(n.byID[id].entries, fmt.Sprintf(`"%.1000s"`, entry))
	}
}

// lines writes out the notes of one kind. Unless all is set, it abridges them.
func (n *notes) lines(change change, all bool) (lines []string) {
	const rest = " (--all lists them)"
	for _, note := range n.list {
		if note.change != change {
			continue
		}
		entries := slices.Compact(note.entries)
		if more := len(entries) - shownEntries[change]; more > 1 && !all {
			entries = append(entries[:shownEntries[change]], fmt.Sprint("and ", more, " more", rest))
		}
		parts := []string{map[bool]string{true: "LOST"}[change == lost], note.place, strings.Join(entries, ", "), note.text}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
	}
	if more := len(lines) - shownNotes[change]; more > 1 && !all {
		lines = append(lines[:shownNotes[change]], fmt.Sprint("and ", more, " more such notes", rest))
	}
	return lines
}

// note records something about a value that the user should know.
func (im *importer) note(about value, format string, args ...any) {
	im.notes.add(other, about, fmt.Sprintf(format, args...))
}

// skip records that one entry of a list was left out, which makes nothing wider.
func (im *importer) skip(about value, entry, reason string) {
	im.notes.add(other, about, "not imported: "+reason, entry)
}

// lose records that a restriction does not hold in the policy, or holds only in part.
func (im *importer) lose(about value, text string, entries ...string) {
	im.notes.add(lost, about, text, entries...)
}

// leaveOut is skip for an entry of key that grants, and lose for one that restricts.
func (im *importer) leaveOut(about value, key profile.Key, entry, reason string) {
	if (profile.Setting{Key: key, Value: entry}).Widens() {
		im.skip(about, entry, reason)
	} else {
		im.lose(about, "not imported: "+reason, entry)
	}
}
