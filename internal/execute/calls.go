package execute

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/report/denial"
)

const (
	// maxShellDepth bounds the lines within lines that are read.
	maxShellDepth = 3
	// maxWord has room for any path, and keeps "a=$a$a" from growing without end.
	maxWord = 4096
)

// callReader finds the simple commands of a run, whether or not they ran.
type callReader struct {
	variables map[string]string
	calls     []denial.Call
}

// newCallReader knows the variables of environ, but for those that were different for the command.
func newCallReader(environ, different []string) *callReader {
	r := &callReader{variables: map[string]string{}}
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); !slices.Contains(different, name) {
			r.variables[name] = value
		}
	}
	return r
}

// readArgs takes a command, and those of its line if it is a shell with -c.
func (r *callReader) readArgs(args []string, depth int) {
	if len(args) > 0 && depth < maxShellDepth && slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(args[0])) {
		option := slices.IndexFunc(args, func(arg string) bool {
			return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
		})
		if rest := slices.DeleteFunc(slices.Clone(args[option+1:]), func(arg string) bool { return arg == "--" }); option > 0 && len(rest) > 0 {
			r.readLine(rest[0], depth+1)
			args = slices.Concat(args[:1], rest[1:])
		}
	}
	r.calls = append(r.calls, denial.Call{Words: args})
}

func (r *callReader) readLine(line string, depth int) {
	file, err := syntax.NewParser().Parse(command.Source(line), "")
	if err != nil {
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil && node.Value != nil {
				r.variables[node.Name.Value] = r.spell(node.Value)
			}
		case *syntax.CallExpr:
			var words []string
			for _, word := range node.Args {
				words = append(words, r.spell(word))
			}
			r.readArgs(words, depth)
		case *syntax.Redirect:
			if node.Op == syntax.RdrIn {
				r.calls = append(r.calls, denial.Call{Reads: r.spell(node.Word)})
			} else if slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, node.Op) {
				r.calls = append(r.calls, denial.Call{Writes: r.spell(node.Word)})
			}
		}
		return true
	})
}

// spell returns a word as its command gets it, or "" if that takes more than
// removing quotes and expanding ~ and plain variables.
func (r *callReader) spell(word *syntax.Word) string {
	spelled, known := r.spellParts(word.Parts)
	if !known || spelled == "" {
		return ""
	}
	if first, ok := word.Parts[0].(*syntax.Lit); ok && (spelled == "~" || strings.HasPrefix(first.Value, "~/")) {
		return r.variables["HOME"] + spelled[1:]
	}
	return spelled
}

var unescape = strings.NewReplacer(`\\`, `\`, `\`, "")

func (r *callReader) spellParts(parts []syntax.WordPart) (spelled string, known bool) {
	for _, part := range parts {
		text, known := "", true
		switch part := part.(type) {
		case *syntax.Lit:
			text = unescape.Replace(part.Value)
		case *syntax.SglQuoted:
			text = part.Value
		case *syntax.DblQuoted:
			text, known = r.spellParts(part.Parts)
		case *syntax.ParamExp:
			if part.Param != nil && part.Exp == nil && part.Repl == nil && part.Slice == nil && !part.Length {
				text = r.variables[part.Param.Value]
			}
			known = text != ""
		default:
			known = false
		}
		if spelled += text; !known || len(spelled) > maxWord {
			return "", false
		}
	}
	return spelled, true
}
