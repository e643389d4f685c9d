package checkpoint

import "strings"

// difference is one path whose state differs between two snapshots.
type difference struct {
	path          string
	before, after node
	// nonEmpty marks an added or deleted directory that its files speak for.
	nonEmpty bool
}

// differences lists what differs, in the order of a walk. A .git that the
// command made counts as one thing.
func (s *store) differences(before, after node) ([]difference, error) {
	var found []difference
	var walk func(path string, before, after node) error
	walk = func(path string, before, after node) error {
		if before == after {
			return nil
		}
		if isGitDir(path) {
			found = append(found, difference{path: path, before: before, after: after})
			return nil
		}
		trees, err := s.childrenOfEach(before, after)
		if err != nil {
			return err
		}
		names := namesOf(trees...)
		if !before.isDir() || !after.isDir() || before.mode != after.mode {
			nonEmpty := len(names) > 0 && (before.kind == absent || after.kind == absent)
			found = append(found, difference{path, before, after, nonEmpty})
		}
		for _, name := range names {
			if err := walk(join(path, name), trees[0].find(name), trees[1].find(name)); err != nil {
				return err
			}
		}
		return nil
	}
	err := walk(top, before, after)
	return found, err
}

func isGitDir(path string) bool { return path == dotGit || strings.HasSuffix(path, "/"+dotGit) }

// lostRepository reports whether a .git that was there before is gone.
func lostRepository(diffs []difference) bool {
	for _, d := range diffs {
		if d.before.kind == repository {
			return true
		}
	}
	return false
}
