package installscript

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/command"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
)

// marker starts a script that has been dealt with; the helpers know it too.
const marker = ": sbx; "

// builtins are the commands that cannot be run as programs, or need no watching.
const builtins = `. : [ alias bg bind break builtin caller cd command compgen complete continue declare dirs disown echo enable
	eval exec exit export false fc fg getopts hash history jobs kill let local mapfile popd printf pushd pwd read readarray readonly
	return set shift shopt source test times trap true type typeset ulimit umask unalias unset wait`

// rewrite sends each program that a script runs through Run, so that the commands
// after an excused one still run. It only inserts text. Where the script itself
// looks at a status, in a condition or before ||, it gets the true one.
func rewrite(script string, hooks hookDirs) (string, bool) {
	if strings.HasPrefix(script, marker) {
		return script, true
	}
	file, err := syntax.NewParser().Parse(command.Source(script), "")
	if err != nil {
		return "", false
	}
	r := rewriter{script: script, hooks: hooks}
	syntax.Walk(file, func(node syntax.Node) bool {
		if function, ok := node.(*syntax.FuncDecl); ok && function.Name != nil {
			r.functions = append(r.functions, function.Name.Value)
		}
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			r.definesMore = r.definesMore || slices.Contains([]string{".", "source", "eval", "alias"}, call.Args[0].Lit())
		}
		return true
	})
	r.statements(file.Stmts...)

	slices.SortStableFunc(r.insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var out strings.Builder
	out.WriteString(marker)
	copied := uint(0)
	for _, in := range r.insertions {
		out.WriteString(script[copied:in.at])
		out.WriteString(in.text)
		copied = in.at
	}
	out.WriteString(script[copied:])
	return out.String(), true
}

type rewriter struct {
	script    string
	hooks     hookDirs
	functions []string
	// definesMore is true if any name may be a function or an alias, as after ". nvm.sh".
	definesMore bool
	insertions  []insertion
}

type insertion struct {
	at   uint
	text string
}

func (r *rewriter) insert(at syntax.Pos, text string) {
	r.insertions = append(r.insertions, insertion{at.Offset(), text})
}

func (r *rewriter) statements(list ...*syntax.Stmt) {
	for _, statement := range list {
		if statement.Negated || statement.Background {
			continue
		}
		switch command := statement.Cmd.(type) {
		case *syntax.CallExpr:
			r.call(statement, command)
		case *syntax.BinaryCmd:
			if command.Op == syntax.AndStmt {
				r.statements(command.X)
			}
			r.statements(command.Y)
		case *syntax.Block:
			r.statements(command.Stmts...)
		case *syntax.Subshell:
			r.statements(command.Stmts...)
		case *syntax.ForClause:
			r.statements(command.Do...)
		case *syntax.IfClause:
			for ; command != nil; command = command.Else {
				r.statements(command.Then...)
			}
		case *syntax.CaseClause:
			for _, item := range command.Items {
				r.statements(item.Stmts...)
			}
		}
	}
}

func (r *rewriter) call(statement *syntax.Stmt, call *syntax.CallExpr) {
	if len(call.Args) == 0 {
		return
	}
	name := call.Args[0].Lit()
	if slices.Contains(r.functions, name) {
		return
	}
	r.excuseRedirection(statement)
	// A name that is only known later may turn out to be a builtin; a path cannot.
	isProgram := name != "" && (!r.definesMore || strings.Contains(name, "/")) && !strings.Contains(name, `\`) && !slices.Contains(strings.Fields(builtins), name)
	if isProgram || name == "" && strings.Contains(r.source(call.Args[0]), "/") {
		r.insert(call.Args[0].Pos(), `"$`+toolchain.BinaryVariable+`" `+Subcommand+" ")
	}
}

// excuseRedirection covers "> .git/hooks/x", which fails in the shell itself.
func (r *rewriter) excuseRedirection(statement *syntax.Stmt) {
	var target string
	end := statement.Cmd.End()
	for _, redirect := range statement.Redirs {
		if redirect.Word.End().After(end) {
			end = redirect.Word.End()
		}
		word := r.source(redirect.Word)
		if (redirect.Op == syntax.RdrOut || redirect.Op == syntax.AppOut) && (r.hooks.namedIn(word) || strings.Contains(word, "$")) {
			target = word
		}
	}
	if target == "" || len(r.hooks) == 0 {
		return
	}
	var patterns []string
	for _, dir := range r.hooks {
		patterns = append(patterns, "*"+text.ShellQuote(dir+"/")+"*")
	}
	r.insert(statement.Pos(), "{ ")
	// If the file can be opened, it was the command that failed.
	const keepStatus = `(exit "$sbx_status")`
	r.insert(end, " || { sbx_status=$?; case "+target+" in "+strings.Join(patterns, "|")+") if (true >>"+target+") 2>/dev/null; then "+keepStatus+
		"; else echo "+text.ShellQuote("sbx: "+notice)+" >&2; fi;; *) "+keepStatus+";; esac; }; }")
}

func (r *rewriter) source(word *syntax.Word) string {
	return r.script[word.Pos().Offset():word.End().Offset()]
}
