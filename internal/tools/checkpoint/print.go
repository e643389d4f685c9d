package checkpoint

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sbx-run/sbx/internal/base/text"
)

const (
	maxBar         = 30
	maxCommandText = 100
	maxPathColumn  = 60
)

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (s Summary) commandText() string {
	line := []rune(text.Escape(text.ShellJoin(s.Command)))
	if len(line) > maxCommandText {
		return string(line[:maxCommandText-3]) + "..."
	}
	return string(line)
}

func (s Summary) outcome() string {
	if s.ExitCode != nil {
		return fmt.Sprintf("exit %d", *s.ExitCode)
	}
	return string(s.State)
}

func (s Summary) when() string { return s.Started.Local().Format(time.DateTime) }

func (s Summary) heading() string {
	return fmt.Sprintf("checkpoint %d: %s (%s, %s)", s.ID, s.commandText(), s.when(), s.outcome())
}

// Text is the list as a table.
func (l List) Text() string {
	if len(l.Checkpoints) == 0 {
		return "no checkpoints in " + text.Escape(l.Workspace) + "\n"
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTARTED\tRESULT\tCHANGED\tCOMMAND")
	for _, s := range l.Checkpoints {
		changed := "?"
		if s.State == Complete {
			changed = fmt.Sprint(s.Changed)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", s.ID, s.when(), s.outcome(), changed, s.commandText())
	}
	_ = table.Flush()
	return out.String()
}

// Text is the diffstat, what deserves a second look, and the notes.
func (r *Report) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", r.heading())
	width, most := 0, 0
	for _, c := range r.Changes {
		width = max(width, min(utf8.RuneCountInString(c.shownPath()), maxPathColumn))
		most = max(most, c.Insertions+c.Deletions)
	}
	for _, c := range r.Changes {
		fmt.Fprintf(&out, " %s %-*s | %s\n", strings.ToUpper(c.Status[:1]), width, c.shownPath(), c.stat(most))
	}
	if len(r.Changes) == 0 {
		out.WriteString(" no changes\n")
	} else {
		fmt.Fprintf(&out, " %s changed, %s(+), %s(-)\n", plural(r.Changed, "file"), plural(r.Insertions, "insertion"), plural(r.Deletions, "deletion"))
	}
	if len(r.Review) > 0 {
		out.WriteString("\nWorth a second look:\n")
	}
	for _, f := range r.Review {
		fmt.Fprintf(&out, "  %s\n", text.Escape(strings.TrimSuffix(f.Text+": "+f.Path, ": ")))
	}
	writeNotes(&out, r.Notes)
	return out.String()
}

// IgnoredText lists the changed paths that the checkpoint has no copy of.
func (r *Report) IgnoredText() string {
	if len(r.Ignored) == 0 {
		return "no changes to ignored paths were seen\n"
	}
	var out strings.Builder
	for _, c := range r.Ignored {
		fmt.Fprintf(&out, " %s %s\n", strings.ToUpper(c.Status[:1]), text.Escape(c.Path))
	}
	return out.String()
}

func writeNotes(out io.Writer, notes []string) {
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, text.Escape(note))
	}
}

func (c Change) latest() *Side {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

func (c Change) shownPath() string {
	if c.latest().Type == directory.String() {
		return text.Escape(c.Path) + "/"
	}
	return text.Escape(c.Path)
}

// stat is the right side of a diffstat line; most is the largest line count.
func (c Change) stat(most int) string {
	var parts []string
	switch lines := c.Insertions + c.Deletions; {
	case c.NoPatch != "":
		parts = append(parts, fmt.Sprintf("%s, %d -> %d bytes", c.NoPatch, c.Before.size(), c.After.size()))
	case lines > 0:
		bar := func(sign string, n int) string {
			return strings.Repeat(sign, (n*min(most, maxBar)+most-1)/most)
		}
		parts = append(parts, fmt.Sprintf("%*d %s%s", len(fmt.Sprint(most)), lines, bar("+", c.Insertions), bar("-", c.Deletions)))
	}
	switch {
	case c.Status == "modified" && c.Before.Type != c.After.Type:
		parts = append(parts, c.Before.Type+" -> "+c.After.Type)
	case c.Status == "modified" && c.Before.Mode != c.After.Mode:
		parts = append(parts, "mode "+c.Before.Mode+" -> "+c.After.Mode)
	case c.latest().Type != file.String():
		parts = append(parts, c.latest().Type)
	case len(parts) == 0:
		parts = append(parts, "empty")
	}
	return strings.Join(parts, ", ")
}

func (s *Side) size() int64 {
	if s == nil {
		return 0
	}
	return s.Size
}

// PatchText is the whole diff. What could drive a terminal is always escaped,
// since a pipe may end in one. With forTerminal so is what a reader could not
// see; without it such text stays as it is, so that the patch applies.
func (r *Report) PatchText(forTerminal bool) string {
	var out strings.Builder
	for _, c := range r.Changes {
		for rest := c.Patch; rest != ""; {
			char, size := utf8.DecodeRuneInString(rest)
			if char == '\n' || char == '\t' || strings.HasPrefix(rest, "\r\n") || !forTerminal && (char == '\f' || !unicode.IsControl(char)) {
				out.WriteString(rest[:size])
			} else {
				out.WriteString(text.Escape(rest[:size]))
			}
			rest = rest[size:]
		}
	}
	return out.String()
}

// Text says what the undo will do and what it will not.
func (p *Plan) Text() string {
	var out strings.Builder
	verb := "Undo"
	if p.Finishes() {
		verb = "Finish"
	}
	fmt.Fprintf(&out, "%s %s\n\n", verb, p.Checkpoint.heading())
	for _, step := range p.Steps {
		fmt.Fprintf(&out, "  %-8s  %s\n", step.Action, text.Escape(step.Path))
	}
	if len(p.Steps) == 0 {
		out.WriteString("  nothing to undo\n")
	}
	writePaths(&out, "Overwritten only with --force:", p.Conflicts, " ")
	writePaths(&out, "Left as it is:", p.Kept, ": ")
	writeNotes(&out, p.Notes)
	return out.String()
}

func writePaths(out io.Writer, heading string, paths []Conflict, separator string) {
	if len(paths) > 0 {
		fmt.Fprintf(out, "\n%s\n", heading)
	}
	for _, c := range paths {
		fmt.Fprintf(out, "  %s%s%s\n", text.Escape(c.Path), separator, c.Reason)
	}
}
