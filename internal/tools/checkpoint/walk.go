package checkpoint

import (
	"errors"
	"strings"
)

// errSkipDir tells walk to leave out what is in the directory just visited.
var errSkipDir = errors.New("skip this directory")

// walk visits n, which is at path, and then all that is below it.
func (s *store) walk(path string, n node, visit func(path string, n node) error) error {
	if err := visit(path, n); errors.Is(err, errSkipDir) {
		return nil
	} else if err != nil {
		return err
	}
	entries, err := s.children(n)
	for _, e := range entries {
		if err := s.walk(join(path, e.name), e.node, visit); err != nil {
			return err
		}
	}
	return err
}

// walkChanged visits what is new or different in after, other than directories.
func (s *store) walkChanged(path string, before, after node, visit func(path string)) error {
	if before == after {
		return nil
	}
	if !after.isDir() {
		visit(path)
		return nil
	}
	trees, err := s.childrenOfEach(before, after)
	if err != nil {
		return err
	}
	for _, e := range trees[1] {
		if err := s.walkChanged(join(path, e.name), trees[0].find(e.name), e.node, visit); err != nil {
			return err
		}
	}
	return nil
}

// lookUp returns what the snapshot root has at path.
func (s *store) lookUp(root node, path string) (node, error) {
	for name := range strings.SplitSeq(path, "/") {
		entries, err := s.children(root)
		if err != nil {
			return node{}, err
		}
		root = entries.find(name)
	}
	return root, nil
}
