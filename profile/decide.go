package profile

import (
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/profile/access"
)

// DecidePath says whether a command may read or write path, and by which rule.
// It follows links as the kernel would. A leading ~ is home, and a relative path
// starts at the current directory. A path that cannot be resolved is denied.
func (p *Profile) DecidePath(op access.Op, path string) access.Verdict {
	path = absolute(path, p.Dir, p.Dirs.Home)
	// These would lead to the descriptors of sbx, not of the command.
	if clean := filepath.Clean(path); slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd"}, clean) || access.Parent(clean) == "/dev/fd" {
		return access.Verdict{Allowed: true, Rule: access.Rule{Path: clean, Effect: access.AllowWrite, Class: access.Builtin, Origin: "built-in: the command's descriptors"}}
	}
	to, err := newResolver(p.goos).follow(path)
	if err != nil {
		return access.Verdict{}
	}
	verdict := p.Files.Decide(op, to.Path)
	if verdict.Rule.Class > access.Baseline && !verdict.Allowed {
		return verdict
	}
	if verdict.Allowed && !to.Exists {
		if rule, denied := p.decideByName(op, to.Path); denied {
			return access.Verdict{Rule: rule}
		}
	}
	for _, deny := range p.dormant {
		named := verdict.Allowed && verdict.Rule.Class == access.Named && access.Within(verdict.Rule.Path, deny.Path)
		if access.Within(to.Path, deny.Path) && !named && (op == access.Write || deny.Effect == access.DenyRead) {
			return access.Verdict{Rule: deny}
		}
	}
	return verdict
}

// ResolvePath returns the absolute path without links that [Profile.DecidePath]
// decides about. The path need not exist.
func (p *Profile) ResolvePath(path string) (string, error) {
	to, err := newResolver(p.goos).follow(absolute(path, p.Dir, p.Dirs.Home))
	return to.Path, err
}
