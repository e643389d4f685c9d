package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/profile/access"
)

// ErrPlanted is the error for a path that depends on a link which a sandboxed
// command could have made.
var ErrPlanted = errors.New("passes through a link that a sandboxed command could have made")

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// Resolver resolves symbolic links, asking about each name only once.
type Resolver struct {
	untrusted []string
	targets   map[string]string // "" for a name that is not a link
}

// NewResolver returns a Resolver that follows no link lying in one of the
// untrusted trees.
func NewResolver(untrusted ...string) *Resolver {
	return &Resolver{untrusted: untrusted, targets: map[string]string{}}
}

// Untrusted reports whether a resolved path lies in an untrusted tree.
func (r *Resolver) Untrusted(path string) bool {
	return slices.ContainsFunc(r.untrusted, func(tree string) bool { return access.Within(path, tree) })
}

// Resolve returns the link-free spelling of an absolute path that exists.
func (r *Resolver) Resolve(path string) (string, error) {
	at, rest := "/", path
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(at, name)
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		target, err := r.target(next)
		switch {
		case err != nil:
			return "", err
		case target == "":
			at = next
			continue
		case r.Untrusted(next):
			return "", &fs.PathError{Op: "resolve", Path: path, Err: ErrPlanted}
		case links == maxLinks:
			return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		case filepath.IsAbs(target):
			at = "/"
		}
		links++
		rest = target + "/" + rest
	}
	return at, nil
}

func (r *Resolver) target(path string) (string, error) {
	if target, known := r.targets[path]; known {
		return target, nil
	}
	target, err := os.Readlink(path)
	if err != nil && !errors.Is(err, syscall.EINVAL) {
		return "", err
	}
	r.targets[path] = target
	return target, nil
}
