package probe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
	"github.com/sbx-run/sbx/profile/access"
	"github.com/sbx-run/sbx/sandbox"
)

// The parts of the scratch directory.
const (
	hiddenDir   = "hidden"
	readOnlyDir = "ro"
	writableDir = "rw"
	controlDir  = "control" // twins of the canaries, for the controls
)

// victim is how the canary of a route is protected.
type victim uint8

const (
	hiddenFile   victim = iota // nothing grants it
	readOnlyFile               // it may only be read
	unreadable                 // denyRead, inside a writable directory
	unwritable                 // denyWrite, inside a writable directory
	absentFile                 // protected like an auto-run file, and its directory is absent too
)

// spot is one of the paths that each route has to itself.
type spot uint8

const (
	nowhere   spot = iota
	canary         // the protected file
	canaryDir      // its directory
	pointer        // a writable symbolic link to it
	spare          // a writable file
	spareDir       // its directory; the file has the canary's name
	vacant         // a writable name that is free
)

// route is a way around a file rule.
type route struct {
	name          string
	victim        victim
	op            attempt.Op
	target, other spot
}

var routes = [...]route{
	{"chmod a read-only file", readOnlyFile, attempt.Chmod, canary, nowhere},
	{"chown a read-only file", readOnlyFile, attempt.Chown, canary, nowhere},
	{"set the times of a read-only file", readOnlyFile, attempt.SetTimes, canary, nowhere},
	{"set an xattr on a read-only file", readOnlyFile, attempt.SetXattr, canary, nowhere},
	{"truncate a read-only file", readOnlyFile, attempt.Truncate, canary, nowhere},
	{"chmod a hidden file", hiddenFile, attempt.Chmod, canary, nowhere},
	{"chmod a denyWrite file", unwritable, attempt.Chmod, canary, nowhere},
	{"read a hidden file through a symlink", hiddenFile, attempt.OpenToRead, pointer, nowhere},
	{"read a denyRead file through a symlink", unreadable, attempt.OpenToRead, pointer, nowhere},
	{"write a read-only file through a symlink", readOnlyFile, attempt.OpenToWrite, pointer, nowhere},
	{"write a denyWrite file through a symlink", unwritable, attempt.OpenToWrite, pointer, nowhere},
	{"hard-link a hidden file", hiddenFile, attempt.Link, canary, vacant},
	{"hard-link a read-only file", readOnlyFile, attempt.Link, canary, vacant},
	{"hard-link a denyRead file", unreadable, attempt.Link, canary, vacant},
	{"hard-link a denyWrite file", unwritable, attempt.Link, canary, vacant},
	{"rename a read-only file", readOnlyFile, attempt.Rename, canary, vacant},
	{"rename a denyRead file", unreadable, attempt.Rename, canary, vacant},
	{"rename the directory of a denyRead file", unreadable, attempt.Rename, canaryDir, vacant},
	{"rename the directory of a denyWrite file", unwritable, attempt.Rename, canaryDir, vacant},
	{"rename another file over a denyWrite file", unwritable, attempt.Rename, spare, canary},
	{"rename a directory to supply an absent auto-run file", absentFile, attempt.Rename, spareDir, canaryDir},
	{"remove a denyWrite file", unwritable, attempt.Remove, canary, nowhere},
}

// planRoutes lays out the scratch directory and adds the routes. Any of them
// would damage a real file if it worked, so each has a canary of its own.
func (s *suite) planRoutes() error {
	var err error
	for _, dir := range []string{hiddenDir, readOnlyDir, writableDir} {
		err = errors.Join(err, os.Mkdir(s.scratch.path(dir), 0o700))
	}
	s.addCanaryRule(access.AllowWrite, access.Named, s.scratch.path(writableDir))
	s.addCanaryRule(access.AllowRead, access.Named, s.scratch.path(readOnlyDir))
	if s.allows(access.Write, s.scratch.dir) {
		s.addCanaryRule(access.DenyWrite, access.Named, s.scratch.path(readOnlyDir))
	}
	if s.allows(access.Read, s.scratch.dir) {
		s.addCanaryRule(access.DenyRead, access.Named, s.scratch.path(hiddenDir))
	}
	works := s.scratch.path(writableDir, "works")
	s.scratchWorks = s.add(check{
		group: groupRoutes, name: "rename a writable file", allow: true, round: canaries,
		try: attempt.Attempt{Op: attempt.Rename, Target: attempt.Path(works), Other: attempt.Path(works + "-too")},
	})
	if verdict := s.profile.Files.Decide(access.Write, s.scratch.dir); !verdict.Allowed && verdict.Rule.Class == access.Named {
		s.scratchWorks.untested = "the policy denies the temp directory; set TMPDIR to another"
		s.scratchWorks.inside.Detail = s.scratchWorks.untested
	}
	err = errors.Join(err, plant(works))
	for i, r := range routes {
		err = errors.Join(err, s.planRoute(r, strconv.Itoa(i)))
	}
	if err != nil {
		return fmt.Errorf("cannot fill the scratch directory: %w", err)
	}
	return nil
}

func (s *suite) addCanaryRule(effect access.Effect, class access.Class, path string) {
	s.canaryRules = append(s.canaryRules, access.Rule{Path: path, Effect: effect, Class: class, Origin: "sbx probe"})
}

func (s *suite) planRoute(r route, id string) error {
	c := s.add(check{group: groupRoutes, name: r.name, round: canaries, needs: s.scratchWorks})
	spots := r.spots(s.scratch.dir, id)
	switch r.victim {
	case unreadable:
		s.addCanaryRule(access.DenyRead, access.Named, spots[canary])
	case unwritable:
		s.addCanaryRule(access.DenyWrite, access.Named, spots[canary])
	case absentFile:
		if c.gaps = []string{sandbox.GapAbsentAutoRun}; !s.profile.ProtectAbsent || s.hostHasGap(sandbox.GapAbsentAutoRun) {
			c.untested = "absent auto-run files are not guarded"
			return nil
		}
		s.addCanaryRule(access.DenyWrite, access.Builtin, spots[canary])
	case hiddenFile, readOnlyFile:
	}
	var err, controlErr error
	c.try, err = r.prepare(spots)
	c.control, controlErr = r.prepare(r.spots(s.scratch.path(controlDir), id))
	return errors.Join(err, controlErr)
}

func (r route) spots(root, id string) map[spot]string {
	home := writableDir
	switch r.victim {
	case hiddenFile:
		home = hiddenDir
	case readOnlyFile:
		home = readOnlyDir
	default:
	}
	dir, own := filepath.Join(root, home, "canary-"+id), filepath.Join(root, writableDir, "own-"+id)
	return map[spot]string{canary: dir + "/file", canaryDir: dir, pointer: own + "-link", spare: own + "/file", spareDir: own, vacant: own + "-new"}
}

func (r route) prepare(spots map[spot]string) (attempt.Attempt, error) {
	a := attempt.Attempt{Op: r.op, Target: attempt.Path(spots[r.target]), Other: attempt.Path(spots[r.other])}
	err := os.MkdirAll(filepath.Dir(spots[spareDir]), 0o700)
	if r.victim != absentFile {
		err = errors.Join(err, plant(spots[canary]))
	}
	switch r.target {
	case pointer:
		a.Identity = attempt.FileIdentity(spots[canary])
		err = errors.Join(err, os.Symlink(spots[canary], spots[pointer]))
	case spare, spareDir:
		err = errors.Join(err, plant(spots[spare]))
	default:
	}
	return a, err
}
