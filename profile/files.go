package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants"
	"github.com/sbx-run/sbx/profile/access"
)

// pathRule is a rule as it was asked for, and where its path leads.
type pathRule struct {
	access.Rule
	to safefile.Resolved
	// key is set on a rule that a person wrote.
	key    Key
	create bool
}

// fileRules collects path rules and turns them into a profile's Files.
type fileRules struct {
	*site
	profile         *Profile
	grants, denials []pathRule
}

func (s *site) resolveFiles(p *Profile, entries []entry, options Options) error {
	f := &fileRules{site: s, profile: p}
	workspace := access.Rule{Path: s.workspace, Effect: access.AllowWrite, Class: access.Named, Origin: "built-in: workspace"}
	if p.Uses(PresetReadOnly) {
		workspace.Effect = access.AllowRead
	}
	if err := f.addAll([]access.Rule{workspace}); err != nil {
		return err
	}
	for _, e := range entries {
		if err := f.addWritten(e); err != nil {
			return fmt.Errorf("%s: %s: %w", e.Origin, e.Key, err)
		}
	}
	var rules []access.Rule
	rules, p.dormant = s.hostRules()
	rules = append(rules, s.builtinRules(p.Sources)...)
	for _, preset := range p.Presets {
		for _, rule := range s.presetRules(preset) {
			rule.Purpose = access.Preset
			rules = append(rules, rule)
		}
	}
	derived, err := f.derive(options)
	if err != nil {
		return err
	}
	rules = append(rules, derived.Rules...)
	if options.Builtin != nil {
		more, err := options.Builtin(p)
		if err != nil {
			return err
		}
		rules = append(rules, more...)
	}
	for _, rule := range rules {
		if rule.Effect.Allows() {
			f.Forget(rule.Path) // it may have been made just now
		}
	}
	if err := f.addAll(rules); err != nil {
		return err
	}
	for _, rule := range derived.Upcoming {
		if to, err := f.follow(rule.Path); err == nil {
			f.add(pathRule{Rule: rule, to: to, create: true})
		}
	}
	if err := f.checkPlantedLinks(); err != nil {
		return err
	}
	return f.finish(options.Create)
}

// derive works out the rules that follow from git, the toolchains and the
// programs that run the user's files.
func (f *fileRules) derive(options Options) (*grants.Derived, error) {
	p := f.profile
	site := grants.Site{
		Workspace: f.workspace, Dir: f.dir, Home: f.dirs.Home, State: f.dirs.State, Cache: f.dirs.Cache,
		Paths: f.Resolver, Sockets: slices.Clone(p.Network.AllowSockets),
		Darwin: f.darwin, ReadOnly: p.Uses(PresetReadOnly), ForRun: options.Create, Nested: options.Confined,
	}
	// What the policy sets, PATH above all, is what the command will see.
	environ := slices.Concat(p.Env.Set, f.environ)
	site.Getenv = func(name string) string { return lookupEnv(environ, name) }
	site.UserGetenv = func(name string) string { return lookupEnv(f.environ, name) }
	for _, grant := range f.grants {
		if grant.key == KeyAllowWrite && !slices.ContainsFunc(grant.to.Links, f.isPlanted) {
			site.Writable = append(site.Writable, grant.to.Path)
		}
	}
	derived, err := grants.Derive(site)
	if err != nil {
		return nil, err
	}
	p.carrier, p.Notices = grants.Carry(derived), append(p.Notices, derived.Repo.Notices...)
	return derived, nil
}

func (f *fileRules) add(rule pathRule) {
	if rule.Effect.Allows() {
		f.grants = append(f.grants, rule)
	} else {
		f.denials = append(f.denials, rule)
	}
}

// addAll adds rules of sbx's own.
func (f *fileRules) addAll(rules []access.Rule) error {
	for _, rule := range rules {
		if !filepath.IsAbs(rule.Path) {
			return fmt.Errorf("%s: the path is not absolute", rule)
		}
		to, err := f.follow(rule.Path)
		switch {
		case err == nil:
			f.add(pathRule{Rule: rule, to: to})
		case rule.Effect.Allows():
		case errors.Is(err, syscall.ELOOP):
			// The links lead nowhere, but each could be replaced.
			to.Path, to.Exists = to.Aliases[0], true
			f.add(pathRule{Rule: rule, to: to})
		default:
			return fmt.Errorf("cannot resolve %s: %w; repair the path or its permissions", rule, err)
		}
	}
	return nil
}

