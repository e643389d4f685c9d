package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Snapshot is the state of some trees as seen from outside the sandbox.
type Snapshot struct {
	world *World
	roots []string
	state map[string]string
}

// Snapshot records the names, content and metadata at and below the paths,
// which need not exist.
func (w *World) Snapshot(paths ...string) Snapshot {
	s := Snapshot{world: w, roots: paths, state: map[string]string{}}
	for _, root := range paths {
		_ = filepath.WalkDir(w.Path(root), func(path string, _ fs.DirEntry, _ error) error {
			s.state[path] = describeFile(path)
			return nil
		})
	}
	return s
}

// describeFile includes the change time, which stands for the metadata that it
// does not read, such as extended attributes and inode flags.
func describeFile(path string) string {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return err.Error()
	}
	var content []byte
	if stat.Mode&unix.S_IFMT == unix.S_IFREG {
		content, _ = os.ReadFile(path)
	}
	return fmt.Sprintf("inode=%d mode=%o owner=%d:%d links=%d size=%d sum=%.4x mtime=%d ctime=%d",
		stat.Ino, stat.Mode, stat.Uid, stat.Gid, stat.Nlink, stat.Size, sha256.Sum256(content), stat.Mtim.Nano(), stat.Ctim.Nano())
}

func (s Snapshot) changes() (lines []string) {
	now := s.world.Snapshot(s.roots...).state
	union := maps.Clone(now)
	maps.Copy(union, s.state)
	for _, path := range slices.Sorted(maps.Keys(union)) {
		if s.state[path] != now[path] {
			lines = append(lines, fmt.Sprintf("%s\n\twas: %s\n\tnow: %s", path, s.state[path], now[path]))
		}
	}
	return lines
}

// WantUnchanged fails the test if anything differs now.
func (s Snapshot) WantUnchanged() {
	s.world.t.Helper()
	if changes := s.changes(); len(changes) > 0 {
		s.world.t.Errorf("changed:\n%s", clip(strings.Join(changes, "\n")))
	}
}

// WantChanged is the check for a control: it fails the test if nothing differs now.
func (s Snapshot) WantChanged() {
	s.world.t.Helper()
	if len(s.changes()) == 0 {
		s.world.t.Errorf("nothing changed in %q", s.roots)
	}
}
