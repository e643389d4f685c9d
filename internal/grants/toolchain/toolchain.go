// Package toolchain lets compilers and package managers work in a sandbox with
// no grants: it opens their installs, moves their caches, and points them at
// the proxy. What is known about each one is data, in catalog.go.
package toolchain

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// toolchain describes one family of tools. Its paths start with ~ or with a
// $VARIABLE.
type toolchain struct {
	name string
	// markers are patterns for the files by which a project shows that it uses
	// the toolchain.
	markers []string
	// defaults give the value of each $VARIABLE that the host may leave unset.
	defaults []variable

	installs []install
	// prefixes name installs that are found by a variable instead of by PATH.
	prefixes []string
	// downloads are the host's, which the tools reuse read-only.
	downloads []string
	locked    []lockedCache
	settings  []settings

	// caches map a variable to a directory in the workspace's cache.
	caches []variable
	// variables are set unless the user has set them.
	variables []variable
	// proxyVariables receive the proxy's URL.
	proxyVariables []string
	// open and configure add the grants and the variables that tables cannot.
	open      func(*finder)
	configure func(*setup)

	registries []registryQuery
}

type variable struct{ name, value string }

// install is a directory that a version manager owns. It is opened when PATH
// leads into it.
type install struct {
	root string
	// parts, if any, are opened instead of root, which also holds other things.
	// A relative one starts at root.
	parts []string
}

// settings is a user's configuration file that may hold credentials.
type settings struct {
	path string
	// commands are the programs that would have sent those credentials.
	commands []string
	// open marks a file that is readable as long as it holds none.
	open bool
	// variable, if set, leads the tool to a copy that has only the keys in keep,
	// which are patterns separated by spaces.
	variable string
	keep     string
	// authorities is the key, if any, that names a file of certificate authorities.
	authorities string
}

// Host is the user's side of a run. Its paths are absolute and free of links.
type Host struct {
	Workspace string
	// Dir is the working directory; "" means the workspace.
	Dir  string
	Home string
	// CacheRoot is sbx's own cache directory.
	CacheRoot string
	// Getenv reads the unfiltered environment.
	Getenv func(string) string
	// Paths distrusts the workspace and CacheRoot.
	Paths *safefile.Resolver
}

// Tools is the host's toolchains, as one run sees them.
type Tools struct {
	host    Host
	catalog []*toolchain
	paths   *safefile.Resolver
	// files holds the settings files read so far; the resolver remembers absent ones.
	files map[string]string
	// goReleases is what findGoReleases found.
	goReleases map[string]string
	// lacksTmp is true once Configure has learnt that the command cannot use /tmp.
	lacksTmp bool
}

// New looks at nothing yet.
func New(host Host) *Tools {
	return &Tools{
		host:    host,
		catalog: catalog[:],
		paths:   host.Paths,
		files:   map[string]string{},
	}
}

// expand turns a path of the catalog into the host's, or "" if it has none.
func (t *Tools) expand(path string) string {
	head, rest, _ := strings.Cut(path, "/")
	switch {
	case head == "~":
		head = t.host.Home
	case strings.HasPrefix(head, "$"):
		if head = t.variable(head[1:]); head == "" {
			return ""
		}
	default:
		return path
	}
	if rest == "" {
		return head
	}
	return head + "/" + rest
}

// variable returns the directory that a variable names on the host.
func (t *Tools) variable(name string) string {
	value := t.host.Getenv(name)
	if value == "" && (name == "GOPATH" || name == "GOMODCACHE") {
		value = settingValue(t.believe(t.expand("$GOENV")), name)
	}
	if first, _, _ := strings.Cut(value, ":"); filepath.IsAbs(first) {
		return filepath.Clean(first)
	}
	for _, tc := range t.catalog {
		for _, fallback := range tc.defaults {
			if fallback.name == name {
				return t.expand(fallback.value)
			}
		}
	}
	return ""
}

// resolve returns the link-free spelling of a path that exists, lies outside the
// workspace, and owes nothing to a link that a run could have made. Otherwise
// it returns "".
func (t *Tools) resolve(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	to, err := t.paths.Resolve(path)
	if err != nil || !to.Exists || t.paths.Distrusted(to.Path) ||
		slices.ContainsFunc(to.Links, func(link safefile.Link) bool { return t.paths.Distrusted(link.Path) }) {
		return ""
	}
	return to.Path
}

// believe is read for a file whose content leads to a grant. One that a run in
// another workspace could have written, in a dotfiles repository say, counts as empty.
func (t *Tools) believe(path string) string {
	if content := t.read(path); content != "" && !t.paths.Planted(t.resolve(path)) {
		return content
	}
	return ""
}

// maxSettingsSize bounds a settings file; a larger one is treated as absent.
const maxSettingsSize = 1 << 20

// read returns the content of one of the user's settings files, or "".
func (t *Tools) read(path string) string {
	content, known := t.files[path]
	if !known {
		if resolved := t.resolve(path); resolved != "" {
			raw, _ := safefile.Read(resolved, maxSettingsSize)
			content = strings.TrimPrefix(string(raw), "\ufeff")
			content = strings.ReplaceAll(strings.ReplaceAll(content, "\r\n", "\n"), "\r", "\n")
			t.files[path] = content
		}
	}
	return content
}
