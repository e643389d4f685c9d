// Package sbpl compiles a profile to the Sandbox Profile Language. It is pure.
//
// The language is undocumented. The output relies on three reported rules:
// among the filtered rules for one operation the last match wins; a rule for a
// specific operation beats one for a wildcard, in any order; and rules see
// paths with their symbolic links resolved.
package sbpl

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
)

//go:embed base.sb
var base string

// Marker is a file that every Mac has and that no compiled profile lets a
// process read. Being refused it is how a process learns that it is inside sbx,
// and how a run puts a known event in the log.
const Marker = "/usr/bin/sandbox-exec"

// Run holds what differs between runs of one profile. Paths are resolved.
type Run struct {
	TempDir string
	// ProxyPort is ignored when the network is unrestricted.
	ProxyPort uint16
	// Inherited are the files behind the command's descriptors, and Terminals
	// those of them that are terminals.
	Inherited []string
	Terminals []string
	// Tracked are unreadable files that git must be able to stat, or it takes them for changed.
	Tracked []string
	// Tag ends the log message of each denial.
	Tag string
}

// Program is a profile and its parameters.
type Program struct {
	Text string
	// Params are the paths that are not plain ASCII, each as NAME=VALUE.
	Params []string
}

// Listing returns the text, followed by the parameters as comments.
func (p Program) Listing() string {
	var out strings.Builder
	out.WriteString(p.Text)
	if len(p.Params) > 0 {
		out.WriteString("\n; Parameters, each given to sandbox-exec with -D.\n")
	}
	for _, param := range p.Params {
		out.WriteString("; " + text.Escape(param) + "\n")
	}
	return out.String()
}

// Compile returns the program that allows what p does. It fails for a path
// that Seatbelt cannot be given.
func Compile(p *profile.Profile, run Run) (Program, error) {
	w := &writer{message: "(with message " + strconv.Quote(run.Tag) + ")", names: map[string]string{}}
	w.text("(version 1)\n(deny default " + w.message + ")\n\n" + base)

	rules := Rules(p, run)
	files := planFiles(rules, p.Links, run)
	w.files(files)
	w.listings(p, rules)
	w.hereDocuments(p, rules)
	w.terminals(files, run)
	w.network(p, run, rules, files)
	w.services(p)
	w.pins(files)

	w.comment("The mark of an sbx sandbox.")
	w.rule(false, "file-read*", w.literals(Marker))
	return Program{Text: w.out.String(), Params: w.params}, w.err
}
