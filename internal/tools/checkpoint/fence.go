package checkpoint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/names"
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

// secretPaths tells the files whose content no patch may show: those that the policy
// hides now, and those with a name that it or the run's policy matches. A checkpoint
// has a copy of such a file if it appeared during the run or is older than the pattern.
func (w *Workspace) secretPaths(sc *scope) func(path string) bool {
	current, sets := newFence(w.root, w.rules), []*names.Set{w.names.Compile()}
	if sc.Names != nil {
		sets = append(sets, sc.Names.Compile())
	}
	return func(path string) bool {
		return current.hides(path) || slices.ContainsFunc(sets, func(set *names.Set) bool { return set.Covers(filepath.Join(w.root, path)) })
	}
}
