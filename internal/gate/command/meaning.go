package command

import (
	"slices"
	"strings"
)

// meaning is an ask or block rule as its author meant it: these operands first,
// and these options in any place, order or spelling. So "rm -rf" matches
// "rm x -f -r", and "kubectl delete" matches "kubectl -n prod delete".
type meaning struct {
	operands []string
	options  []option
}

// meaningsOf reads a rule's words. In "tool -x y", where -x is unknown, y may be
// a value or an operand, and the rule has both meanings.
func meaningsOf(prefix []string) []meaning {
	read := func(openTakesValue bool) (m meaning, ambiguous bool) {
		for args := readArguments(literalWords(prefix)); len(args.rest) > 0; {
			if args.atOperand() {
				m.operands = append(m.operands, args.operand().text)
				continue
			}
			m.options = append(m.options, args.options()...)
			if last := &m.options[len(m.options)-1]; last.open && args.atOperand() {
				if ambiguous = true; openTakesValue {
					last.value = new(args.take())
				}
			}
		}
		return m, ambiguous
	}
	asOperands, ambiguous := read(false)
	if !ambiguous {
		return []meaning{asOperands}
	}
	asValues, _ := read(true)
	return []meaning{asOperands, asValues}
}

// match reads the command in the way that favours a match. If that takes a guess
// about an unknown option, the match is only possible.
func (m meaning) match(words []word, steps *int) likelihood {
	args, wanted := readArguments(words), slices.Clone(m.operands)
	found := make([]likelihood, len(m.options))
	// best falls with the first guess, and holds for all that is found after it.
	best, result := certainly, certainly
	mayBeValue := false
	for len(args.rest) > 0 && *steps >= 0 {
		price := stepsPerWord + len(m.options) + len(m.operands)
		*steps -= price + len(args.rest[0].text)/stepsPerWord
		if args.atOption() {
			*steps -= price * min(len(args.rest[0].text), maxBundle)
			mayBeValue = m.findOptions(&args, found, best)
			continue
		}
		at, likely := findOperand(&args, wanted)
		// Past the last wanted operand, a guess matters only if an operand would end the options.
		if mayBeValue && (len(wanted) > 0 && (likely != never || !args.grammar.is(anyOrder)) || args.grammar.is(optionsFirst)) {
			best = possibly
		}
		switch {
		case likely != never:
			wanted, result = slices.Delete(wanted, at, at+1), min(result, likely, best)
			args.operand()
		case mayBeValue:
			args.take()
		case len(wanted) > 0 && !args.grammar.is(anyOrder):
			return never
		default:
			args.operand()
		}
		mayBeValue = false
	}
	if len(wanted) > 0 {
		return never
	}
	return slices.Min(append(found, result))
}

// findOperand looks for the next word among the operands that may come next.
func findOperand(args *arguments, wanted []string) (at int, likely likelihood) {
	if !args.grammar.is(anyOrder) {
		wanted = wanted[:min(1, len(wanted))]
	}
	for i, want := range wanted {
		this := args.rest[0].is(want)
		if args.grammar.is(runner) {
			this = max(this, packageProgram(args.rest[0]).is(want))
		}
		if this > likely {
			at, likely = i, this
		}
	}
	return at, likely
}

// findOptions takes one word of options, and records in found those that m wants.
// It reports whether the next word may be a value.
func (m meaning) findOptions(args *arguments, found []likelihood, best likelihood) (mayBeValue bool) {
	written := args.rest[0]
	// A word such as -$flags may be any option.
	isAny := !written.known && strings.Trim(written.text[:written.head], "-") == ""
	for _, got := range args.options() {
		mayBeValue = got.open
		takesNext := false
		for i, want := range m.options {
			likely := best
			switch {
			case isAny:
				likely = possibly
			case got.name != want.name || got.owner != want.owner:
				continue
			case want.value != nil && got.value != nil:
				likely = min(likely, got.value.is(want.value.text))
			case want.value != nil && got.open && args.atOperand():
				likely, takesNext = min(likely, args.rest[0].is(want.value.text)), true
			case want.value != nil, got.value != nil && got.value.text == "false":
				continue
			}
			if got.guessed || want.guessed {
				likely = min(likely, possibly)
			}
			found[i] = max(found[i], likely)
		}
		if takesNext {
			args.take()
			mayBeValue = false
		}
	}
	return mayBeValue
}
