package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/profile/access"
)

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// resolver follows paths as the kernel does, and looks at each name only once.
type resolver struct {
	seen   map[string]dirEntry
	darwin bool
	self   uint32 // the effective user ID
}

// newResolver makes a resolver for an operating system, or for this one if goos is "".
func newResolver(goos string) *resolver {
	return &resolver{seen: map[string]dirEntry{}, darwin: cmp.Or(goos, runtime.GOOS) == "darwin", self: uint32(os.Geteuid())}
}

// dirEntry is what lstat and readlink say about a name.
type dirEntry struct {
	exists bool
	mode   uint16
	owner  uint32
	target string
	err    error // why it is not known whether the name exists
}

func (e dirEntry) is(kind uint16) bool { return e.exists && e.mode&syscall.S_IFMT == kind }

// lstat takes a path whose directories hold no links.
func (r *resolver) lstat(path string) dirEntry {
	if entry, ok := r.seen[path]; ok {
		return entry
	}
	var entry dirEntry
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Lstat(path, &stat)
	}
	switch {
	case err == nil:
		entry = dirEntry{exists: true, mode: uint16(stat.Mode), owner: stat.Uid}
		if entry.is(syscall.S_IFLNK) {
			entry.target, entry.err = os.Readlink(path)
		}
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EPERM):
	case errors.Is(err, syscall.EACCES) && !r.canUnlock(access.Parent(path)):
	default:
		entry.err = &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	r.seen[path] = entry
	return entry
}

// canUnlock reports whether dir is closed only by a mode that the user can
// change. One run could close it so that the next finds nothing to protect
// there, and then open it again.
func (r *resolver) canUnlock(dir string) bool {
	entry := r.lstat(dir)
	return entry.exists && entry.owner == r.self && entry.mode&syscall.S_IXUSR == 0
}

// resolved is where a path leads.
type resolved struct {
	// path holds no links. From the first absent name on, it is as written.
	path string
	dirEntry
	links []Link
	// aliases are the path's spellings before each of the links was followed.
	aliases []string
}

// resolve follows an absolute path.
func (r *resolver) resolve(path string) (resolved, error) {
	result := resolved{path: "/", dirEntry: dirEntry{exists: true, mode: syscall.S_IFDIR}}
	rest := path
	// Most paths share all but their last name or two with an earlier one.
	for dir := access.Parent(path); len(dir) > 1; dir = access.Parent(dir) {
		if entry, ok := r.seen[dir]; ok && entry.err == nil && !entry.is(syscall.S_IFLNK) {
			result.path, result.dirEntry, rest = dir, entry, path[len(dir):]
			break
		}
	}
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		}
		next := extend(result.path, name, path)
		if name == ".." {
			next = filepath.Dir(result.path)
		} else if !result.exists {
			result.path = next
			continue
		}
		entry := r.lstat(next)
		if entry.err != nil {
			return result, entry.err
		}
		if !entry.is(syscall.S_IFLNK) {
			result.path, result.dirEntry = next, entry
			continue
		}
		if len(result.links) == maxLinks {
			return result, fmt.Errorf("%s: %w", path, syscall.ELOOP)
		}
		result.links = append(result.links, Link{Path: next, Target: entry.target})
		result.aliases = append(result.aliases, filepath.Join(next, rest))
		if filepath.IsAbs(entry.target) {
			result.path = "/"
		}
		rest = entry.target + "/" + rest
	}
	if r.darwin {
		result.path = withoutFirmlink(result.path)
	}
	return result, nil
}

// extend is joinName, but allocates nothing if whole starts with the result.
func extend(dir, name, whole string) string {
	start := len(strings.TrimSuffix(dir, "/")) + 1
	if access.Within(whole, dir) && start <= len(whole) && strings.HasPrefix(whole[start:], name) {
		return whole[:start+len(name)]
	}
	return joinName(dir, name)
}

func joinName(dir, name string) string {
	if dir == "/" {
		return "/" + name
	}
	return dir + "/" + name
}

// absolute expands ~ and $HOME, and starts a relative path at base. It does not
// clean the path, since what ".." means depends on the links before it.
func absolute(path, base, home string) string {
	first, rest, _ := strings.Cut(path, "/")
	switch first {
	case "":
		return path
	case "~", "$HOME", "${HOME}":
		return joinName(home, rest)
	default:
		return joinName(base, path)
	}
}

// names lists a directory, or nothing if it cannot be read.
func names(dir string) []string {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	list, _ := file.Readdirnames(0)
	return list
}
