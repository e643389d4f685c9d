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
	line := read(&found)

	verdict := applyMode(rules.judgeLine(line, &found, fallback), policy.Mode)
	if policy.Mode == profile.ModeAllowAll {
		// The mode waives questions, but not the one whether a block rule applies.
		verdict = stricter(verdict, rules.blocking().judgeLine(line, &found, Verdict{Action: profile.Allow}))
	}
	return verdict
}

func (rules ruleSet) judgeLine(line string, found *scan, fallback Verdict) Verdict {
	verdict := rules.judgeWholeLine(line)
	for _, part := range found.parts {
		verdict = stricter(verdict, rules.judge(part, fallback))
	}
	if found.doubt != "" && rules.restrict() {
		verdict = stricter(verdict, Verdict{Action: profile.Ask, Reason: found.doubt})
	}
	if found.doubt != "" || len(found.parts) == 0 {
		verdict = stricter(verdict, fallback)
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
	name := fmt.Sprintf(`the %s rule "%s"`, actionName(rule.Action), rule.Pattern)
	if rule.Origin != "" {
		name += " (" + rule.Origin + ")"
	}
	return name
}
