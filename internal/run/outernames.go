package run

import (
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile"
)

// nameRestrictions has a restriction for each name pattern. Its value is the
// pattern, the exceptions that can lift it, and the workspace, one to a line.
func nameRestrictions(p *profile.Profile) (list []restriction) {
	add := func(key profile.Key, lists []names.List) {
		for _, patterns := range lists {
			for i, pattern := range patterns {
				if pattern.IsException() {
					continue
				}
				lines := []string{pattern.Text}
				for _, later := range patterns[i+1:] {
					if later.IsException() {
						lines = append(lines, later.Text)
					}
				}
				list = append(list, restriction{key, strings.Join(append(lines, "in "+p.Workspace), "\n"), pattern.Origin})
			}
		}
	}
	add(profile.KeyDenyNames, p.Names().Deny)
	add(profile.KeyMaskNames, p.Names().Mask)
	return list
}

// coversNames reports whether p has the same pattern with no further exception. A
// deny is as good as a mask.
func coversNames(p *profile.Profile, wanted restriction) bool {
	wantedLines := strings.Split(wanted.Value, "\n")
	return slices.ContainsFunc(nameRestrictions(p), func(own restriction) bool {
		lines := strings.Split(own.Value, "\n")
		return (own.Key == wanted.Key || own.Key == profile.KeyDenyNames) && lines[0] == wantedLines[0] &&
			!slices.ContainsFunc(lines, func(line string) bool { return !slices.Contains(wantedLines, line) })
	})
}
