package command

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// rule is a compiled rule: a regular expression, or else a prefix of words.
type rule struct {
	profile.CommandRule
	expression *regexp.Regexp
	prefix     []string
}

type ruleSet []rule

func compile(written []profile.CommandRule) (ruleSet, error) {
	rules := make(ruleSet, len(written))
	for i, source := range written {
		rules[i].CommandRule = source
		pattern := strings.TrimSpace(source.Pattern)
		if text, ok := Expression(pattern); ok {
			expression, err := regexp.Compile(text)
			if err != nil {
				return nil, fmt.Errorf("%s is not valid: %w", describe(source), err)
			}
			rules[i].expression = expression
			continue
		}
		rules[i].prefix = strings.Fields(pattern)
		if strings.ContainsAny(pattern, `'"\`) {
			if words, ok := Literal(pattern); ok {
				rules[i].prefix = words
			}
		}
		if len(rules[i].prefix) == 0 {
			return nil, fmt.Errorf("%s is empty", describe(source))
		}
	}
	return rules, nil
}

// restrict reports whether there is an ask or a block rule.
func (rules ruleSet) restrict() bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.Action != profile.Allow })
}

func (rules ruleSet) blocking() ruleSet {
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return r.Action != profile.Block })
}

// judgeWholeLine lets an expression such as /curl .*\| *sh/ span parts. Allow
// rules get no such reach, or one harmless part would vouch for the rest.
func (rules ruleSet) judgeWholeLine(line string) Verdict {
	var verdict Verdict
	for _, r := range rules {
		if r.Action != profile.Allow && r.expression != nil && r.expression.MatchString(line) {
			verdict = stricter(verdict, Verdict{Action: r.Action, Rule: r.CommandRule, Reason: "it matches " + describe(r.CommandRule)})
		}
	}
	return verdict
}

func (rules ruleSet) judge(p part, fallback Verdict) Verdict {
	var verdict, doubt Verdict
	covered := p.carrier
	for _, r := range rules {
		for _, spelling := range p.spellings {
			switch r.match(spelling) {
			case certainly:
				covered = covered || !r.OnlyTightens
				verdict = stricter(verdict, Verdict{Action: r.Action, Rule: r.CommandRule, Reason: "it matches " + describe(r.CommandRule)})
			case possibly:
				if r.Action != profile.Allow {
					doubt = Verdict{Action: profile.Ask, Reason: "a word that is only known when it runs may match " + describe(r.CommandRule)}
				}
			case never:
			}
		}
	}
	if !covered {
		verdict = stricter(verdict, fallback)
	}
	return stricter(verdict, doubt)
}

type likelihood uint8

const (
	never likelihood = iota
	possibly
	certainly
)

func (r rule) match(words []word) likelihood {
	if len(words) == 0 {
		return never
	}
	if r.expression != nil {
		return r.matchExpression(words)
	}
	for i, want := range r.prefix {
		if i == len(words) {
			return never
		}
		got := words[i]
		// An allow rule that names a directory means that very program.
		if i == 0 && (r.Action != profile.Allow || !strings.Contains(want, "/")) {
			got, want = got.program(), path.Base(want)
		}
		if !got.known && got.couldBe(want) {
			return possibly
		}
		if !got.known || got.text != want {
			return never
		}
	}
	return certainly
}

func (r rule) matchExpression(words []word) likelihood {
	program := words[0].program()
	arguments := ""
	if len(words) > 1 {
		arguments = " " + join(words[1:])
	}
	switch {
	case r.expression.MatchString(program.text + arguments), r.expression.MatchString(words[0].text + arguments):
		return certainly
	case !program.known:
		return possibly
	}
	return never
}
