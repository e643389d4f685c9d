package command

import (
	"slices"
	"strings"
)

// implied is a command that ask and block rules see in another, and allow rules
// do not: allowing prisma does not allow npx to download a package of that name.
type implied struct {
	words []word
	// guessed says that the words may be something else, such as the value of an
	// unknown option.
	guessed bool
}

// maxGuesses bounds the places at which one runner's command is looked for.
const maxGuesses = 6

// impliedBy returns what a runner such as npx or "uv run" starts.
func impliedBy(words []word) (all []implied) {
	args := readArguments(words)
	guessed, mayBeValue := false, false
	for len(args.rest) > 0 && args.depth <= maxSubcommands {
		if len(all) == maxGuesses {
			return append(all, implied{[]word{{}}, true}) // it may be anything
		}
		g := args.grammar
		if args.atOption() {
			options := args.options()
			last := options[len(options)-1]
			if last.value != nil && firstSpelling(g.runs, last.name) != "" {
				return append(all, implied{slices.Concat([]word{*last.value}, args.rest), guessed})
			}
			mayBeValue = last.open
			continue
		}
		isSubcommand := !g.is(optionsFirst) && grammarOf(args.path+" "+args.rest[0].text).is(runner)
		switch {
		case g.is(afterDashes) && !args.afterDashes:
			args.take()
		case g.is(runner) && !isSubcommand:
			if firstSpelling(g.own, args.rest[0].text) == "" {
				command := started(g, args.rest)
				all = append(all, implied{command, guessed || mayBeValue || g.is(runsScripts) && !hasOperand(command)})
			}
			if !mayBeValue {
				return all
			}
			guessed = true
			args.take()
		case mayBeValue && !isSubcommand:
			guessed = true
			args.take()
		default:
			args.operand()
		}
		mayBeValue = false
	}
	return all
}

// started returns the command in a runner's operands.
func started(g grammar, operands []word) []word {
	if g.is(namesPlace) {
		// "yarn workspace app run tool" is "yarn run tool" in that workspace.
		if operands = operands[1:]; len(operands) > 1 && grammarOf("yarn "+operands[0].text).is(runner) {
			operands = operands[1:]
		}
	}
	for len(operands) > 1 && isAssignment(operands[0]) {
		operands = operands[1:]
	}
	if len(operands) == 0 {
		return nil
	}
	if isShellText(operands[0]) {
		return operands
	}
	if first := operands[0]; !first.known && strings.HasPrefix(first.text[first.tail:], ".") {
		return nil // source files, as in "go run *.go"
	}
	rest := operands[1:]
	if len(rest) > 0 && rest[0].text == "--" {
		rest = rest[1:] // npm exec keeps it for itself
	}
	return slices.Concat([]word{packageProgram(operands[0])}, rest)
}

func hasOperand(command []word) bool {
	return len(command) > 1 && slices.ContainsFunc(command[1:], func(w word) bool { return !strings.HasPrefix(w.text, "-") })
}

// isAssignment tells A=1, as cross-env takes it, from a version such as ruff>=0.6.
func isAssignment(w word) bool {
	name, value, ok := strings.Cut(w.text, "=")
	return ok && !strings.ContainsAny(name, "<>@ ") && !strings.HasPrefix(value, "=")
}

// isShellText recognises a line in place of a program, as in bundle exec 'rake test'.
func isShellText(w word) bool {
	written := w.text
	if !w.known {
		written = w.text[:w.head]
	}
	return strings.ContainsAny(written, " \t\n;|&")
}

// withoutGlobalOptions returns "kubectl delete x" for "kubectl -n prod delete x",
// for regular expressions to match. It returns nil if there is nothing to drop.
func withoutGlobalOptions(words []word) []word {
	args := readArguments(words)
	for args.grammar.is(subcommands) && args.atOption() {
		if options := args.options(); options[len(options)-1].open {
			return nil
		}
	}
	if len(args.rest) == 0 || len(args.rest) == len(words)-1 {
		return nil
	}
	return slices.Concat(words[:1], args.rest)
}
