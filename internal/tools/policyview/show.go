// Package policyview presents a policy: all of it, one verdict and its reason,
// or the schema of its file format.
package policyview

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// Summary is the effective policy, as "sbx policy show --json" prints it.
type Summary struct {
	Version   int      `json:"version"`
	Workspace string   `json:"workspace"`
	Digest    string   `json:"digest"`
	Sources   []Source `json:"sources"`
	// Settings hold every key but the paths, defaults included.
	Settings []Setting `json:"settings"`
	Files    []File    `json:"files"`
	// Missing are grants of paths that do not exist.
	Missing []File `json:"missing"`
	// Ignored is what untrusted files asked for in vain.
	Ignored []Setting `json:"ignored"`

	home string
}

// Source is a policy file.
type Source struct {
	Layer   profile.Layer `json:"layer"`
	Path    string        `json:"path"`
	Trusted bool          `json:"trusted"`
}

// Setting is a scalar, or one entry of a list.
type Setting struct {
	Key    profile.Key `json:"key"`
	Value  string      `json:"value"`
	Origin string      `json:"origin"`
}

// File is a rule about a resolved path.
type File struct {
	Effect string `json:"effect"`
	Path   string `json:"path"`
	// Class is named, builtin or baseline, from the strongest to the weakest.
	Class  string `json:"class"`
	Origin string `json:"origin"`
}

// Summarize describes a profile. Values that look like secrets are hidden.
func Summarize(p *profile.Profile) Summary {
	rules := slices.Clone(p.Files.All())
	slices.SortStableFunc(rules, func(a, b access.Rule) int {
		return cmp.Or(cmp.Compare(b.Class, a.Class), cmp.Compare(a.Effect, b.Effect))
	})
	return Summary{
		Version:   1,
		Workspace: p.Workspace,
		Digest:    p.Digest(),
		Sources:   convert(p.Sources, func(s profile.Source) Source { return Source(s) }),
		Settings:  convert(withDefaults(p.Settings), newSetting),
		Files:     convert(rules, newFile),
		Missing:   convert(p.Missing, newFile),
		Ignored:   convert(p.Ignored, newSetting),
		home:      p.Dirs.Home,
	}
}

// convert never returns nil, which JSON would spell as null.
func convert[From, To any](list []From, each func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}

func newSetting(s profile.Setting) Setting { return Setting{s.Key, s.Text(), s.Origin} }

func newFile(rule access.Rule) File {
	class := [...]string{access.Baseline: "baseline", access.Builtin: "builtin", access.Named: "named"}[rule.Class]
	if rule.Purpose == access.MaskedName {
		return File{"mask", rule.Path, class, rule.Origin}
	}
	return File{rule.Effect.String(), rule.Path, class, rule.Origin}
}

// withDefaults puts settings in the order of their keys, and adds the scalars
// that nobody set. Path rules are left to Files.
func withDefaults(written []profile.Setting) []profile.Setting {
	var all []profile.Setting
	for _, info := range profile.Keys() {
		if info.Key == profile.KeyVersion || info.Type == profile.TypePath && info.Key != profile.KeyAllowSockets {
			continue
		}
		before := len(all)
		for _, s := range written {
			if s.Key == info.Key {
				all = append(all, s)
			}
		}
		if len(all) == before && info.Shape == profile.Scalar {
			all = append(all, profile.Setting{Key: info.Key, Value: info.Default, Origin: "built-in"})
		}
	}
	return all
}

// WriteText prints the summary as tables.
func (s Summary) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		fmt.Fprintln(table, strings.Join(convert(cells, text.Escape), "\t"))
	}
	section := func(title string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintf(table, "\n%s\n", title)
		}
		for _, cells := range rows {
			cells[0] = "  " + cells[0]
			row(cells...)
		}
	}
	setting := func(s Setting) []string { return []string{string(s.Key), s.Value, s.Origin} }
	file := func(f File) []string { return []string{f.Effect, denial.Abbreviate(f.Path, s.home), f.Origin} }

	row("Workspace", s.Workspace)
	row("Digest", s.Digest)
	section("Policy files", convert(s.Sources, func(source Source) []string {
		trust := "trusted"
		if !source.Trusted {
			trust = "not trusted: only tightens"
		}
		return []string{string(source.Layer), denial.Abbreviate(source.Path, s.home), trust}
	}))
	section("Settings", convert(s.Settings, setting))
	for _, class := range []struct{ name, title string }{
		{"named", "Paths (a deny here beats every grant)"},
		{"builtin", "Built-in paths (a deny here yields to a grant that names it)"},
		{"baseline", "Everything else (the nearest rule decides)"},
	} {
		section(class.title, convert(slices.DeleteFunc(slices.Clone(s.Files), func(f File) bool { return f.Class != class.name }), file))
	}
	section("Skipped, since the path does not exist", convert(s.Missing, file))
	section("Ignored, since the file is not trusted", convert(s.Ignored, setting))
	return table.Flush()
}
