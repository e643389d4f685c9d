package allow

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/tools/learn"
	"github.com/sbx-run/sbx/profile"
)

// maxChoices is what fits on a screen.
const maxChoices = 20

// Choice is a grant that would lift recent denials.
type Choice struct {
	Grant Grant
	// Latest is the last of those denials.
	Latest learn.Recorded
}

// FromRule returns a proposed rule as a grant.
func FromRule(p *profile.Profile, rule learn.Rule) Grant {
	key, value := rule.Setting(p)
	grant, _ := Grant{key, value}.normalized() // learn proposes only what a policy can hold
	return grant
}

// Recent returns the grants for the denials since a time that still stand, the
// latest first. more counts those that did not fit, and closed the denials for which
// sbx suggests no grant.
func (at Place) Recent(since time.Time) (choices []Choice, more, closed int, err error) {
	p, err := at.Load()
	if err != nil {
		return nil, 0, 0, err
	}
	history := learn.History{Profile: p}
	if err := history.AddLog(since); err != nil {
		return nil, 0, 0, err
	}
	slices.SortStableFunc(history.Recorded, func(a, b learn.Recorded) int { return b.Time.Compare(a.Time) })
	offered := map[Grant]bool{}
	for _, recorded := range history.Recorded {
		if recorded.Lifted {
			continue
		}
		rule, ok := learn.RuleFor(p, recorded.Entry)
		if !ok {
			closed++
		} else if grant := FromRule(p, rule); !offered[grant] {
			offered[grant], choices = true, append(choices, Choice{grant, recorded})
		}
	}
	more = max(0, len(choices)-maxChoices)
	return choices[:len(choices)-more], more, closed, nil
}

// Pick returns the grants that an answer such as "1 3-5" chooses.
func Pick(choices []Choice, answer string) (grants []Grant, err error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(answer, ",", " ")) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errors.Join(errFirst, errLast) != nil || first < 1 || last < first || last > len(choices) {
			return nil, fmt.Errorf("%q is not among the numbers 1 to %d, so nothing was allowed", word, len(choices))
		}
		for _, choice := range choices[first-1 : last] {
			grants = append(grants, choice.Grant)
		}
	}
	return grants, nil
}
