// Package allow keeps the grants that a person makes with "sbx allow": in a layer of
// their own for one workspace, or in the project's policy file.
package allow

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/tools/learn"
	"github.com/sbx-run/sbx/profile"
)

// Grant is an entry of one of a policy's lists, as a policy file spells it.
type Grant struct {
	Key   profile.Key
	Value string
}

// kind is a word that "sbx allow" takes.
type kind struct {
	name string
	key  profile.Key
	flag func(*profile.Flags) *[]string
}

var kinds = []kind{
	{"domain", profile.KeyAllowedDomains, func(f *profile.Flags) *[]string { return &f.AllowDomains }},
	{"read", profile.KeyAllowRead, func(f *profile.Flags) *[]string { return &f.AllowRead }},
	{"write", profile.KeyAllowWrite, func(f *profile.Flags) *[]string { return &f.AllowWrite }},
	{"port", profile.KeyAllowPorts, func(f *profile.Flags) *[]string { return &f.AllowPorts }},
	{"socket", profile.KeyAllowSockets, func(f *profile.Flags) *[]string { return &f.AllowSockets }},
	{"env", profile.KeyEnvAllow, func(f *profile.Flags) *[]string { return &f.Env }},
	{"address", profile.KeyAllowAddresses, func(f *profile.Flags) *[]string { return &f.AllowAddresses }},
}

// Kinds lists the words for what can be allowed.
func Kinds() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

func (g Grant) kind() (kind, bool) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.key == g.Key })
	if i < 0 {
		return kind{name: string(g.Key)}, false
	}
	return kinds[i], true
}

// Kind returns the word for the grant's key.
func (g Grant) Kind() string {
	k, _ := g.kind()
	return k.name
}

// String returns the words that follow "sbx allow" on a shell line at the workspace's root.
func (g Grant) String() string {
	if rest, ok := strings.CutPrefix(g.Value, "~/"); ok && rest != "" {
		return g.Kind() + " ~/" + text.ShellQuote(rest)
	}
	return g.Kind() + " " + text.ShellQuote(g.Value)
}

// IsLive reports whether commands that are running get the grant.
func (g Grant) IsLive() bool { return g.Key == profile.KeyAllowedDomains }

func (g Grant) isPath() bool {
	return g.Key == profile.KeyAllowRead || g.Key == profile.KeyAllowWrite || g.Key == profile.KeyAllowSockets
}

// Place is the workspace that grants are for.
type Place struct {
	Workspace string
	Dirs      profile.Dirs
	// Dir is where relative paths start.
	Dir string
}

// Parse reads a grant as a person typed it.
func (at Place) Parse(name, value string) (Grant, error) {
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
	if i < 0 {
		return Grant{}, fmt.Errorf("%q is not something to allow; choose one of %s, as in: sbx allow domain packages.example.com", name, strings.Join(Kinds(), ", "))
	}
	grant := Grant{kinds[i].key, value}
	if grant.Key == profile.KeyEnvAllow && strings.Contains(value, "=") {
		return Grant{}, errors.New("sbx allow env takes a variable's name and stores no value; to set one, use env.set in a policy file")
	}
	if grant.isPath() && value != "" && !strings.ContainsRune("~$", rune(value[0])) {
		grant.Value = learn.SpellPath(at.absolute(value, at.Dir), at.Workspace, at.Dirs.Home)
		if strings.HasSuffix(value, "/") && !strings.HasSuffix(grant.Value, "/") {
			grant.Value += "/"
		}
	}
	return grant.normalized()
}

func (g Grant) normalized() (Grant, error) {
	var document profile.Document
	if err := document.Add(g.Key, g.Value, ""); err != nil {
		return Grant{}, err
	}
	return Grant{g.Key, document.Settings[0].Value}, nil
}

func (at Place) absolute(path, base string) string {
	switch first, rest, _ := strings.Cut(path, "/"); first {
	case "":
		return filepath.Clean(path)
	case "~", "$HOME", "${HOME}":
		return filepath.Join(at.Dirs.Home, rest)
	}
	return filepath.Join(cmp.Or(base, at.Workspace), path)
}

// same allows for the spellings of one path.
func (at Place) same(a, b Grant) bool {
	return a == b || a.Key == b.Key && a.isPath() && at.absolute(a.Value, "") == at.absolute(b.Value, "")
}