// finish makes the profile's Files, Links and Missing.
func (f *fileRules) finish(create bool) error {
	p := f.profile
	foldCase := f.darwin || f.foldsCase()
	rules := f.baselineRules()
	for _, denial := range f.denials {
		if denial.Class == access.Named {
			rules = denial.appendSpellings(rules)
		}
	}
	if create && slices.ContainsFunc(f.grants, func(grant pathRule) bool { return grant.create }) {
		if err := f.createDirectories(access.NewRules(rules, foldCase)); err != nil {
			return err
		}
	}
	links := f.links
	for _, grant := range f.grants {
		grant.Path = grant.to.Path
		switch {
		case grant.to.Exists || grant.create && !create:
			rules = append(rules, grant.Rule)
			links = append(links, grant.to.Links...)
		case grant.key != "" && !grant.create:
			p.Missing = append(p.Missing, grant.Rule)
		}
	}
	rules, err := f.appendBuiltinDenies(rules, access.NewRules(rules, foldCase))
	if err != nil {
		return err
	}
	p.Files = access.NewRules(unique(rules), foldCase)
	for _, link := range unique(links) {
		p.Links = append(p.Links, Link(link))
	}
	p.Network.AllowSockets = slices.DeleteFunc(p.Network.AllowSockets, func(path string) bool {
		verdict := p.Files.Decide(access.Read, path)
		if !verdict.Allowed {
			p.Notices = append(p.Notices, fmt.Sprintf("allowSockets %s has no effect: %s denies it", path, verdict.Rule))
		}
		return !verdict.Allowed
	})
	return nil
}

// appendSpellings adds a denial under each name that leads to its target.
func (r pathRule) appendSpellings(rules []access.Rule) []access.Rule {
	for _, r.Path = range r.to.Aliases {
		rules = append(rules, r.Rule)
	}
	r.Path = r.to.Path
	return append(rules, r.Rule)
}

// createDirectories makes the missing allowWrite directories that no written
// deny covers.
func (f *fileRules) createDirectories(denials *access.Rules) error {
	for i := range f.grants {
		grant := &f.grants[i]
		if !grant.create || grant.to.Exists || denials.Decide(access.Write, grant.to.Path).Rule.Class == access.Named {
			continue
		}
		if err := safefile.MakeDirs(grant.to.Path, 0o777); err != nil {
			return fmt.Errorf("%s: %s: cannot create the directory: %w; create it yourself or remove the rule", grant.Origin, grant.key, err)
		}
		grant.to.Exists = true
	}
	return nil
}

// appendBuiltinDenies adds the built-in denials. others holds every other rule.
func (f *fileRules) appendBuiltinDenies(rules []access.Rule, others *access.Rules) ([]access.Rule, error) {
	p := f.profile
	if err := f.addAll(f.whereWritable(grants.Of(p).IfWritable, others)); err != nil {
		return nil, err
	}
	// A grant's path must exist, so a grant that names an absent protected file
	// takes effect by removing the deny.
	lifted := make(map[string]bool)
	p.Missing = slices.DeleteFunc(p.Missing, func(grant access.Rule) bool {
		lifts := grant.Effect == access.AllowWrite && grant.Class == access.Named && others.Decide(access.Write, grant.Path).Allowed &&
			slices.ContainsFunc(f.denials, func(d pathRule) bool { return d.Class == access.Builtin && d.to.Path == grant.Path })
		lifted[grant.Path] = lifted[grant.Path] || lifts
		return lifts
	})
	var spellings []access.Rule
	for _, deny := range f.denials {
		if deny.Class == access.Named || lifted[deny.to.Path] {
			continue
		}
		op := access.Write
		if deny.Effect == access.DenyRead {
			op = access.Read
		}
		spellings = deny.appendSpellings(spellings[:0])
		for _, rule := range spellings {
			switch exists := deny.to.Exists || f.Lstat(rule.Path).Exists; {
			case exists:
				rules = append(rules, rule)
			case op == access.Write && !p.ProtectAbsent:
			case others.Decide(op, rule.Path).Allowed:
				rules = append(rules, rule)
			default:
				p.dormant = append(p.dormant, rule)
			}
		}
	}
	return rules, nil
}

// whereWritable returns the denials whose path, or a link on the way to it, the
// other rules make writable.
func (f *fileRules) whereWritable(denials []access.Rule, others *access.Rules) []access.Rule {
	return slices.DeleteFunc(slices.Clone(denials), func(rule access.Rule) bool {
		to, _ := f.follow(rule.Path) // as far as it goes
		return !slices.ContainsFunc(append(to.Aliases, to.Path), func(path string) bool { return others.Decide(access.Write, path).Allowed })
	})
}

func unique[T comparable](list []T) []T {
	seen := make(map[T]struct{}, len(list))
	return slices.DeleteFunc(list, func(item T) bool {
		_, repeated := seen[item]
		seen[item] = struct{}{}
		return repeated
	})
}
