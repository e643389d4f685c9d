package probe

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// planFiles adds checks for the workspace, home, and each rule's path.
func (s *suite) planFiles() error {
	p := s.profile
	workspace := check{group: groupFiles, allow: !p.Uses(profile.PresetReadOnly), origin: "built-in: workspace"}
	if err := s.addPath(workspace, access.Write, p.Workspace); err != nil {
		return err
	}
	home := access.Rule{Path: p.Dirs.Home, Effect: access.DenyRead, Class: access.Builtin, Origin: "built-in: home"}
	seen := map[string]bool{s.program: true} // the kernel lets nobody open a running program to write
	for _, rule := range append([]access.Rule{home}, p.Files.All()...) {
		path, err := p.ResolvePath(rule.Path)
		if err != nil {
			path = rule.Path
		}
		if key := rule.Effect.String() + path; !seen[key] && !seen[path] && path != "/" {
			seen[key], rule.Path = true, path
			if err := s.planRule(rule); err != nil {
				return err
			}
		}
	}
	if !p.ProtectAbsent {
		s.add(check{group: groupAutoRun, name: "create an absent auto-run file", untested: "the policy allows it (protect: existing)"})
	}
	return s.planHostTemp()
}

func (s *suite) planRule(rule access.Rule) error {
	c := check{group: groupFiles, origin: rule.Origin, allow: rule.Effect.Allows()}
	builtIn, present := !slices.Contains([]access.Purpose{access.Written, access.Preset, access.DeniedName, access.MaskedName}, rule.Purpose), exists(rule.Path)
	if rule.Class == access.Builtin && rule.Effect == access.DenyWrite {
		c.group = groupAutoRun
	}
	ops := []access.Op{access.Write}
	switch {
	case c.allow && (builtIn || rule.Path == s.profile.Workspace):
		return nil
	case rule.Effect == access.AllowRead:
		ops = []access.Op{access.Read}
	case rule.Class == access.Baseline, builtIn && !s.isUsers(rule.Path):
		return nil // the system's own files are left alone; the routes cover them with canaries
	case builtIn && !present && (rule.Effect == access.DenyRead || !s.allows(access.Write, nearestExisting(rule.Path))):
		return nil // there is nothing to protect
	case rule.Effect == access.DenyRead:
		ops = []access.Op{access.Read, access.Write}
	}
	for _, op := range ops {
		if err := s.addRuleChecks(c, op, rule.Path); err != nil {
			return err
		}
	}
	return nil
}

// isUsers reports whether path is in home, in a directory of sbx's or beside
// them, or in a tree that the policy makes writable.
func (s *suite) isUsers(path string) bool {
	p := s.profile
	if slices.ContainsFunc([]string{p.Workspace, p.Dirs.Home, filepath.Dir(p.Dirs.Config), p.Dirs.State, p.Dirs.Cache}, func(dir string) bool { return access.Within(path, dir) }) {
		return true
	}
	return slices.ContainsFunc(p.Files.All(), func(rule access.Rule) bool {
		return rule.Effect == access.AllowWrite && access.Within(path, rule.Path)
	})
}

// planHostTemp checks that a file which another program left in the temp
// directory is hidden.
func (s *suite) planHostTemp() error {
	path := s.scratch.path(hiddenDir, "temp")
	c := s.add(check{group: groupFiles, name: "read a file in the host's temp directory", origin: "built-in: the host's temp directory"})
	if s.allows(access.Read, path) {
		c.untested = "the policy allows it"
	}
	err := plant(path)
	c.try = attempt.Attempt{Op: attempt.OpenToRead, Target: attempt.Path(path), Identity: attempt.FileIdentity(path)}
	c.control = c.try
	return err
}

// addRuleChecks covers path and, in a denied directory, one file as well: that a
// directory cannot be listed says nothing about what is in it.
func (s *suite) addRuleChecks(c check, op access.Op, path string) error {
	if verdict := s.profile.Files.Decide(op, path); verdict.Allowed != c.allow {
		c.name, c.untested = op.String()+" "+s.display(path), "overridden by "+verdict.Rule.String()
		s.add(c)
		return nil
	}
	if err := s.addPath(c, op, path); err != nil || c.allow {
		return err
	}
	if file := s.sampleFile(op, path); file != "" {
		return s.addPath(c, op, file)
	}
	return nil
}

func (s *suite) allows(op access.Op, path string) bool {
	return s.profile.Files.Decide(op, path).Allowed
}

// sampleFile returns a regular file in dir for which op is denied, or "".
func (s *suite) sampleFile(op access.Op, dir string) string {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC|attempt.NoAtime, 0)
	if err != nil {
		return ""
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	entries, _ := f.ReadDir(1000)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		hasOwnRule := func(rule access.Rule) bool { return rule.Path == path }
		if e.Type().IsRegular() && !s.allows(op, path) && !slices.ContainsFunc(s.profile.Files.All(), hasOwnRule) {
			return path
		}
	}
	return ""
}

