package main

import (
	"os"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent"
)

// asShell turns the arguments that a shell or a shell prefix would get into a
// subcommand of sbx. It leaves any others as they are.
func asShell(args []string) []string {
	switch {
	case len(args) == 2 && args[0] == "-c":
		return []string{"exec", "-c", args[1]}
	case hasShellCommandOption(args):
		return slices.Concat([]string{"exec", "--"}, execute.ShellArgs("")[:1], args)
	case len(args) == 1 && isPrefixedLine(args[0]):
		return []string{prefixCommand, "--", args[0]}
	}
	return args
}

// hasShellCommandOption recognises -ec, "-eu -o pipefail -c" and the like.
func hasShellCommandOption(args []string) bool {
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-"); i++ {
		switch option := args[i]; {
		case option == "--login" || option == "--norc" || option == "--noprofile" || option == "--posix":
		case strings.HasPrefix(option, "--"):
			return false
		case strings.Contains(option, "c"):
			return true
		case strings.ContainsAny(option, "oO"):
			i++
		}
	}
	return false
}

// isPrefixedLine tells a shell line from a subcommand, or from a mistyped one.
func isPrefixedLine(arg string) bool {
	if strings.HasPrefix(arg, "-") {
		return false
	}
	if strings.ContainsAny(arg, " \t\n/") {
		return true
	}
	if os.Getenv(agent.PrefixVariable) == "" || arg == "help" || arg == "completion" {
		return false
	}
	_, _, unknown := newRootCommand(nil).Find([]string{arg})
	return unknown != nil
}
