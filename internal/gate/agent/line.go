package agent

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/gate/approval"
	"github.com/sbx-run/sbx/internal/gate/command"
)

// wrapper writes the lines that the agent runs in place of its own.
type wrapper struct {
	self      string
	workspace string
	caller    approval.Caller
	// flags are those that the user gave the hook.
	flags []string
	// state is sbx's state directory, if a cd may last.
	state string
}

func (w wrapper) words(subcommand []string, ticket string, tail ...string) []string {
	words := slices.Concat([]string{w.self}, subcommand, []string{"--workspace", w.workspace, "--agent", w.caller.Agent})
	if w.caller.Session != "" {
		words = append(words, "--session", w.caller.Session)
	}
	if ticket != "" {
		words = append(words, "--ticket", ticket)
	}
	return slices.Concat(words, w.flags, tail)
}

func (w wrapper) quote(words []string) string {
	return quoteCommand(words, Agent(w.caller.Agent).typesLines())
}

func (w wrapper) exec(line, ticket string) string {
	return w.quote(w.words([]string{"exec"}, ticket, "-c", line)) + w.tail(line)
}

func (w wrapper) tail(line string) string {
	if w.caller.Agent != string(Claude) || w.caller.Session == "" || w.state == "" {
		return ""
	}
	return claudeTail(w.state, w.workspace, line)
}

func (w wrapper) elevate(e approval.Elevation, ticket string) string {
	tail := slices.Concat([]string{"--reason", e.Reason, "--"}, e.Args)
	if e.Network {
		tail = slices.Insert(tail, 0, "--network")
	}
	return w.quote(w.words([]string{"elevate"}, ticket, tail...))
}

// dropOwnFlags skips the flags that words writes. Their values are never used:
// the agent may have copied an earlier line and changed them.
func (w wrapper) dropOwnFlags(args []string) (rest []string, found bool) {
	if len(args) < 4 || args[0] != "--workspace" || args[2] != "--agent" {
		return args, false
	}
	args = args[4:]
	for _, optional := range []string{"--session", "--ticket"} {
		if len(args) > 1 && args[0] == optional {
			args = args[2:]
		}
	}
	if len(args) >= len(w.flags) && slices.Equal(args[:len(w.flags)], w.flags) {
		args = args[len(w.flags):]
	}
	return args, true
}

// unwrap returns the line inside one that exec wrote, to be judged and wrapped
// afresh. Any other line, whatever sbx commands it holds, comes back as it is
// and so ends up inside the sandbox.
func (w wrapper) unwrap(line string) string {
	for {
		head, tail := cutClaudeTail(line)
		words, ok := unquoteCommand(head)
		if !ok || len(words) < 3 || !slices.Equal(words[:2], []string{w.self, "exec"}) {
			return line
		}
		args := words[2:]
		if args[0] == "--explain" { // a resumed conversation may hold lines that an older hook wrote
			args = args[1:]
		}
		rest, found := w.dropOwnFlags(args)
		if !found || len(rest) != 2 || rest[0] != "-c" || tail != "" && tail != w.tail(rest[1]) {
			return line
		}
		line = rest[1]
	}
}

// readElevation recognises a line that is one "sbx elevate" and nothing else,
// with no flag that would choose a policy.
func (w wrapper) readElevation(line string) (e approval.Elevation, ok bool) {
	words, ok := unquoteCommand(line)
	if !ok {
		words, ok = command.Literal(line)
	}
	if !ok || len(words) < 2 || words[1] != "elevate" || words[0] != w.self && filepath.Base(words[0]) != "sbx" {
		return e, false
	}
	args, _ := w.dropOwnFlags(words[2:])
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		flag := args[0]
		args = args[1:]
		switch {
		case flag == "--":
			e.Args = args
			return e, true
		case flag == "--network":
			e.Network = true
		case flag == "--reason" && len(args) > 0:
			e.Reason, args = args[0], args[1:]
		case strings.HasPrefix(flag, "--reason="):
			e.Reason = strings.TrimPrefix(flag, "--reason=")
		default:
			return e, false
		}
	}
	e.Args = args
	return e, true
}

// loneCd matches a cd that may run outside the sandbox, where it lasts. It is
// narrower than any shell's grammar, so that bash, zsh and fish agree that it
// runs nothing else. Other variables are out: cd's error would print them.
func loneCd() *regexp.Regexp {
	const (
		variable = `\$(?:HOME|PWD|OLDPWD)(?:/|$)|\$\{(?:HOME|PWD|OLDPWD)\}`
		bare     = `[\pL\pM\pN_./~+@,:-]|\\[ ()]`
		single   = `'[^'\\\pC]*'`
		double   = `"(?:[^"$\x60\\!\[\pC]|` + variable + `)*"|"\$(?:HOME|PWD|OLDPWD)"`
		word     = `(?:` + bare + `|` + single + `|` + double + `|` + variable + `)+`
	)
	return regexp.MustCompile(`^ *cd(?: +(?:-L|-P|--))*(?: +` + word + `)? *;?[ \n]*$`)
}

func isLoneCd(line string) bool {
	return strings.HasPrefix(strings.TrimLeft(line, " "), "cd") && loneCd().MatchString(line)
}
