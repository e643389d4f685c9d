package checkpoint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile/access"
)

// fence is a policy's file rules, asked by workspace path.
type fence struct {
	workspace string
	rules     *access.Rules
	// unreadable and granted are the paths of those rules, folded like keys.
	unreadable, granted []string
}

func newFence(workspace string, rules *access.Rules) fence {
	f := fence{workspace: workspace, rules: rules}
	root := rules.Key(workspace)
	for _, rule := range rules.All() {
		path := top
		if key := rules.Key(rule.Path); key != root && access.Within(key, root) {
			path = strings.TrimPrefix(key[len(root):], "/")
		} else if !access.Within(root, key) || rule.Class == access.Baseline {
			continue
		}
		if rule.Effect == access.DenyRead {
			f.unreadable = append(f.unreadable, path)
		} else if rule.Effect.Allows() {
			f.granted = append(f.granted, path)
		}
	}
	return f
}

func (f fence) allows(op access.Op, path string) bool {
	return f.rules.Decide(op, filepath.Join(f.workspace, path)).Allowed
}

// protects reports whether the command could not write path.
func (f fence) protects(path string) bool { return !f.allows(access.Write, path) }

// hides reports whether the command could read nothing at or below path. It is
// asked about every file, so it consults the rules only near a denial.
func (f fence) hides(path string) bool {
	if len(f.unreadable) == 0 {
		return false
	}
	key := f.rules.Key(path)
	if !slices.ContainsFunc(f.unreadable, func(denied string) bool { return within(key, denied) }) || f.allows(access.Read, path) {
		return false
	}
	return !slices.ContainsFunc(f.granted, func(grant string) bool { return within(grant, key) && f.allows(access.Read, grant) })
}
