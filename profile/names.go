package profile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile/access"
)

// maxPatterns bounds a policy file's patterns, which every file's name is compared with.
const maxPatterns = 1000

func normalizePattern(key Key, value string) (string, error) {
	pattern, err := names.Normalize(value)
	if err == nil && key == KeyMaskNames && strings.HasSuffix(pattern, "/") {
		err = fmt.Errorf("%q names directories, and only files can be masked; write %q for the files in them", value, names.Pattern{Text: pattern}.Inside())
	}
	return pattern, err
}

// Names returns the patterns of denyNames and maskNames. The caller must not change them.
func (p *Profile) Names() names.Policy {
	if p.names == nil {
		return names.Policy{}
	}
	return p.names.Policy
}

// listPatterns keeps each layer's patterns apart, so that an exception lifts
// nothing that another layer wrote.
func (s *site) listPatterns(key Key, entries []entry) (lists []names.List, err error) {
	var from *layer
	for _, e := range entries {
		if e.Key != key {
			continue
		}
		if e.from != from {
			from, lists = e.from, append(lists, nil)
		}
		// A deny that missed its file would fail silently.
		if rest, ok := strings.CutPrefix(e.Value, s.workspace+"/"); ok && strings.Count(s.workspace, "/") > 1 {
			return nil, fmt.Errorf("%s: %s: a leading / means the workspace's root; write %q", e.Origin, key, "/"+rest)
		}
		pattern, list := names.Pattern{Text: e.Value, Origin: e.Origin}, &lists[len(lists)-1]
		*list = append(*list, pattern)
		// Like a denied path, a pattern also counts from where it was written.
		if dir, ok := strings.CutPrefix(from.near, s.workspace+"/"); ok && pattern.Below(dir) != pattern {
			*list = append(*list, pattern.Below(dir))
		}
	}
	return lists, nil
}

// resolveNames adds a deny for each file that a pattern names, and reads those
// that are to be masked. It comes last: a mask shows nothing that another rule hides.
func (s *site) resolveNames(p *Profile, entries []entry, options Options) error {
	deny, denyErr := s.listPatterns(KeyDenyNames, entries)
	mask, maskErr := s.listPatterns(KeyMaskNames, entries)
	p.names = names.Policy{Root: s.workspace, FoldCase: p.Files.FoldsCase(), Deny: deny, Mask: mask}.Compile()
	// Inside a sandbox the files are out of reach, and the outer run is asked about the patterns.
	if err := errors.Join(denyErr, maskErr); err != nil || options.Confined || len(deny)+len(mask) == 0 {
		return err
	}
	found, err := p.names.Search(func(dir string) bool {
		read := p.Files.Decide(access.Read, dir)
		return read.Allowed && read.Rule.Class == access.Named || p.Files.Decide(access.Write, dir).Allowed
	})
	if err != nil {
		return err
	}
	if len(found.Closed) > 0 && found.Closed[0].Path == s.workspace {
		return fmt.Errorf("%s: %s; make the workspace readable", s.workspace, found.Closed[0].Origin)
	}
	rules, err := s.withTargets(p, slices.Concat(found.Rules, found.Linked))
	if err != nil {
		return err
	}
	links, elsewhere, err := p.names.OtherNames(rules)
	if err != nil {
		return err
	}
	if len(elsewhere) > 0 {
		p.Notices = append(p.Notices, andMore(elsewhere)+" has hard links outside the workspace, which name patterns may not cover")
	}
	s.cover(p, slices.Concat(rules, links, found.Closed))
	if len(deny) > 0 {
		p.Files = p.Files.WithPatterns(p.names.DeniesAnything)
	}
	return nil
}

func andMore(list []string) string {
	if len(list) > 1 {
		return fmt.Sprintf("%s (and %d more)", list[0], len(list)-1)
	}
	return list[0]
}

// withTargets covers what a link with a matching name leads to, under each spelling.
// Whoever made the link can only get more denied by it.
func (s *site) withTargets(p *Profile, found []access.Rule) (rules []access.Rule, err error) {
	for _, rule := range found {
		to, err := s.follow(rule.Path)
		if err != nil && !errors.Is(err, syscall.ELOOP) {
			return nil, fmt.Errorf("cannot resolve %s: %w; repair the path or its permissions", rule, err)
		}
		// People link .env to /dev/null, and no program would start without that.
		isShared := access.Within(to.Path, "/dev") && !to.Is(syscall.S_IFREG) || access.Within(to.Path, "/proc") || access.Within(s.workspace, to.Path)
		if err != nil || !to.Exists || isShared || !p.Files.Decide(access.Read, to.Path).Allowed {
			if len(to.Links) > 0 {
				rules = append(rules, rule)
			}
			continue
		}
		rules = pathRule{Rule: rule, to: to}.appendSpellings(rules)
	}
	return rules, nil
}

// cover adds the rules to a profile, with a Mask for each masked file that nothing
// else denies and that can be read.
func (s *site) cover(p *Profile, rules []access.Rule) {
	var denied, masked []access.Rule
	for _, rule := range unique(rules) {
		if rule.Purpose == access.MaskedName {
			masked = append(masked, rule)
		} else {
			denied = append(denied, rule)
		}
	}
	others, budget := p.Files.With(denied...), maxMasksSize
	var failures []string
	for _, rule := range masked {
		isKnown := slices.ContainsFunc(p.Masks, func(m Mask) bool { return m.Path == rule.Path })
		if isKnown || !others.Decide(access.Read, rule.Path).Allowed {
			continue
		}
		if to, _ := s.follow(rule.Path); len(to.Links) == 0 {
			mask, err := readMask(rule.Path, &budget)
			if err == nil {
				p.Masks = append(p.Masks, mask)
			} else {
				failures = append(failures, fmt.Sprintf("%s cannot be masked, so it is denied: %v", strings.TrimPrefix(rule.Path, s.workspace+"/"), err))
				rule.Purpose, rule.Origin = access.DeniedName, rule.Origin+"; cannot be masked: "+err.Error()
			}
			// Its keys can still be brokered there.
			if err == nil && s.darwin {
				rule.Purpose, rule.Origin = access.DeniedName, rule.Origin+"; macOS cannot mask"
			}
		}
		denied = append(denied, rule)
	}
	if len(failures) > 0 {
		p.Notices = append(p.Notices, andMore(failures))
	}
	p.Files = p.Files.With(denied...)
}

// decideByName judges a path that is not there yet. It could be read as little as
// one that is. A masked name can be created, since it has no content to hide.
func (p *Profile) decideByName(op access.Op, path string) (access.Rule, bool) {
	if p.names == nil {
		return access.Rule{}, false
	}
	if rule, ok := p.names.Denies(path, false); ok || op == access.Write {
		return rule, ok
	}
	rule, ok := p.names.Masks(path)
	if newResolver(p.goos).darwin {
		rule.Purpose = access.DeniedName
	}
	return rule, ok
}
