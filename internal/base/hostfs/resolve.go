package hostfs

import (
	"errors"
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

// These are Linux's limits.
const (
	maxLinks = 40
	maxPath  = 4096
)

// Resolver resolves symbolic links, asking about each name only once.
type Resolver struct {
	untrusted []string
	known     map[string]resolution
	depth     int // of links being followed
}

type resolution struct {
	path string
	err  error
}

// NewResolver returns a Resolver that follows no link lying in one of the
// untrusted trees.
func NewResolver(untrusted ...string) *Resolver {
	return &Resolver{untrusted: untrusted, known: map[string]resolution{}}
}

// Untrusted reports whether a resolved path lies in an untrusted tree.
func (r *Resolver) Untrusted(path string) bool {
	return slices.ContainsFunc(r.untrusted, func(tree string) bool { return access.Within(path, tree) })
}

// Resolve returns the link-free spelling of an absolute path that exists.
func (r *Resolver) Resolve(path string) (string, error) {
	if path == "/" {
		return path, nil
	}
	if !strings.HasPrefix(path, "/") || len(path) > maxPath {
		return "", syscall.ENOENT
	}
	found, ok := r.known[path]
	if !ok {
		found.path, found.err = r.resolveLast(path)
		r.known[path] = found
	}
	return found.path, found.err
}

func (r *Resolver) resolveLast(path string) (string, error) {
	slash := strings.LastIndexByte(path, '/')
	written, name := path[:max(slash, 1)], path[slash+1:]
	dir, err := r.Resolve(written)
	switch {
	case err != nil || name == "" || name == ".":
		return dir, err
	case name == "..":
		return filepath.Dir(dir), nil
	case dir != written:
		return r.Resolve(filepath.Join(dir, name))
	}
	target, err := readlink(path)
	switch {
	case errors.Is(err, syscall.EINVAL):
		return filepath.Join(dir, name), nil
	case err != nil:
		return "", err
	case r.Untrusted(dir):
		return "", ErrPlanted
	case r.depth == maxLinks:
		return "", syscall.ELOOP
	case !filepath.IsAbs(target):
		target = dir + "/" + target
	}
	r.depth++
	defer func() { r.depth-- }()
	return r.Resolve(target)
}

// readlink allocates nothing for a name that is no link, as most are not.
func readlink(path string) (string, error) {
	var buffer [256]byte
	size, err := retry(func() (int, error) { return syscall.Readlink(path, buffer[:]) })
	if size == len(buffer) {
		return os.Readlink(path)
	}
	return string(buffer[:max(size, 0)]), err
}
