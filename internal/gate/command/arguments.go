package command

import (
	"slices"
	"strings"
	"unicode"
)

const (
	// maxSubcommands is how many words may select a grammar, as in "uv tool run".
	maxSubcommands = 3
	// maxBundle is how many letters a word such as -rf may bundle.
	maxBundle = 52
)

// arguments reads a command's words as its program would: as options, their
// values and operands.
type arguments struct {
	rest []word
	// path is the program and the operands so far, and grammar is theirs.
	path    string
	depth   int
	grammar grammar
	// inherited are the grammars of the words before, whose options still apply.
	inherited []grammar
	// afterDashes is set once "--" has ended the options.
	afterDashes bool
}

// option is one option on a command line.
type option struct {
	// name is the first of the option's spellings.
	name string
	// owner is the command that the option belongs to, if the same name means
	// something else further on: "git -c" is not "git switch -c".
	owner string
	// value is nil if the option has none.
	value *word
	// open says that the option is unknown, so the next word may be its value.
	open bool
	// guessed says that the option is a letter of a word that may be one long name.
	guessed bool
}

func readArguments(words []word) arguments {
	program := family(words[0].program().text)
	return arguments{rest: words[1:], path: program, grammar: grammarOf(program)}
}

// atOption reports whether the next word is an option, or the "--" that ends them.
func (a *arguments) atOption() bool {
	if len(a.rest) == 0 || a.afterDashes {
		return false
	}
	text := a.rest[0].text
	return len(text) > 1 && (text[0] == '-' || text[0] == '+' && a.path == "cargo")
}

// atOperand reports whether a word follows that is no option.
func (a *arguments) atOperand() bool { return len(a.rest) > 0 && !a.atOption() }

func (a *arguments) take() word {
	next := a.rest[0]
	a.rest = a.rest[1:]
	return next
}

// operand takes the next word as an operand, which may be a subcommand.
func (a *arguments) operand() word {
	next := a.take()
	if a.grammar.is(anyOrder) || a.depth > maxSubcommands {
		return next
	}
	if a.grammar.is(optionsFirst) {
		// What follows is another command's, and so is any further "--".
		a.inherited, a.afterDashes = nil, a.afterDashes && !a.grammar.is(runner)
	} else {
		a.inherited = append(slices.Clip(a.inherited), a.grammar)
	}
	a.path += " " + next.text
	a.grammar = grammarOf(a.path)
	a.depth++
	return next
}

// options takes the next word as options, along with the word after it if that
// is known to be a value.
func (a *arguments) options() []option {
	next := a.take()
	name, _, hasValue := strings.Cut(next.text, "=")
	switch {
	case name == "--" || name[0] == '+':
		a.afterDashes = next.text == "--"
		return []option{{name: next.text}}
	case name[1:] != "" && name[1] != '-' && !a.hasLongNames() && a.isBundle(next.text[1:]):
		return a.bundle(next)
	}
	found, valued := a.lookUp(name)
	switch {
	case hasValue:
		found.value, found.open = new(next.from(len(name)+1)), false
	case valued && len(a.rest) > 0:
		found.value = new(a.take())
	}
	return []option{found}
}

func (a *arguments) hasLongNames() bool {
	return a.grammar.is(longNames) || slices.ContainsFunc(a.inherited, func(g grammar) bool { return g.is(longNames) })
}

// isBundle tells -rf and -n5 from a long name with one dash, such as -auto-approve.
// Letters that are not known options of the program must all differ.
func (a *arguments) isBundle(letters string) bool {
	var unknown []rune
	for i, letter := range letters {
		found, valued := a.lookUp("-" + string(letter))
		switch {
		case valued, i > 0 && strings.Trim(letters[i:], "0123456789") == "":
			return true
		case letter > unicode.MaxASCII || !unicode.IsLetter(letter) || slices.Contains(unknown, letter) || i >= maxBundle:
			return false
		case found.open:
			unknown = append(unknown, letter)
		}
	}
	return true
}

// bundle splits a word such as -rf, in which a valued letter takes what is left.
func (a *arguments) bundle(w word) (all []option) {
	// Few programs have a long name of three letters, but -name and -exec have four.
	const surelyLetters = 3
	guessed := false
	for i := 1; i < len(w.text); i++ {
		found, valued := a.lookUp("-" + w.text[i:i+1])
		guessed = guessed || found.open && len(w.text)-1 > surelyLetters
		found.guessed = guessed
		switch rest := w.text[i+1:]; {
		case rest != "" && (valued || unicode.IsDigit(rune(rest[0]))):
			if rest[0] == '=' {
				i++
			}
			found.value, found.open = new(w.from(i+1)), false
			return append(all, found)
		case valued && len(a.rest) > 0:
			found.value = new(a.take())
		case rest != "":
			found.open = false
		}
		all = append(all, found)
	}
	return all
}

// lookUp finds an option by one of its spellings.
func (a *arguments) lookUp(spelling string) (found option, valued bool) {
	if a.hasLongNames() && strings.HasPrefix(spelling, "--") {
		spelling = spelling[1:]
	}
	if a.grammar.is(optionsFirst) {
		found.owner = a.path
	}
	for i := len(a.inherited); i >= 0; i-- {
		g := a.grammar
		if i < len(a.inherited) {
			g = a.inherited[i]
		}
		if found.name = firstSpelling(g.valued, spelling); found.name != "" {
			return found, true
		}
		if found.name = firstSpelling(g.flags, spelling); found.name != "" {
			return found, false
		}
	}
	found.name = spelling
	found.open = firstSpelling(commonFlags, spelling) == "" && !strings.HasPrefix(spelling, "--no-")
	return found, false
}

func firstSpelling(list, spelling string) string {
	if !strings.Contains(list, spelling) {
		return ""
	}
	for spellings := range strings.SplitSeq(list, " ") {
		for candidate := range strings.SplitSeq(spellings, "|") {
			if candidate == spelling {
				first, _, _ := strings.Cut(spellings, "|")
				return first
			}
		}
	}
	return ""
}
