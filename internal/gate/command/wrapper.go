package command

import (
	"slices"
	"strings"
)

// inside is what a command has been told to run.
type inside struct {
	// same is the same command in plainer words, such as what follows "timeout 5".
	same []word
	// commands and scripts are run in addition, and count as parts of their own.
	commands [][]word
	scripts  []word
	// carrier is set if running the scripts is all that the command does.
	carrier bool
}

// lookInside knows the programs whose job is to run another. Each list holds
// that program's options that take a value.
func lookInside(words []word, input *word) inside {
	args := words[1:]
	switch words[0].program().text {
	case "env":
		return insideEnv(args)
	case "timeout", "gtimeout":
		return inside{same: dropFirst(operands(args, "-k -s --kill-after --signal"))}
	case "nice":
		return inside{same: operands(args, "-n --adjustment")}
	case "ionice":
		return inside{same: operands(args, "-c -n --class --classdata")}
	case "taskset":
		return inside{same: dropFirst(operands(args, ""))}
	case "chrt":
		return inside{same: dropPriority(operands(args, "-T -P -D --sched-runtime --sched-period --sched-deadline"))}
	case "flock":
		return insideFlock(args)
	case "su", "runuser":
		return insideSu(args, input)
	case "stdbuf":
		return inside{same: operands(args, "-i -o -e --input --output --error")}
	case "time":
		return inside{same: operands(args, "-f -o --format --output")}
	case "exec":
		return inside{same: operands(args, "-a")}
	case "command":
		if len(args) > 0 && strings.EqualFold(args[0].text, "-v") {
			return inside{}
		}
		return inside{same: operands(args, "")}
	case "nohup", "setsid", "builtin", "noglob", "busybox":
		return inside{same: operands(args, "")}
	case "git":
		if rest := operands(args, "-C -c --git-dir --work-tree --namespace --config-env"); len(rest) < len(args) {
			return inside{same: slices.Concat(words[:1], rest)}
		}
	case "sudo", "doas":
		rest := operands(args, "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir --chroot")
		return alsoRuns(dropAssignments(rest))
	case "xargs":
		return alsoRuns(operands(args, "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"))
	case "find":
		return insideFind(args)
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh":
		return insideShell(args, input)
	case "eval":
		return inside{scripts: []word{concatenate(operands(args, ""))}, carrier: true}
	case "watch":
		return inside{scripts: []word{concatenate(operands(args, "-n --interval"))}}
	case "trap":
		if rest := operands(args, ""); len(rest) > 1 {
			return inside{scripts: rest[:1]}
		}
	case "sbx":
		return insideSbx(args)
	}
	return inside{}
}

func alsoRuns(command []word) inside {
	if len(command) == 0 {
		return inside{}
	}
	return inside{commands: [][]word{command}}
}

// operands returns what follows the leading options, as getopt reads them.
func operands(args []word, valued string) []word {
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		option := args[0].text
		args = args[1:]
		if option == "--" {
			break
		}
		if takesNextWord(option, strings.Fields(valued)) {
			args = dropFirst(args)
		}
	}
	return args
}

func takesNextWord(option string, valued []string) bool {
	if strings.HasPrefix(option, "--") {
		return slices.Contains(valued, option)
	}
	for i := 1; i < len(option); i++ {
		if slices.Contains(valued, "-"+option[i:i+1]) {
			return i == len(option)-1
		}
	}
	return false
}

func dropFirst(words []word) []word { return words[min(1, len(words)):] }

func dropAssignments(words []word) []word {
	for len(words) > 0 {
		equals := strings.IndexByte(words[0].text, '=')
		if equals < 0 || !words[0].known && equals >= words[0].head {
			break
		}
		words = words[1:]
	}
	return words
}

func concatenate(words []word) word {
	return word{text: join(words), known: !slices.ContainsFunc(words, func(w word) bool { return !w.known })}
}

