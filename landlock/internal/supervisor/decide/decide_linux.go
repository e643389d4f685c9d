// Package decide gives the supervisor's verdicts on files. It makes no system call:
// what it needs to know of the disk comes in its arguments.
//
// A verdict on a path still holds when the call is performed, because no verdict
// here lets a directory be moved onto a protected path, or onto the way to one.
package decide

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

// Policy is a plan's paths, indexed. It never changes.
type Policy struct {
	// Rules are the profile's. Unlike the methods, they know nothing of private directories.
	Rules             *access.Rules
	private, shadowed []string
	home, workspace   string
	// The keys of these maps are spelled by Rules.Key.
	trees, unlisted, passable map[string]bool
	protectedBelow            map[string][]string
}

// New indexes a plan.
func New(s *plan.Supervision) *Policy {
	p := &Policy{
		Rules: access.NewRules(s.Rules, s.FoldCase), private: s.Private, shadowed: s.Shadowed, home: s.Home, workspace: s.Workspace,
		trees: map[string]bool{}, unlisted: map[string]bool{}, passable: map[string]bool{}, protectedBelow: map[string][]string{},
	}
	if len(s.Names.Deny) > 0 {
		p.Rules = p.Rules.WithPatterns(s.Names.Compile().DeniesAnything)
	}
	for _, tree := range s.Trees {
		p.trees[p.Rules.Key(tree)] = true
	}
	for _, dir := range s.Unlisted {
		p.unlisted[p.Rules.Key(dir)] = true
	}
	for _, rule := range s.Rules {
		for dir := access.Parent(p.Rules.Key(rule.Path)); rule.Effect.Allows() && dir != ""; dir = access.Parent(dir) {
			p.passable[dir] = true
		}
	}
	for _, private := range s.Private {
		for dir := access.Parent(p.Rules.Key(private)); dir != ""; dir = access.Parent(dir) {
			p.passable[dir] = true
		}
	}
	for _, protected := range s.Protected {
		for dir := access.Parent(p.Rules.Key(protected)); dir != ""; dir = access.Parent(dir) {
			p.protectedBelow[dir] = append(p.protectedBelow[dir], protected)
		}
	}
	return p
}

// DeletedSuffix is what the kernel adds to the path of an open file whose name is
// gone. A real name can end like that too, so both readings must be allowed.
const DeletedSuffix = " (deleted)"

var allowed = access.Verdict{Allowed: true}

// Path gives the verdict on a path, whatever is or is not there.
func (p *Policy) Path(op access.Op, path string) access.Verdict {
	if p.isPrivate(path) {
		return allowed
	}
	verdict := p.Rules.Decide(op, path)
	if former, deleted := strings.CutSuffix(path, DeletedSuffix); deleted && verdict.Allowed {
		return p.Rules.Decide(op, former)
	}
	return verdict
}

func (p *Policy) isPrivate(path string) bool {
	holds := func(dir string) bool { return access.Within(path, dir) }
	return slices.ContainsFunc(p.private, holds) && !slices.ContainsFunc(p.shadowed, holds)
}

// File is what a verdict on an existing file depends on.
type File struct {
	Path string
	// Type holds the S_IFMT bits of its mode.
	Type uint32
	// Nameless says that it has no hard link.
	Nameless bool
	// Aliases are the protected paths that are hard links to it.
	Aliases []string
	// Inherited is what the descriptors that the command was started with may do with it.
	Inherited Use
}

// Use is what an open file is for.
type Use struct{ Read, Write bool }

// UseOf returns what opening with these flags asks for.
func UseOf(flags int) Use {
	mode := flags & unix.O_ACCMODE
	return Use{Read: mode != unix.O_WRONLY, Write: mode != unix.O_RDONLY || flags&unix.O_TRUNC != 0}
}

// isAnonymous reports whether a file is a pipe, a socket or a memfd, which no rule covers.
func (f File) isAnonymous() bool {
	return !strings.HasPrefix(f.Path, "/") || f.Nameless && strings.HasPrefix(f.Path, "/memfd:")
}

// Content gives the verdict on reading or writing an existing file.
func (p *Policy) Content(op access.Op, f File) access.Verdict {
	verdict := p.Path(op, f.Path)
	for _, alias := range f.Aliases {
		if verdict.Allowed {
			verdict = p.Path(op, alias)
		}
	}
	if !verdict.Allowed && (f.isAnonymous() || op == access.Read && f.Inherited.Read || op == access.Write && f.Inherited.Write) {
		return allowed
	}
	return verdict
}

// Metadata gives the verdict on changing a file's mode, owner, times or attributes.
// It is stricter than Content: leave to write to /dev/null, or in the host's
// /dev/shm, is no leave to change their modes.
func (p *Policy) Metadata(f File) access.Verdict {
	if f.isAnonymous() || p.isPrivate(f.Path) {
		return allowed
	}
	verdict := p.Path(access.Write, f.Path)
	if f.Type == unix.S_IFREG {
		verdict = p.Content(access.Write, f)
	}
	isShared := verdict.Rule.Class == access.Builtin && verdict.Rule.Path == f.Path
	if verdict.Allowed && (f.Type == unix.S_IFCHR || f.Type == unix.S_IFBLK || isShared) {
		return access.Verdict{}
	}
	return verdict
}

// Exists reports whether something may be at a path. In doubt it says yes.
type Exists func(path string) bool

// Exposes returns a protected path that would lose its protection if the name at
// path went away, or "". Renaming .git to x would leave x/config writable. Removing
// a link on the way to a protected path would let a directory take its place.
func (p *Policy) Exposes(path string, isLink, renamed bool, exists Exists) string {
	for _, protected := range p.ProtectedBelow(path) {
		if isLink || renamed && exists(protected) {
			return protected
		}
	}
	return ""
}

// Plants returns a protected path at which renaming from to to would put something,
// or "". A command could otherwise write x/tasks.json and rename x to .vscode.
func (p *Policy) Plants(from, to string, isLink bool, exists Exists) string {
	for _, protected := range p.ProtectedBelow(to) {
		if isLink || len(protected) > len(to) && exists(from+protected[len(to):]) {
			return protected
		}
	}
	return ""
}

// ProtectedBelow returns the protected paths, present or absent, that lie below a path.
func (p *Policy) ProtectedBelow(path string) []string { return p.protectedBelow[p.Rules.Key(path)] }

// Supervised reports whether the supervisor writes at a path, because Landlock lets
// the command write nothing there.
func (p *Policy) Supervised(path string) bool {
	for at := p.Rules.Key(path); at != "" && len(p.trees) > 0; at = access.Parent(at) {
		if p.trees[at] {
			return true
		}
	}
	return false
}

// Unlisted reports whether a readable directory is one that only the supervisor can open.
func (p *Policy) Unlisted(path string) bool { return p.unlisted[p.Rules.Key(path)] }

// LooksAbsent reports whether a path that may not be read is to seem not to exist. Programs
// do without a settings file that is absent, but complain of one that they cannot open.
func (p *Policy) LooksAbsent(path string) bool {
	return p.home != "" && path != p.home && access.Within(path, p.home) && !access.Within(path, p.workspace) && !p.Passable(path)
}

// Passable reports whether a path is on the way to something granted.
func (p *Policy) Passable(path string) bool { return p.passable[p.Rules.Key(path)] }
