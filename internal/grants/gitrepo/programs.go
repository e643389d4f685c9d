package gitrepo

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/syntax"

	"github.com/sbx-run/sbx/profile/access"
)

// How git gets from a repository to a program: through hooks, and through the
// command lines in its configuration.

// hookNames are the programs that git looks for in a hooks directory.
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
	post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change`)

// protectHooks protects a hooks directory and the scripts that its links lead to.
func (r *Repo) protectHooks(dir string) {
	r.protectObeyed(dir, roleHooks)
	hooks, _ := os.ReadDir(dir) // core.hooksPath is often /dev/null
	for _, hook := range hooks {
		if hook.Type()&fs.ModeSymlink != 0 && !strings.Contains(hook.Name(), AsideMark) {
			r.protectObeyed(dir+"/"+hook.Name(), roleProgram)
		}
	}
}

// protectHooksPath protects every directory that core.hooksPath names, starting
// relative ones at base.
func (r *Repo) protectHooksPath(base string, settings []entry) {
	for _, named := range values(r.withGlobal(settings), "core.hookspath") {
		dir := r.expand(named, base)
		switch resolved := r.resolve(dir); {
		case dir == "" || dir == "/dev/null":
		case resolved == base || resolved != "" && access.Within(r.site.Workspace, resolved):
			for _, name := range hookNames {
				r.protectObeyed(resolved+"/"+name, roleProgram)
			}
		default:
			r.protectHooks(dir)
			// husky keeps stubs in .husky/_, which run the scripts in .husky.
			if parent := filepath.Dir(dir); filepath.Base(dir) == "_" && parent != base {
				r.protectHooks(parent)
			}
		}
	}
}

// commandKeys are the settings whose value git runs, as section.key, from
// git-config(1) and the manuals of git-lfs and git-send-email.
var commandKeys = strings.Fields(`alias.* pager.* hook.command core.fsmonitor core.editor core.pager core.sshcommand core.gitproxy
	core.askpass core.alternaterefscommand sequence.editor credential.helper filter.clean filter.smudge filter.process
	diff.external diff.command diff.textconv merge.driver difftool.cmd difftool.path mergetool.cmd mergetool.path
	interactive.difffilter gpg.program gpg.defaultkeycommand remote.uploadpack remote.receivepack submodule.update
	trailer.cmd trailer.command tar.command gc.recentobjectshook uploadpack.packobjectshook imap.tunnel instaweb.httpd
	browser.cmd browser.path man.cmd man.path guitool.cmd sendemail.tocmd sendemail.cccmd sendemail.headercmd
	sendemail.sendmailcmd sendemail.smtpserver lfs.path lfs.clean lfs.smudge`)

// maxCommandSize bounds a value that is parsed as a command line.
const maxCommandSize = 8 << 10

// protectPrograms protects the scripts that settings name, such as tools/watch in
// "core.fsmonitor = tools/watch --quiet". git runs them from the checkout's root.
func (r *Repo) protectPrograms(root string, settings []entry) {
	for _, e := range settings {
		line, forShell := strings.CutPrefix(e.value, "!")
		if !matchesKey(commandKeys, e) || e.section == "alias" && !forShell || len(line) > maxCommandSize {
			continue
		}
		scripts := scriptsIn(line, 0)
		if strings.Contains(line, "/") && r.resolve(r.expand(line, root)) != "" {
			scripts = append(scripts, line) // some settings are a path, spaces and all
		}
		for _, script := range scripts {
			path := r.expand(script, root)
			if path == "" {
				continue
			}
			if to, err := r.paths.Follow(path); err == nil && !to.Is(unix.S_IFDIR) && slices.ContainsFunc(append(to.Aliases, to.Path), r.inReach) {
				r.protectObeyed(path, roleProgram)
			}
		}
	}
}

// runsItsArgument matches the programs whose first argument is a script, or
// another program.
var runsItsArgument = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((ba|da|z|k|fi)?sh|python[0-9.]*|node|deno|bun|tsx|perl|ruby|php|lua|pwsh|env|exec|command|nice|nohup|source|\.|uv|run)$`)
})

// scriptsIn returns the files that a shell line runs by their path. What those
// go on to load is beyond it.
func scriptsIn(line string, depth int) (scripts []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || depth > 3 {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			scripts = append(scripts, scriptsInCall(call.Args, depth)...)
		}
		return true
	})
	return scripts
}

func scriptsInCall(args []*syntax.Word, depth int) (scripts []string) {
	for i, arg := range args {
		switch word := pathIn(arg.Parts); {
		case i > 0 && word == "-c" && i+1 < len(args):
			return append(scripts, scriptsIn(pathIn(args[i+1].Parts), depth+1)...)
		case i > 0 && (word == "-e" || word == "-m"): // code or a module follows
			return scripts
		case i > 0 && (strings.HasPrefix(word, "-") || strings.Contains(word, "=")):
		default:
			runs := runsItsArgument().MatchString(filepath.Base(word))
			// A bare name is looked up on PATH, unless an interpreter opens it.
			if strings.Contains(word, "/") || i > 0 && !runs && word != "" {
				scripts = append(scripts, word)
			}
			if !runs {
				return scripts
			}
		}
	}
	return scripts
}

// pathIn returns a word's text, or "" if that depends on an expansion. One at
// its start, as in "$(git rev-parse --show-toplevel)/x", is taken for the root.
func pathIn(parts []syntax.WordPart) string {
	if quoted, ok := parts[0].(*syntax.DblQuoted); ok && len(quoted.Parts) > 0 {
		parts = slices.Concat(quoted.Parts, parts[1:])
	}
	var text strings.Builder
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(part.Value, `\ `, " "))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		default:
			if i > 0 || len(parts) == 1 {
				return ""
			}
			if variable, ok := part.(*syntax.ParamExp); ok && variable.Param != nil && variable.Param.Value == "HOME" {
				text.WriteString("~")
			} else {
				text.WriteString(".")
			}
		}
	}
	return text.String()
}
