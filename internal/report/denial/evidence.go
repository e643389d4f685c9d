package denial

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/report/transcript"
)

// Evidence is what is known of a run besides the denials that were seen. The
// command chose its text, so it leads to hints and to nothing else.
type Evidence struct {
	// Calls are the commands that the run was asked for. They may not all have run.
	Calls   []Call
	Printed transcript.Text
	Dir     string
	// Environ is the caller's, before the policy filtered it.
	Environ []string
	// Failed says that the command failed by itself, and BadCall that SIGSYS ended it.
	Failed, BadCall bool
	// SawReads and SawWrites say which file denials the backend reported.
	SawReads, SawWrites bool
	// PrivateTmp says that the command had a /tmp of its own.
	PrivateTmp bool
	// Seatbelt says that the run was on macOS.
	Seatbelt bool
}

// Call is a simple command, or a redirection. A word that is not known is "".
type Call struct {
	Words         []string
	Reads, Writes string
}

func (c Call) program() string {
	if len(c.Words) == 0 {
		return ""
	}
	return filepath.Base(c.Words[0])
}

func (e Evidence) getenv(name string) string {
	for _, entry := range slices.Backward(e.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// A complaint is a line of output that may be about a file.
type complaint struct {
	// names are the pieces of the line that may be paths.
	names []string
	// refused says that the error is one of permission, writing that it is about a
	// change, and directory that the change was a mkdir.
	refused, writing, directory bool
}

const (
	maxComplaints    = 200
	maxComplaintSize = 2 * maxTarget
)

// How the C library, runtimes and common tools word the errors that a sandbox causes, in lower case.
var (
	absentPhrases = []string{
		"no such file", "enoent", "not found", "not exist", "doesn't exist", "nonexistent", "cannot find", "could not find",
		"cannot open", "can't open", "could not open", "unable to open", "cannot read", "could not read", "unable to read", "can't cd",
	}
	refusedPhrases = []string{"permission denied", "eacces", "not permitted", "eperm", "read-only file system", "erofs", "accessdenied", "is denied"}
	writingPhrases = []string{"read-only file system", "erofs", "cannot create", "cannot touch", "cannot remove", "mkdir"}
)

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// complaints returns the last ones, newest first.
func (e Evidence) complaints() (found []complaint) {
	all := strings.ToLower(e.Printed.Content)
	if !e.Failed && !containsAny(all, absentPhrases...) && !containsAny(all, refusedPhrases...) {
		return nil
	}
	for _, line := range slices.Backward(strings.Split(e.Printed.Content, "\n")) {
		if len(line) > maxComplaintSize {
			continue
		}
		line = withoutColors(line)
		lower := strings.ToLower(line)
		c := complaint{refused: containsAny(lower, refusedPhrases...), writing: containsAny(lower, writingPhrases...), directory: strings.Contains(lower, "mkdir")}
		// "cat: PATH: REASON" has that form in every language.
		if c.refused || containsAny(lower, absentPhrases...) || e.Failed && isPerror(line) {
			c.names = namesIn(line)
			if found = append(found, c); len(found) == maxComplaints {
				break
			}
		}
	}
	return found
}

func isPerror(line string) bool {
	fields := strings.Split(line, ": ")
	return len(fields) == 3 && !strings.Contains(fields[0], " ") && strings.Contains(fields[1], "/")
}

// withoutColors drops the escape sequences that set a color.
func withoutColors(line string) string {
	pieces := strings.Split(line, "\x1b[")
	for i := 1; i < len(pieces); i++ {
		pieces[i] = strings.TrimPrefix(strings.TrimLeft(pieces[i], "0123456789;"), "m")
	}
	return strings.Join(pieces, "")
}

// namesIn cuts a line in each of the ways in which programs set a path off. A
// path may hold spaces, so the pieces overlap. Most of them are no path at all.
func namesIn(line string) (names []string) {
	if _, rest, _ := strings.Cut(line, ": "); strings.HasPrefix(rest, "line ") || isPerror(line) || strings.IndexAny(rest, "123456789") == 0 {
		line = rest // what comes before is the program that complains
	}
	for field := range strings.SplitSeq(strings.TrimSpace(line), ": ") {
		names = append(names, field)
		if start := strings.Index(field, " /"); start >= 0 { // open /my file: permission denied
			names = append(names, field[start+1:])
		}
	}
	isQuote := func(r rune) bool { return strings.ContainsRune("'\"`‘’“”«»„", r) }
	names = append(names, strings.FieldsFunc(line, isQuote)...)
	for _, word := range strings.FieldsFunc(line, func(r rune) bool { return isQuote(r) || strings.ContainsRune(" \t\r:,;=()[]<>", r) }) {
		if strings.ContainsAny(word, "/.") {
			names = append(names, strings.TrimRight(word, ".!"))
		}
	}
	return names
}
