package policylint

import (
	"slices"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/profile"
)

func (l *linter) shadowedCommands() {
	for _, rule := range l.Commands.Rules {
		i := slices.IndexFunc(l.Commands.Rules, func(other profile.CommandRule) bool {
			return other.Action > rule.Action && coversCommand(other.Pattern, rule.Pattern)
		})
		if i >= 0 {
			l.warn("shadowed", rule.Origin, "the command rule %q has no effect, since the stricter %q (%s) covers it; remove one of them",
				rule.Pattern, l.Commands.Rules[i].Pattern, l.Commands.Rules[i].Origin)
		}
	}
}

// coversCommand reports whether one rule's words start the other's.
func coversCommand(wide, narrow string) bool {
	return wide == narrow || wide[0] != '/' && len(narrow) > len(wide) && narrow[:len(wide)+1] == wide+" "
}

func (l *linter) misspeltCommands() {
	for _, rule := range l.Commands.Rules {
		if _, isExpression := command.Expression(rule.Pattern); !isExpression && command.HasShellSyntax(rule.Pattern) {
			l.warn("command", rule.Origin, "the command rule %q is taken as plain leading words, so its *, operator or assignment means nothing; "+
				"name only the leading words, or write a /regular expression/", rule.Pattern)
		}
	}
}
