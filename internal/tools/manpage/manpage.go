// Package manpage writes sbx(1) from the commands' own help, so that the two
// cannot disagree. cobra's generator would make a page per command, and would
// read "*.example.com" as Markdown.
package manpage

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// closing holds the sections that no command's help has.
//
//go:embed closing.roff
var closing string

// Render returns the manual page for root and its visible commands, as roff.
func Render(root *cobra.Command, version string, date time.Time) string {
	p := page{described: map[string]string{}}
	p.request(`TH %s 1 %s "%s %s" "User Commands"`, strings.ToUpper(root.Name()), date.UTC().Format(time.DateOnly), root.Name(), escape(version))
	p.request("nh")
	p.request("ad l")
	p.request("SH NAME")
	p.line(root.Name() + " - " + strings.ToLower(root.Short[:1]) + root.Short[1:])
	p.request("SH SYNOPSIS")
	p.line(root.Name() + " COMMAND [flags] [ARG...]")
	p.request("SH DESCRIPTION")
	p.describe(root)
	p.request("SH COMMANDS")
	p.commandsOf(root)
	return p.String() + closing
}

type page struct {
	strings.Builder
	// described maps a flag and its help to the first command that has it.
	described map[string]string
}

func (p *page) commandsOf(parent *cobra.Command) {
	// exec leads, so that the flags which others share are described under it.
	ordered := slices.Clone(parent.Commands())
	if i := slices.IndexFunc(ordered, func(cmd *cobra.Command) bool { return cmd.Name() == "exec" }); i > 0 {
		ordered = slices.Concat(ordered[i:i+1], ordered[:i], ordered[i+1:])
	}
	for _, cmd := range ordered {
		if !cmd.IsAvailableCommand() || cmd.Name() == "completion" {
			continue
		}
		p.request(`SS "%s"`, escape(cmd.CommandPath()))
		if cmd.Runnable() {
			p.verbatim(cmd.UseLine())
		}
		p.describe(cmd)
		p.commandsOf(cmd)
	}
}

func (p *page) describe(cmd *cobra.Command) {
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		if strings.HasPrefix(paragraph, " ") || strings.Contains(paragraph, "\n ") {
			p.verbatim(paragraph)
			continue
		}
		p.request("PP")
		p.line(paragraph)
	}
	p.flags(cmd)
	if cmd.Example != "" {
		p.verbatim("Examples:\n" + strings.Trim(cmd.Example, "\n"))
	}
}

// flags describes each flag once; later commands that share it refer back.
func (p *page) flags(cmd *cobra.Command) {
	var owners []string
	shared := map[string][]string{}
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		key := flag.Name + "\n" + flag.Usage
		owner, seen := p.described[key]
		if !seen {
			p.described[key] = cmd.CommandPath()
			p.flag(flag)
			return
		}
		if shared[owner] == nil {
			owners = append(owners, owner)
		}
		shared[owner] = append(shared[owner], "--"+flag.Name)
	})
	for _, owner := range owners {
		p.request("PP")
		p.line("As for " + owner + ": " + strings.Join(shared[owner], ", ") + ".")
	}
}

func (p *page) flag(flag *pflag.Flag) {
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	switch flag.DefValue {
	case "", "false", "0", "0s", "[]":
	default:
		usage += " (default " + flag.DefValue + ")"
	}
	p.request("TP")
	fmt.Fprintf(p, "\\fB%s\\fR \\fI%s\\fR\n", escape(names), escape(value))
	p.line(usage)
}

func (p *page) verbatim(text string) {
	p.request("PP")
	p.request("nf")
	p.line(text)
	p.request("fi")
}

func (p *page) request(format string, args ...any) {
	fmt.Fprintf(p, "."+format+"\n", args...)
}

// line writes text so that none of its lines can be taken for a request.
func (p *page) line(text string) {
	for line := range strings.SplitSeq(escape(text), "\n") {
		if strings.HasPrefix(line, ".") {
			p.WriteString(`\&`)
		}
		p.WriteString(line + "\n")
	}
}

// escape also keeps a formatter from turning shell syntax into typography.
func escape(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(text)
}
