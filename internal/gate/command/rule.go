package command

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
	"github.com/sbx-run/sbx/profile"
)

const (
	// maxSteps bounds the work of matching one line. A step is about what one
	// instruction of a regular expression does with one character.
	maxSteps = 100_000_000
	// stepsPerRule is what trying a rule on a command counts for at the least.
	stepsPerRule = 4
	// stepsPerWord is what reading an operand or one letter of an option counts for.
	stepsPerWord = 16
)

// rule is a compiled rule: a regular expression, or else a prefix of words.
type rule struct {
	*profile.CommandRule
	expression *ruleregexp.Expression
	prefix     []string
	// meanings are worked out when a line first names the rule's program.
	meanings []meaning
}

// ruleSet is the rules that judge one line.
type ruleSet struct {
	all []rule
	// expressions and byProgram hold indexes into all, in order.
	expressions []int
	byProgram   map[string][]int
	// Rules below weakest are skipped. No rule is above strictest.
	weakest, strictest profile.Action
	// steps is what is left of maxSteps. Below zero, no verdict is complete.
	steps *int
}

func compile(written []profile.CommandRule) (ruleSet, error) {
	rules := ruleSet{all: make([]rule, len(written)), byProgram: map[string][]int{}, steps: new(maxSteps)}
	for i := range written {
		r := &rules.all[i]
		r.CommandRule = &written[i]
		rules.strictest = max(rules.strictest, r.Action)
		pattern := strings.TrimSpace(r.Pattern)
		if text, ok := Expression(pattern); ok {
			// Each source was held to its own budget when it was read.
			var err error
			if r.expression, err = new(ruleregexp.Budget).Parse(text); err != nil {
				return ruleSet{}, fmt.Errorf("%s is not valid: %w", describe(written[i]), err)
			}
			rules.expressions = append(rules.expressions, i)
			continue
		}
		r.prefix = strings.Fields(pattern)
		if strings.ContainsAny(pattern, `'"\`) {
			if words, ok := Literal(pattern); ok {
				r.prefix = words
			}
		}
		if len(r.prefix) == 0 {
			return ruleSet{}, fmt.Errorf("%s is empty", describe(written[i]))
		}
		program := path.Base(r.prefix[0])
		rules.byProgram[program] = append(rules.byProgram[program], i)
	}
	return rules, nil
}

// from returns the rules that are at least as strict as action.
func (rules ruleSet) from(action profile.Action) ruleSet {
	rules.weakest = max(rules.weakest, action)
	return rules
}

// spend reports whether that many steps were left.
func (rules ruleSet) spend(steps int) bool {
	*rules.steps -= steps
	return *rules.steps >= 0
}

// judgeWholeLine lets an expression such as /curl .*\| *sh/ span parts. Allow
// rules get no such reach, or one harmless part would vouch for the rest.
func (rules ruleSet) judgeWholeLine(line string) (verdict Verdict) {
	for _, i := range rules.expressions {
		r := rules.all[i]
		if r.Action > max(profile.Allow, verdict.Action) && r.Action >= rules.weakest && r.expression.Match(line, rules.steps) {
			verdict = matches(*r.CommandRule)
		}
	}
	return verdict
}

func (rules ruleSet) judge(p part, fallback Verdict) Verdict {
	// The first of the strictest rules that match decides.
	var matched, computed, ambiguous *rule
	covered := p.carrier
	for _, words := range p.spellings {
		if !rules.spend(1) {
			break
		}
		s := spelling{words: words}
		for _, i := range rules.candidates(words[0]) {
			r := &rules.all[i]
			if !rules.spend(stepsPerRule+len(r.prefix)) || r.Action < rules.weakest {
				continue
			}
			written, meant := r.matchAsWritten(&s, rules.steps), never
			if r.Action != profile.Allow && written != certainly {
				meant = r.matchAsMeant(&s, rules.steps)
			}
			// Only a match as written stands in for the default. Otherwise an ask
			// rule would turn more of what "default: block" refuses into questions.
			covered = covered || written == certainly && !r.OnlyTightens
			switch {
			case written == certainly || meant == certainly:
				if matched == nil || r.Action > matched.Action {
					matched = r
				}
			case written == possibly && r.Action != profile.Allow:
				computed = r
			case meant == possibly:
				ambiguous = r
			}
		}
	}
	var verdict Verdict
	if matched != nil {
		verdict = matches(*matched.CommandRule)
	}
	if !covered {
		verdict = stricter(verdict, fallback)
	}
	switch {
	case computed != nil:
		return stricter(verdict, Verdict{Action: profile.Ask, Reason: "a word that is only known when it runs may match " + describe(*computed.CommandRule)})
	case ambiguous != nil:
		return stricter(verdict, mayMatch(*ambiguous.CommandRule))
	}
	return verdict
}

// candidates returns, in order, the rules that may match a command with that first word.
func (rules ruleSet) candidates(first word) (indexes []int) {
	if program := first.program(); program.known && program.text != "" {
		indexes = slices.Concat(rules.expressions, rules.byProgram[program.text])
		slices.Sort(indexes)
		return indexes
	}
	for i := range rules.all {
		indexes = append(indexes, i)
	}
	return indexes
}

func matches(r profile.CommandRule) Verdict {
	return Verdict{Action: r.Action, Rule: r, Reason: "it matches " + describe(r)}
}

func mayMatch(r profile.CommandRule) Verdict {
	return Verdict{Action: profile.Ask, Reason: "depending on how the program reads its arguments, it may match " + describe(r)}
}

type likelihood uint8

const (
	never likelihood = iota
	possibly
	certainly
)

// spelling is a command's words, and their text once a rule has needed it.
type spelling struct {
	words []word
	// full has the program as written, and short only its name. plain also lacks
	// the options before a subcommand, and is empty if there are none.
	full, short, plain string
	joined             bool
}

func (s *spelling) join() {
	if s.joined {
		return
	}
	s.joined, s.full = true, join(s.words)
	directory := len(s.words[0].text) - len(s.words[0].program().text)
	s.short = s.full[directory:]
	if words := withoutGlobalOptions(s.words); words != nil {
		s.plain = join(words)[directory:]
	}
}

// matchAsWritten compares word for word. It is all that an allow rule gets.
func (r *rule) matchAsWritten(s *spelling, steps *int) likelihood {
	if r.expression != nil {
		s.join()
		switch {
		case r.expression.Match(s.short, steps), len(s.full) > len(s.short) && r.expression.Match(s.full, steps):
			return certainly
		case !s.words[0].program().known:
			return possibly
		}
		return never
	}
	for i, want := range r.prefix {
		if i == len(s.words) {
			return never
		}
		got := s.words[i]
		// An allow rule that names a directory means that very program.
		if i == 0 && (r.Action != profile.Allow || !strings.Contains(want, "/")) {
			got, want = got.program(), path.Base(want)
		}
		if likely := got.is(want); likely != certainly {
			return likely
		}
	}
	return certainly
}

// matchAsMeant looks past the place, order and spelling of options.
func (r *rule) matchAsMeant(s *spelling, steps *int) (best likelihood) {
	s.join()
	if r.expression != nil {
		if s.plain != "" && r.expression.Match(s.plain, steps) {
			return certainly
		}
		return never
	}
	if s.words[0].program().is(path.Base(r.prefix[0])) != certainly {
		return never
	}
	if r.meanings == nil {
		*steps -= stepsPerWord * len(r.Pattern)
		r.meanings = meaningsOf(r.prefix)
	}
	for _, m := range r.meanings {
		best = max(best, m.match(s.words, steps))
	}
	return best
}
