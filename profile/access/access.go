// Package access decides whether a path may be read or written, and by which
// rule. It is the file half of package profile, kept apart so that the
// supervisor can use it without the policy parser.
//
// Everything here is pure. Paths are absolute and clean, and the caller has
// already resolved symbolic links.
package access

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// Op is a kind of access to a path.
type Op uint8

// The operations. Write covers content, names and metadata.
const (
	Read Op = iota + 1
	Write
)

func (o Op) String() string {
	if o == Write {
		return "write"
	}
	return "read"
}

// Effect is what a rule does to its path and to everything below it.
type Effect uint8

// The effects. Writable implies readable, and unreadable implies unwritable.
const (
	AllowRead Effect = iota + 1
	AllowWrite
	DenyRead
	DenyWrite
)

func (e Effect) String() string {
	return [...]string{"", "allowRead", "allowWrite", "denyRead", "denyWrite"}[e]
}

// Allows reports whether the effect is a grant.
func (e Effect) Allows() bool { return e == AllowRead || e == AllowWrite }

// bearsOn reports whether a rule with this effect has a say about op.
func (e Effect) bearsOn(op Op) bool {
	if op == Write {
		return e != AllowRead
	}
	return e != DenyWrite
}

// Class is a rule's standing against other rules.
type Class uint8

const (
	// Baseline rules describe the host: the system is readable, home is not.
	// The nearest one decides, and only where no other rule has a say.
	Baseline Class = iota + 1
	// Builtin grants open toolchains and devices. Builtin denials protect
	// credentials and auto-run files: they hold under any wider grant, and
	// yield only to a Named grant at or below their own path.
	Builtin
	// Named rules are those a user wrote, and the grants for the workspace and
	// for the places sbx makes for a run. A Named denial beats every grant.
	Named
)

// Purpose says why a rule exists, for code that treats some rules specially.
type Purpose uint8

// The purposes.
const (
	Default         Purpose = iota // any other rule of sbx's own
	Written                        // a person wrote it, in a policy file or as a flag
	Preset                         // it comes with a preset that a person chose
	GitConfig                      // it opens or protects git's configuration
	GitProgram                     // it protects a hook or another program that git runs
	RunnerEnv                      // it protects GITHUB_ENV
	RunnerPath                     // it protects GITHUB_PATH
	DeniedName                     // a name pattern hides the path
	MaskedName                     // a name pattern hides the file, but a command reads a copy with placeholders
	Unsearched                     // the directory is denied because name patterns cannot be checked in it
	RunnerArtifacts                // it protects GITHUB_ARTIFACTS
	AgentFiles                     // it opens a file or directory for the agent that "sbx run" starts
)

// Rule grants or denies one path and all below it.
type Rule struct {
	Path   string
	Effect Effect
	Class  Class
	// Origin says who asked for the rule, such as ".sbx.yaml:4" or
	// "built-in: home". It is for display, and nothing may depend on it.
	Origin string
	// Credential marks a denial that hides secrets. sbx never suggests
	// lifting one.
	Credential bool
	Purpose    Purpose
}

// String names the rule as reports do.
func (r Rule) String() string {
	if r.Path == "" {
		return "built-in: not granted"
	}
	if r.Purpose == MaskedName {
		return "masked " + r.Path + " (" + r.Origin + ")"
	}
	return r.Effect.String() + " " + r.Path + " (" + r.Origin + ")"
}

// Verdict is a decision and its reason. The zero Verdict denies, and its zero
// Rule means that nothing grants the access.
type Verdict struct {
	Allowed bool
	Rule    Rule
}

// Rules is an immutable set of rules. Their order never affects a verdict.
type Rules struct {
	list     []Rule
	foldCase bool
	// first gives the first rule on each path, and next the one after each rule
	// on the same path. Both count from 1, so that 0 is none.
	first map[string]int32
	next  []int32
	// patterns, if set, denies paths that have no rule of their own.
	patterns func(path string) (Rule, bool)
}

// NewRules indexes rules. With foldCase, paths that differ only in letter case
// are the same path, as on a case-insensitive volume.
func NewRules(rules []Rule, foldCase bool) *Rules {
	s := &Rules{list: slices.Clone(rules), foldCase: foldCase, first: make(map[string]int32, len(rules)), next: make([]int32, len(rules))}
	for i, rule := range slices.Backward(rules) {
		key := s.Key(rule.Path)
		s.next[i], s.first[key] = s.first[key], int32(i+1)
	}
	return s
}

// All returns the rules in the order given. The caller must not change them.
func (s *Rules) All() []Rule { return s.list }

// FoldsCase reports whether letter case is ignored.
func (s *Rules) FoldsCase() bool { return s.foldCase }

// Key returns the spelling under which equal paths compare equal.
func (s *Rules) Key(path string) string {
	if s.foldCase {
		return strings.ToLower(strings.ToUpper(path))
	}
	return path
}

// With returns a set that also holds the given rules.
func (s *Rules) With(rules ...Rule) *Rules {
	return NewRules(slices.Concat(s.list, rules), s.foldCase).WithPatterns(s.patterns)
}

// WithPatterns returns a set in which no path is allowed that denies finds a rule
// for. Files that exist have rules of their own, so this is about new ones.
func (s *Rules) WithPatterns(denies func(path string) (Rule, bool)) *Rules {
	with := *s
	with.patterns = denies
	return &with
}

// Decide says whether op is allowed on path. Its cost depends on the depth of
// the path, not on the number of rules.
func (s *Rules) Decide(op Op, path string) Verdict {
	// Walking upwards, the first of each kind is the nearest.
	var named, builtinDeny, grant, baseline *Rule
	for at := s.Key(path); at != ""; at = Parent(at) {
		var builtinDenyHere *Rule
		for n := s.first[at]; n != 0; n = s.next[n-1] {
			rule := &s.list[n-1]
			switch {
			case !rule.Effect.bearsOn(op):
			case rule.Class == Baseline:
				if baseline == nil || len(baseline.Path) == len(rule.Path) && !rule.Effect.Allows() {
					baseline = rule
				}
			case rule.Class == Named && !rule.Effect.Allows():
				return Verdict{Rule: *rule}
			case rule.Class == Named:
				named = nearest(named, rule)
			case rule.Effect.Allows():
				grant = nearest(grant, rule)
			case builtinDenyHere == nil || rule.Credential:
				builtinDenyHere = rule
			}
		}
		if builtinDenyHere != nil && named == nil && (builtinDeny == nil || builtinDenyHere.Credential && !builtinDeny.Credential) {
			builtinDeny = builtinDenyHere
		}
	}
	if rule := nearest(builtinDeny, nearest(named, nearest(grant, baseline))); rule != nil {
		if rule.Effect.Allows() && s.patterns != nil {
			if byName, denied := s.patterns(path); denied {
				return Verdict{Rule: byName}
			}
		}
		return Verdict{Allowed: rule.Effect.Allows(), Rule: *rule}
	}
	return Verdict{}
}

func nearest(found, next *Rule) *Rule {
	if found != nil {
		return found
	}
	return next
}

// Parent returns the directory that holds path, or "" for the root.
func Parent(path string) string { return paths.Parent(path) }

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool { return paths.Within(path, dir) }
