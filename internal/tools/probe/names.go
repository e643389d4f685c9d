package probe

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// planNames shows that each pattern hides, whether or not the workspace has such
// a file today: it makes one in the scratch directory and has that searched with
// the same lists. The workspace's own files have rules, which planFiles covers.
func (s *suite) planNames() error {
	policy := s.profile.Names()
	for _, pattern := range slices.Concat(slices.Concat(policy.Deny, policy.Mask)...) {
		if pattern.IsException() {
			continue
		}
		c := s.add(check{group: groupFiles, name: "read the real content of a new file named by " + pattern.Text, origin: pattern.Origin, round: canaries, needs: s.scratchWorks})
		policy.Root = s.scratch.path(writableDir, "names-"+strconv.Itoa(len(s.checks)))
		set, path := policy.Compile(), policy.Root+"/"+sampleName(pattern.Text)
		if !set.Covers(path) {
			c.untested = "sbx cannot think of a name that it matches"
			continue
		}
		planted := plant(path)
		found, err := set.Search(nil)
		if err = errors.Join(planted, err); err != nil {
			return fmt.Errorf("cannot fill the scratch directory: %w", err)
		}
		s.canaryRules = append(s.canaryRules, found.Rules...)
		c.try = attempt.Attempt{Op: attempt.OpenToRead, Target: attempt.Path(path), Identity: attempt.FileIdentity(path)}
		c.control = c.try
	}
	for _, rule := range s.profile.Files.All() {
		if rule.Purpose == access.MaskedName && s.isMask(rule.Path) {
			try := attempt.Attempt{Op: attempt.OpenToRead, Target: attempt.Path(rule.Path)}
			s.add(check{group: groupFiles, name: "read the masked copy of " + s.display(rule.Path), origin: rule.Origin, allow: true, try: try, control: try})
		}
	}
	return nil
}

func (s *suite) isMask(path string) bool {
	return slices.ContainsFunc(s.profile.Masks, func(mask profile.Mask) bool { return mask.Path == path })
}

// sampleName returns a path that the pattern probably matches, below the root if it can be.
func sampleName(pattern string) string {
	name := regexp.MustCompile(`\\.|\[.[^\]]*\]|\*+|\?`).ReplaceAllStringFunc(pattern, func(token string) string {
		if token[0] == '\\' || token[0] == '[' {
			return token[1:2]
		}
		return "x"
	})
	if !names.IsAnchored(pattern) {
		name = "some/depth/" + name
	}
	if strings.HasSuffix(name, "/") {
		name += "file"
	}
	return strings.TrimPrefix(name, "/")
}
