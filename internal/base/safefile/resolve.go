package safefile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// Resolver follows paths as the kernel does, and knows which files a sandboxed
// command could have made. It remembers what it has seen, so make a new one
// after a command has run. It is not safe for concurrent use.
type Resolver struct {
	seen    map[string]Entry
	history *history
	// distrusted are directories that count as writable whatever the history says.
	distrusted []string
}

// NewResolver returns a Resolver that knows the history in sbx's state
// directory, or none if that is "". Name the workspace and sbx's cache as
// distrusted: their files may also come from a repository or a package.
func NewResolver(state string, distrusted ...string) *Resolver {
	return &Resolver{seen: map[string]Entry{}, history: newHistory(state), distrusted: distrusted}
}

// With returns a Resolver that shares what r has seen, and has another history
// and other distrusted directories.
func (r *Resolver) With(state string, distrusted ...string) *Resolver {
	other := NewResolver(state, distrusted...)
	other.seen = r.seen
	return other
}

// Forget makes the Resolver look again at a path that was absent, and at the
// absent directories above it.
func (r *Resolver) Forget(path string) {
	for at := path; at != "" && !r.seen[at].Exists; at = paths.Parent(at) {
		delete(r.seen, at)
	}
}

// Link is a symbolic link: where it is, and its content.
type Link struct{ Path, Target string }

// Resolved is where a path leads.
type Resolved struct {
	// Path holds no links. From the first absent name on, it is as written.
	Path string
	Entry
	// Links are those on the way. Aliases[i] is how the path was spelled before
	// Links[i] was followed.
	Links   []Link
	Aliases []string
}

// PlantedError is the error for a path that passes through a link which a
// sandboxed command could have made.
type PlantedError struct {
	Link   string
	Target string // where the whole path leads
}

func (e *PlantedError) Error() string {
	return fmt.Sprintf("the path leads through the link %s, which an earlier run may have planted; remove the link, or name %s itself if you mean it", e.Link, e.Target)
}

// Resolve is [Resolver.Follow], but fails with a *PlantedError if a link on the
// way could have been made by a run, or leads out of a distrusted directory.
func (r *Resolver) Resolve(path string) (Resolved, error) {
	to, err := r.Follow(path)
	if err != nil {
		return Resolved{}, err
	}
	for _, link := range to.Links {
		leaves := func(dir string) bool { return paths.Within(link.Path, dir) && !paths.Within(to.Path, dir) }
		if slices.ContainsFunc(r.distrusted, leaves) || r.Planted(link.Path) {
			return Resolved{}, &PlantedError{link.Path, to.Path}
		}
	}
	return to, nil
}

// Distrusted reports whether a resolved path lies in a distrusted directory.
func (r *Resolver) Distrusted(resolved string) bool {
	return slices.ContainsFunc(r.distrusted, func(dir string) bool { return paths.Within(resolved, dir) })
}

// Tainted reports whether what a file says must not be believed: it lies in a
// distrusted directory, or a run could have written it.
func (r *Resolver) Tainted(resolved string) bool {
	return r.Distrusted(resolved) || r.Planted(resolved)
}

// Follow follows every link in a path, which need not exist. Use it alone only
// for what is to be denied: a planted link then denies more, never less.
func (r *Resolver) Follow(path string) (Resolved, error) {
	to := Resolved{Path: "/", Entry: Entry{Exists: true, Mode: unix.S_IFDIR}}
	for rest := r.absolute(path); rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		}
		next := paths.Join(to.Path, name)
		if name == ".." {
			next = filepath.Dir(to.Path)
		} else if !to.Exists {
			to.Path = next
			continue
		}
		entry := r.Lstat(next)
		if entry.Err != nil {
			return to, entry.Err
		}
		if !entry.Is(unix.S_IFLNK) {
			to.Path, to.Entry = next, entry
			continue
		}
		if len(to.Links) == maxLinks {
			return to, fmt.Errorf("%s: %w", path, unix.ELOOP)
		}
		to.Links = append(to.Links, Link{next, entry.Target})
		to.Aliases = append(to.Aliases, filepath.Join(next, rest))
		if filepath.IsAbs(entry.Target) {
			to.Path = "/"
		}
		rest = entry.Target + "/" + rest
	}
	return to, nil
}

// absolute starts a relative path at the real working directory, as the kernel
// does. Without one, the result names nothing.
func (r *Resolver) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	dir, err := unix.Getwd()
	if err != nil {
		dir = "/dev/null"
	}
	return paths.Join(dir, path)
}
