// Package command decides whether a shell line may run, needs a person's yes,
// or is blocked. It sees only the text of the line, not what a script or an
// interpreter goes on to do: rules are a convenience, the sandbox is the boundary.
package command

import (
	"cmp"
	"fmt"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
)

// Verdict is a decision about a line, with the mode applied.
type Verdict struct {
	Action profile.Action
	// Rule is the deciding rule. It is zero when the default, the mode or a
	// doubt about the line decided.
	Rule profile.CommandRule
	// Reason says why, as a clause that is not yet escaped.
	Reason string
}

// Decide judges a shell line by its strictest part.
func Decide(policy profile.Commands, line string) Verdict {
	return decide(policy, func(s *scan) string {
		s.line(line, 0)
		return line
	})
}

// DecideArgs judges a command that runs without a shell.
func DecideArgs(policy profile.Commands, args []string) Verdict {
	return decide(policy, func(s *scan) string {
		s.call(literalWords(args), nil, 0)
		return text.ShellJoin(args)
	})
}

// decide reads the command only if there are rules, which most runs lack.
func decide(policy profile.Commands, read func(*scan) (line string)) Verdict {
	action := cmp.Or(policy.Default, profile.Allow)
	fallback := Verdict{Action: action, Reason: "commands.default is " + actionName(action)}
	if len(policy.Rules) == 0 {
		return applyMode(fallback, policy.Mode)
	}
	rules, err := compile(policy.Rules)
	if err != nil {
		return Verdict{Action: profile.Block, Reason: err.Error()}
	}
	var found scan
	if rules.strictest > profile.Allow {
		found.findImplied()
	}
	line := read(&found)

	verdict := applyMode(rules.judgeLine(line, &found, fallback), policy.Mode)
	if policy.Mode == profile.ModeAllowAll && rules.strictest == profile.Block {
		// The mode waives questions, but not the one whether a block rule applies.
		verdict = stricter(verdict, rules.from(profile.Block).judgeLine(line, &found, Verdict{Action: profile.Allow}))
	}
	if *rules.steps < 0 && verdict.Action != profile.Block {
		// Asking would let costly rules in an untrusted file soften the user's block rule.
		return Verdict{Action: profile.Block, Reason: fmt.Sprintf(
			"matching it against the rules takes over the limit of %d million steps; put it in a script, or use fewer regular expressions", maxSteps/1_000_000)}
	}
	return verdict
}

func (rules ruleSet) judgeLine(line string, found *scan, fallback Verdict) Verdict {
	verdict := stricter(rules.judgeWholeLine(line), rules.judgeParts(found, fallback))
	if found.doubt != "" || len(found.parts) == 0 {
		verdict = stricter(verdict, fallback)
	}
	if found.implied == nil {
		return verdict
	}
	// An implied command can only make the verdict stricter.
	restricting := rules.from(profile.Ask)
	verdict = stricter(verdict, restricting.judgeParts(found.implied, Verdict{}))
	guess := restricting.judgeParts(found.guessed, Verdict{})
	if guess.Rule.Pattern != "" {
		guess = mayMatch(guess.Rule)
	}
	return stricter(verdict, guess)
}

func (rules ruleSet) judgeParts(found *scan, fallback Verdict) (verdict Verdict) {
	for _, part := range found.parts {
		verdict = stricter(verdict, rules.judge(part, fallback))
	}
	if found.doubt != "" && rules.strictest > profile.Allow {
		verdict = stricter(verdict, Verdict{Action: profile.Ask, Reason: found.doubt})
	}
	return verdict
}

// stricter returns the stricter verdict, and of equals the first with a rule.
func stricter(a, b Verdict) Verdict {
	if b.Action > a.Action || b.Action == a.Action && a.Rule.Pattern == "" && b.Rule.Pattern != "" {
		return b
	}
	return a
}

func applyMode(verdict Verdict, mode profile.Mode) Verdict {
	switch {
	case mode == profile.ModeAlwaysAsk && verdict.Action == profile.Allow:
		return Verdict{Action: profile.Ask, Reason: "the mode is always-ask"}
	case mode == profile.ModeAllowAll && verdict.Action == profile.Ask:
		return Verdict{Action: profile.Allow, Reason: "the mode is allow-all"}
	}
	return verdict
}

func actionName(action profile.Action) string {
	switch action {
	case profile.Allow:
		return "allow"
	case profile.Ask:
		return "ask"
	}
	return "block"
}

func describe(rule profile.CommandRule) string {
	name := fmt.Sprintf(`the %s rule "%.500s"`, actionName(rule.Action), rule.Pattern)
	if rule.Origin != "" {
		name += " (" + rule.Origin + ")"
	}
	return name
}
