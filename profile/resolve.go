package profile

import (
	"cmp"
	"runtime"
	"strings"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
)

// resolver follows paths for one operating system.
type resolver struct {
	*safefile.Resolver
	darwin bool
}

// newResolver takes "" for this system. It knows of no earlier run.
func newResolver(goos string) resolver {
	return resolver{safefile.NewResolver(""), cmp.Or(goos, runtime.GOOS) == "darwin"}
}

// follow follows every link in an absolute path, planted or not.
func (r resolver) follow(path string) (safefile.Resolved, error) {
	to, err := r.Follow(path)
	if r.darwin {
		to.Path = withoutFirmlink(to.Path)
	}
	return to, err
}

// absolute expands ~ and $HOME, and starts a relative path at base. It does not
// clean the path, since what ".." means depends on the links before it.
func absolute(path, base, home string) string {
	first, rest, _ := strings.Cut(path, "/")
	switch first {
	case "":
		return path
	case "~", "$HOME", "${HOME}":
		return paths.Join(home, rest)
	default:
		return paths.Join(base, path)
	}
}
