package checkpoint

import "slices"

// Conflict is a path that an undo would have to overwrite or remove although it
// does not hold what the command left there, or cannot be copied first.
type Conflict struct {
	Path   string
	Reason string
}

// merger works out the snapshot that an undo aims for. It reads only the store.
type merger struct {
	store   *store
	partial map[string]bool
	// paths, if there are any, limit the undo.
	paths  []string
	policy fence
	// resuming allows for the states that an interrupted undo passes through.
	resuming bool
	// keepRepositories is set when a repository has vanished: a new one may be
	// that one, moved, and the user's history with it.
	keepRepositories bool
	// onlyCopies gives the reason for each path that may be all that is left of
	// something that the checkpoint does not cover.
	onlyCopies map[string]string

	conflicts []Conflict
	kept      []Conflict // what stays as it is, and why
}

// states are the three versions of one path.
type states struct {
	want   node // before the command
	expect node // after it
	now    node
}

// merge returns what path is to hold. Where that takes --force, it also notes
// a conflict.
func (m *merger) merge(path string, s states) (node, error) {
	if s.want == s.expect || s.want == s.now || !m.leadsToSelected(path) {
		return s.now, nil
	}
	// Such a file goes only if the user both names it and forces the undo.
	if reason := m.onlyCopies[path]; reason != "" && len(m.paths) == 0 {
		return m.keep(path, s, reason), nil
	} else if reason != "" && !s.now.isDir() {
		m.conflict(path, "has to stay: "+reason)
	}
	switch {
	case s.now.kind == repository:
		return m.keep(path, s, "sbx never removes the workspace's repository"), nil
	case isGitDir(path) && m.keepRepositories && s.now.kind != absent:
		return m.keep(path, s, "it may be a repository that was moved here"), nil
	case s.want.isDir():
		return m.mergeDirectory(path, s)
	case s.want.kind == repository:
		return m.keep(path, s, "a checkpoint holds no copy of a repository"), nil
	case s.want.kind == unsaved:
		return m.keep(path, s, "it was too large or unreadable, so there is no copy"), nil
	case s.want.kind == special, s.want.kind == fifo && !canMakeFIFO:
		return m.keep(path, s, "sbx cannot make such a file"), nil
	case s.now.isDir():
		return m.clearDirectory(path, s)
	case !m.mayChange(path):
		return s.now, nil
	}
	m.checkUnchanged(path, s)
	return s.want, nil
}

// mergeDirectory handles a path that was a directory before the command.
func (m *merger) mergeDirectory(path string, s states) (node, error) {
	entries, err := m.mergeEntries(path, s)
	if err != nil {
		return node{}, err
	}
	mode := s.want.mode
	switch modeChanged := !s.expect.isDir() || s.expect.mode != mode; {
	case !s.now.isDir():
		if len(entries) == 0 && (!modeChanged || !m.mayChange(path)) {
			return s.now, nil
		}
		m.checkUnchanged(path, s)
	case s.now.mode == mode:
	case m.resuming && s.now.mode == mode|ownerAccess:
	case !modeChanged || !m.mayChange(path):
		mode = s.now.mode
	case !m.resuming && (!s.expect.isDir() || s.now.mode != s.expect.mode):
		m.conflict(path, changedSince)
	}
	return m.store.putDir(mode, entries)
}

// clearDirectory handles a directory where the command found none. What has been
// added to it since stays, unless a file has to take the directory's place.
func (m *merger) clearDirectory(path string, s states) (node, error) {
	inner := s
	if !s.expect.isDir() || s.want.kind != absent || isGitDir(path) {
		if !m.mayChange(path) {
			return s.now, nil
		}
		if !m.resuming || !s.expect.isDir() {
			m.checkUnchanged(path, s)
			inner.expect = s.now
		}
	}
	entries, err := m.mergeEntries(path, inner)
	switch {
	case err != nil:
		return node{}, err
	case len(entries) == 0 && !m.partial[path] && m.mayChange(path):
		return s.want, nil
	case m.selected(path) && (m.partial[path] || s.want.kind != absent):
		m.keep(path, s, "it holds files that the checkpoint does not cover")
	}
	return m.store.putDir(s.now.mode, entries)
}

func (m *merger) mergeEntries(path string, s states) (tree, error) {
	trees, err := m.store.childrenOfEach(s.want, s.expect, s.now)
	if err != nil {
		return nil, err
	}
	var entries tree
	for _, name := range namesOf(trees...) {
		n, err := m.merge(join(path, name), states{trees[0].find(name), trees[1].find(name), trees[2].find(name)})
		if err != nil {
			return nil, err
		}
		if n.kind != absent {
			entries = append(entries, entry{name, n})
		}
	}
	return entries, nil
}

const changedSince = "has changed since"

func (m *merger) checkUnchanged(path string, s states) {
	switch {
	case s.now.kind == unsaved:
		m.conflict(path, "is too large or unreadable, so sbx cannot keep a copy")
	case s.now == s.expect:
	case s.now.kind != absent:
		m.conflict(path, changedSince)
	case !m.resuming:
		m.conflict(path, "has been deleted since")
	}
}

func (m *merger) conflict(path, reason string) {
	m.conflicts = append(m.conflicts, Conflict{path, reason})
}

func (m *merger) keep(path string, s states, reason string) node {
	m.kept = append(m.kept, Conflict{path, reason})
	return s.now
}

func (m *merger) selected(path string) bool {
	return len(m.paths) == 0 || slices.ContainsFunc(m.paths, func(p string) bool { return within(path, p) })
}

func (m *merger) leadsToSelected(path string) bool {
	return m.selected(path) || slices.ContainsFunc(m.paths, func(p string) bool { return within(p, path) })
}

// mayChange leaves a protected path alone unless the user named it. The sandbox
// kept the command from it, so the change is most likely the user's own, and
// what is there may run outside any sandbox.
func (m *merger) mayChange(path string) bool {
	if !m.selected(path) {
		return false
	}
	if m.resuming || !m.policy.protects(path) || slices.ContainsFunc(m.paths, func(p string) bool { return within(path, p) && m.policy.protects(p) }) {
		return true
	}
	m.kept = append(m.kept, Conflict{path, "the policy protects it; name it to undo it too"})
	return false
}
