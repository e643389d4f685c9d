package supervisor

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

// files indexes the plan's paths, on first use: many commands never ask.
type files struct {
	supervision  *plan.Supervision
	inheritedFDs []int

	once  sync.Once
	rules *access.Rules
	// The keys of these are spelled by rules.Key.
	trees, unlisted, passable map[string]bool
	// above maps each directory on the way to a hole to the holes below it.
	above     map[string][]string
	inherited map[fileID]int
}

type fileID struct{ device, inode uint64 }

func idOf(stat *unix.Stat_t) fileID { return fileID{stat.Dev, stat.Ino} }

func (f *files) index() *files {
	f.once.Do(func() {
		s := f.supervision
		f.rules = access.NewRules(s.Rules, s.FoldCase)
		f.trees, f.unlisted, f.passable = f.set(s.Trees), f.set(s.Unlisted), map[string]bool{}
		for _, rule := range s.Rules {
			for dir := access.Parent(f.rules.Key(rule.Path)); rule.Effect.Allows() && dir != ""; dir = access.Parent(dir) {
				f.passable[dir] = true
			}
		}
		f.above = map[string][]string{}
		for _, hole := range s.Holes {
			for dir := access.Parent(f.rules.Key(hole)); dir != ""; dir = access.Parent(dir) {
				f.above[dir] = append(f.above[dir], hole)
			}
		}
		f.inherited = map[fileID]int{}
		for _, fd := range f.inheritedFDs {
			var stat unix.Stat_t
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && unix.Fstat(fd, &stat) == nil {
				f.inherited[idOf(&stat)] |= permissions(flags)
			}
		}
	})
	return f
}

func (f *files) set(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[f.rules.Key(path)] = true
	}
	return set
}

// permissions turns open flags into R_OK and W_OK.
func permissions(flags int) int {
	needed := [...]int{unix.R_OK, unix.W_OK, unix.R_OK | unix.W_OK, unix.R_OK | unix.W_OK}[flags&unix.O_ACCMODE]
	if flags&unix.O_TRUNC != 0 {
		needed |= unix.W_OK
	}
	return needed
}

func withinAny(path string, dirs []string) bool {
	for _, dir := range dirs {
		if access.Within(path, dir) {
			return true
		}
	}
	return false
}

// deletedSuffix is how the kernel marks an open file whose name is gone.
const deletedSuffix = " (deleted)"

// decide gives the policy's verdict on a path.
func (s *Supervisor) decide(op access.Op, path string) access.Verdict {
	if s.isPrivate(path) {
		return access.Verdict{Allowed: true}
	}
	rules := s.files.index().rules
	verdict := rules.Decide(op, path)
	if former, deleted := strings.CutSuffix(path, deletedSuffix); deleted && verdict.Allowed {
		return rules.Decide(op, former)
	}
	return verdict
}

func (s *Supervisor) isPrivate(path string) bool {
	return withinAny(path, s.Private) && !withinAny(path, s.Shadowed)
}

// decideFile is decide for a file that exists, which may be a hole under
// another name or something that the command was handed.
func (s *Supervisor) decideFile(op access.Op, path string, stat *unix.Stat_t) access.Verdict {
	verdict := s.decide(op, path)
	if verdict.Allowed && stat.Nlink > 1 {
		for _, hole := range s.Linked {
			if other := new(unix.Stat_t); verdict.Allowed && unix.Lstat(hole, other) == nil && idOf(other) == idOf(stat) {
				verdict = s.decide(op, hole)
			}
		}
	}
	needed := unix.R_OK
	if op == access.Write {
		needed = unix.W_OK
	}
	if !verdict.Allowed && (isAnonymous(path, stat) || s.files.index().inherited[idOf(stat)]&needed != 0) {
		return access.Verdict{Allowed: true}
	}
	return verdict
}

// isAnonymous reports whether a file is a pipe, a socket or a memfd, which no rule covers.
func isAnonymous(path string, stat *unix.Stat_t) bool {
	return !strings.HasPrefix(path, "/") || stat.Nlink == 0 && strings.HasPrefix(path, "/memfd:")
}

// inTree reports whether the supervisor, rather than the kernel, writes at a path.
func (s *Supervisor) inTree(path string) bool {
	f := s.files.index()
	for at := f.rules.Key(path); at != "" && len(f.trees) > 0; at = access.Parent(at) {
		if f.trees[at] {
			return true
		}
	}
	return false
}

// holesBelow returns the holes, present or absent, that lie below a path.
func (s *Supervisor) holesBelow(path string) []string {
	f := s.files.index()
	return f.above[f.rules.Key(path)]
}

func (s *Supervisor) isUnlisted(path string) bool {
	f := s.files.index()
	return f.unlisted[f.rules.Key(path)]
}

// isPassable reports whether a path is on the way to something granted.
func (s *Supervisor) isPassable(path string) bool {
	f := s.files.index()
	return f.passable[f.rules.Key(path)]
}