func insideEnv(args []word) inside {
	rest := operands(args, "-u -C -a -P -S --unset --chdir --argv0 --split-string")
	for i, option := range args[:len(args)-len(rest)] {
		for _, name := range []string{"-S", "-iS", "-vS", "--split-string=", "--split-string"} {
			if value, ok := strings.CutPrefix(option.text, name); ok {
				split := slices.Concat([]word{{text: "env " + value, known: option.known}}, args[i+1:])
				return inside{scripts: []word{concatenate(split)}, carrier: true}
			}
		}
	}
	return inside{same: dropAssignments(rest)}
}

// dropPriority drops chrt's priority, which some policies do without.
func dropPriority(words []word) []word {
	if len(words) > 0 && words[0].known && strings.Trim(words[0].text, "0123456789") != "" {
		return words
	}
	return dropFirst(words)
}

func insideFlock(args []word) inside {
	rest := dropFirst(operands(args, "-w -E --wait --timeout --conflict-exit-code"))
	if len(rest) > 1 && (rest[0].text == "-c" || rest[0].text == "--command") {
		return inside{scripts: rest[1:2], carrier: true}
	}
	return inside{same: rest}
}

// insideSu reads su and runuser, whose options may also follow the user's name.
// Like sudo, they count as commands themselves.
func insideSu(args []word, input *word) inside {
	const valued = "-g -G -s -u -w --group --supp-group --shell --user --whitelist-environment"
	var found inside
	namesUser := false
	for i, arg := range args {
		if script, ok := suScript(arg); ok {
			if script.text == "" && i+1 < len(args) {
				script = args[i+1]
			}
			found.scripts = append(found.scripts, script)
		}
		namesUser = namesUser || strings.HasPrefix(arg.text, "-u") || strings.HasPrefix(arg.text, "--user")
	}
	if namesUser {
		found.commands = alsoRuns(operands(args, valued)).commands
	} else if input != nil && len(found.scripts) == 0 {
		found.scripts = []word{*input}
	}
	return found
}

// suScript reports whether option is su's -c, and returns the text attached to it.
func suScript(option word) (word, bool) {
	name, value, _ := strings.Cut(option.text, "=")
	ok := name == "--command" || name == "--session-command"
	if letters, short := strings.CutPrefix(option.text, "-"); short && !ok {
		value, ok = strings.CutPrefix(strings.TrimLeft(letters, "flmpP"), "c")
	}
	return word{text: value, known: option.known}, ok
}

func insideFind(args []word) inside {
	var found inside
	for len(args) > 0 {
		action := args[0].text
		args = args[1:]
		if action != "-exec" && action != "-execdir" && action != "-ok" && action != "-okdir" {
			continue
		}
		end := slices.IndexFunc(args, func(w word) bool { return w.text == ";" || w.text == "+" })
		if end < 0 {
			end = len(args)
		}
		found.commands = append(found.commands, args[:end])
		args = args[end:]
	}
	return found
}

func insideShell(args []word, input *word) inside {
	fromArgument, fromInput := false, false
	for len(args) > 0 && (strings.HasPrefix(args[0].text, "-") || strings.HasPrefix(args[0].text, "+")) {
		option := args[0].text
		args = args[1:]
		if option == "--" || option == "-" {
			break
		}
		short := !strings.HasPrefix(option, "--")
		fromArgument = fromArgument || short && strings.Contains(option, "c")
		fromInput = fromInput || short && strings.Contains(option, "s")
		if short && strings.ContainsAny(option, "oO") || option == "--rcfile" || option == "--init-file" {
			args = dropFirst(args)
		}
	}
	switch {
	case fromArgument && len(args) > 0:
		return inside{scripts: args[:1], carrier: true}
	case input != nil && (fromInput || len(args) == 0):
		return inside{scripts: []word{*input}, carrier: true}
	}
	return inside{}
}

// insideSbx keeps "sbx exec --mode allow-all -- CMD" from hiding CMD.
func insideSbx(args []word) inside {
	for i, arg := range args {
		switch {
		case arg.text == "--":
			return alsoRuns(args[i+1:])
		case arg.text == "-c" && i+1 < len(args):
			return inside{scripts: args[i+1 : i+2]}
		}
	}
	return inside{}
}
