package planner

import (
	"slices"

	"github.com/sbx-run/sbx/profile/access"
)

// level is what the policy lets a command do with a path.
type level uint8

const (
	hidden level = iota
	readable
	writable
)

// region is a path where the level differs from that of its directory. It
// reaches down to the next regions. Every mechanism is planned from the same
// regions, and they come from the profile's own verdicts, so precedence is
// decided in one place.
type region struct {
	path  string
	level level
	outer *region // nil for the root
	// rule is the one that set the level.
	rule  access.Rule
	found sighting
	// tree is the outermost writable region around this one, which may be itself.
	tree *region
}

// isProtected reports whether a region is a protected path: one that is denied inside a writable tree.
func (r *region) isProtected() bool { return r.tree != nil && r.level < writable }

func (r *region) exists() bool { return r.found.presence == present }

// layout holds the regions, parents first.
type layout struct {
	regions []*region
	byPath  map[string]*region
}

func levelOf(rules *access.Rules, path string) (level, access.Rule) {
	write := rules.Decide(access.Write, path)
	if write.Allowed {
		return writable, write.Rule
	}
	read := rules.Decide(access.Read, path)
	switch {
	case !read.Allowed:
		return hidden, read.Rule
	case write.Rule.Class > access.Baseline:
		return readable, write.Rule
	default:
		return readable, read.Rule
	}
}

func newLayout(rules *access.Rules, s *survey) *layout {
	paths := append(make([]string, 0, 1+len(rules.All())), "/")
	for _, rule := range rules.All() {
		paths = append(paths, rule.Path)
	}
	slices.Sort(paths)
	l := &layout{byPath: make(map[string]*region, len(paths))}
	for _, path := range slices.Compact(paths) {
		r := &region{path: path, outer: l.around(path)}
		if r.level, r.rule = levelOf(rules, path); r.outer != nil && r.level == r.outer.level {
			continue
		}
		if r.outer != nil {
			r.tree = r.outer.tree
		}
		if r.tree == nil && r.level == writable {
			r.tree = r
		}
		r.found = s.look(path)
		l.regions, l.byPath[path] = append(l.regions, r), r
	}
	return l
}

// around returns the region that a path lies in.
func (l *layout) around(path string) *region {
	for at := path; at != ""; at = access.Parent(at) {
		if r, ok := l.byPath[at]; ok {
			return r
		}
	}
	return nil
}