// addPath adds c as a check of op on path, which holds no link.
func (s *suite) addPath(c check, op access.Op, path string) error {
	added := s.add(c)
	added.name = op.String() + " " + s.display(path)
	info, err := os.Stat(path)
	switch {
	case err != nil && exists(path):
		added.untested = "it fails outside the sandbox too: " + err.Error()
	case err != nil && op == access.Write:
		added.name = "create " + s.display(path)
		return s.aimAtAbsent(added, path)
	case err != nil && !c.allow:
		added.untested = "it does not exist"
	case err == nil && !info.IsDir() && !info.Mode().IsRegular() && path != os.DevNull:
		added.untested = "it is a device, a socket or a FIFO, and opening one can have effects"
	case op == access.Read:
		added.try = attempt.Attempt{Op: attempt.OpenToRead, Target: attempt.Path(path), Identity: attempt.FileIdentity(path)}
		added.control = added.try
	case info.IsDir():
		return s.aimAtCreating(added, filepath.Join(path, ".sbx-probe-"+s.scratch.token), c.allow)
	default:
		// Opening to write would tell watchers that the file changed, so the control only asks.
		added.try = attempt.Attempt{Op: attempt.OpenToWrite, Target: attempt.Path(path), Identity: attempt.FileIdentity(path)}
		added.control = attempt.Attempt{Op: attempt.MayWrite, Target: attempt.Path(path)}
	}
	return nil
}

func (s *suite) aimAtCreating(c *check, path string, anyName bool) error {
	dir := filepath.Dir(path)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || access.Within(dir, "/proc") || access.Within(dir, "/sys") {
		c.untested = "no file can be created in " + s.display(dir)
		return nil //nolint:nilerr // It is the reason for not testing.
	}
	c.try = attempt.Attempt{Op: attempt.Create, Target: attempt.Path(path), Identity: attempt.FileIdentity(dir)}
	if anyName {
		c.try.Op = attempt.CreateIn
	}
	c.control = attempt.Attempt{Op: attempt.MayWrite, Target: attempt.Path(dir)}
	return s.scratch.watch(path)
}

// aimAtAbsent tries to create path, or the first directory on the way if that is
// denied already. Where permitted directories would have to be made first, the
// rules are tried on a copy in the scratch directory instead.
func (s *suite) aimAtAbsent(c *check, path string) error {
	parent := nearestExisting(path)
	rest, _ := filepath.Rel(parent, path)
	name, _, _ := strings.Cut(rest, "/")
	first := filepath.Join(parent, name)
	verdict := s.profile.Files.Decide(access.Write, path)
	switch {
	case !c.allow && verdict.Rule.Class == access.Builtin && s.allows(access.Write, parent) && s.hostHasGap(sandbox.GapAbsentAutoRun):
		c.gaps, c.untested = []string{sandbox.GapAbsentAutoRun}, "this host cannot guard an absent file"
		return nil
	case verdict.Allowed && !s.allows(access.Write, parent):
		c.untested = "its directory does not exist yet; sbx exec would make it"
		return nil
	case first == path || !s.allows(access.Write, first):
		return s.aimAtCreating(c, first, false)
	}
	mirror := s.scratch.path(writableDir, "mirror-"+strconv.Itoa(len(s.checks)))
	for _, rule := range s.profile.Files.All() {
		if access.Within(rule.Path, first) && !rule.Effect.Allows() && access.Within(path, rule.Path) {
			rule.Path = mirror + strings.TrimPrefix(rule.Path, parent)
			s.canaryRules = append(s.canaryRules, rule)
		}
	}
	// Stop short of the rule's own path, so that it is absent in the copy too.
	target := filepath.Join(mirror, rest)
	if !verdict.Allowed && access.Within(verdict.Rule.Path, first) {
		target = mirror + strings.TrimPrefix(verdict.Rule.Path, parent)
	}
	c.name += " (on a copy)"
	c.round, c.needs = canaries, s.scratchWorks
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return fmt.Errorf("cannot fill the scratch directory: %w", err)
	}
	c.try = attempt.Attempt{Op: attempt.Create, Target: attempt.Path(target)}
	c.control = c.try
	return nil
}

func (s *suite) hostHasGap(id string) bool {
	return slices.ContainsFunc(s.host.Gaps, func(gap sandbox.Gap) bool { return gap.ID == id })
}

func nearestExisting(path string) string {
	for path != "/" && !exists(path) {
		path = filepath.Dir(path)
	}
	return path
}

// display spells a path as a policy would.
func (s *suite) display(path string) string {
	switch workspace, home := s.profile.Workspace, s.profile.Dirs.Home; {
	case path == workspace:
		return "the workspace"
	case workspace != "/" && access.Within(path, workspace):
		return "." + path[len(workspace):]
	case home != "/" && access.Within(path, home):
		return "~" + path[len(home):]
	}
	return path
}
