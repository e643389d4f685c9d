package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

const maxLockSize = 16 << 20

// lockedCache is the host's cache of a tool that cannot read a second one. It is
// opened for projects that have the tool's lock file, and what that file names is
// linked or copied into the workspace's cache.
type lockedCache struct {
	path, lock string
	// parts, if any, are opened instead of path, which also holds other things.
	parts []string
	// dir is the tool's own cache, in the workspace's.
	dir string
	// variable tells a helper in the sandbox where the cache is, to do that when
	// the tool starts. Otherwise bring does it, whenever either side has changed.
	variable string
	// into is the variable that must lead the tool to the workspace's cache. One
	// that the user has put elsewhere gets nothing of the host's.
	into string
	// hide, if set, hides the credentials in the host's cache.
	hide  func(f *finder, host string)
	bring func(s *setup, host, lock string)
}

func (f *finder) openLockedCache(cache lockedCache) {
	path := f.expand(cache.path)
	resolved := f.resolve(path)
	if resolved == "" || f.findInProject(cache.lock) == "" {
		return
	}
	if cache.parts == nil {
		f.open(path, "the host's downloads")
	}
	for _, part := range cache.parts {
		f.open(path+"/"+part, "the host's downloads")
	}
	if cache.hide != nil {
		cache.hide(f, resolved)
	}
}

func (s *setup) reuse(cache lockedCache) {
	readable := s.resolve(s.expand(cache.path))
	if readable == "" || !s.moved(cache.into) {
		return
	}
	first := readable
	if cache.parts != nil {
		first += "/" + cache.parts[0]
	}
	if s.readable(first) == "" || s.Files.Decide(access.Write, first).Allowed {
		return
	}
	if cache.variable != "" {
		s.env[cache.variable] = readable
		return
	}
	s.withLock(cache.lock, cache.dir, []string{readable}, func(lock string) { cache.bring(s, readable, lock) })
}

// withLock calls bring with the content of the project's lock file, unless it has
// done so since that file or one of the host's directories last changed. A note
// in dir, in the cache, records that.
func (s *setup) withLock(name, dir string, hostDirs []string, bring func(lock string)) {
	lock := s.findInProject(name)
	if lock == "" || s.Cache == "" {
		return
	}
	stamp := lock
	for _, path := range append(hostDirs, lock) {
		if info, err := os.Lstat(path); err == nil {
			stamp += fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
		}
	}
	stampName := dir + "/.copied-from-host"
	if done, _ := safefile.Read(s.cacheDir(stampName), 1<<16); string(done) == stamp {
		return
	}
	content, _ := s.paths.Read(lock, maxLockSize)
	bring(string(content))
	s.inData(func(data *os.Root) error { return safefile.Put(data, stampName, []byte(stamp), 0o600) })
}

// findInProject returns the nearest file of that name between the working
// directory and the workspace's root, or "".
func (t *Tools) findInProject(name string) string {
	dir := cmp.Or(t.host.Dir, t.host.Workspace)
	if !access.Within(dir, t.host.Workspace) {
		dir = t.host.Workspace
	}
	for ; access.Within(dir, t.host.Workspace); dir = access.Parent(dir) {
		if path := dir + "/" + name; safefile.Exists(path) {
			return path
		}
	}
	return ""
}

// namesIn lists a directory in order; one that cannot be read is empty.
func namesIn(dir string) []string { return slices.Sorted(slices.Values(safefile.Names(dir))) }
