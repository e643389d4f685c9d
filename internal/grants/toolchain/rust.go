package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

const maxDownloadSize = 256 << 20

func configureRust(s *setup) {
	host := s.resolve(s.expand("$CARGO_HOME"))
	if host == "" || !s.moved("CARGO_HOME") {
		return
	}
	// cargo looks for its subcommands in its own bin and on PATH.
	s.mirrorOnPath("$CARGO_HOME/bin", s.cacheDir("cargo/bin"))
	// cargo also reads .cargo in each directory above a project, and would join
	// the lists of a file that it read twice.
	foundAnyway := filepath.Base(host) == ".cargo" && access.Within(s.host.Workspace, filepath.Dir(host))
	for _, name := range []string{"config.toml", "config", "credentials.toml"} {
		switch path := s.resolve(host + "/" + name); {
		case path == "" || foundAnyway && name != "credentials.toml":
		case s.readable(path) != "":
			s.link(path, "cargo/"+name)
		default:
			s.unlink("cargo/" + name)
		}
	}
	s.copyLockedCrates(host)
}

// copyLockedCrates lets a project that builds offline on the host do so here.
// cargo cannot read a second cache, so the crates that Cargo.lock names, and
// their index entries, are copied once for each version of that file.
func (s *setup) copyLockedCrates(host string) {
	cache := s.resolve(host + "/registry/cache")
	if cache == "" || s.findInProject("Cargo.lock") == "" {
		return
	}
	registries := namesIn(cache)
	// A directory's time changes when the host downloads a crate.
	var dirs []string
	for _, registry := range registries {
		dirs = append(dirs, cache+"/"+registry)
	}
	s.withLock("Cargo.lock", "cargo", dirs, func(lock string) {
		for name, version := range lockedCrates(lock) {
			for _, registry := range registries {
				s.copyCrate(host, registry, name, version)
			}
		}
	})
}

func (s *setup) copyCrate(host, registry, name, version string) {
	crate := fmt.Sprintf("/registry/cache/%s/%s-%s.crate", registry, name, version)
	if !s.copyOnce(host+crate, "cargo"+crate) {
		return
	}
	index := "/registry/index/" + registry
	s.copyOnce(host+index+"/config.json", "cargo"+index+"/config.json")
	entry := index + "/.cache/" + indexPath(name)
	s.copyFile(host+entry, "cargo"+entry)
}

// lockedCrates yields the name and version of each package in a Cargo.lock. The
// file is untrusted, so only what is safe in a file name is let through.
func lockedCrates(lock string) func(yield func(name, version string) bool) {
	const word = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return func(yield func(string, string) bool) {
		for block := range strings.SplitSeq(lock, "[[package]]") {
			name := strings.Trim(settingValue(block, "name"), `"`)
			version := strings.Trim(settingValue(block, "version"), `"`)
			if name != "" && strings.Trim(name, word) == "" && strings.Trim(version, word+".+") == "" && !yield(name, version) {
				return
			}
		}
	}
}

// indexPath is where a registry's index keeps a crate.
func indexPath(name string) string {
	switch name = strings.ToLower(name); len(name) {
	case 1, 2:
		return fmt.Sprintf("%d/%s", len(name), name)
	case 3:
		return "3/" + name[:1] + "/" + name
	}
	return name[:2] + "/" + name[2:4] + "/" + name
}

// copyOnce copies a download of the host's into the cache, and reports whether
// it did. It keeps what is already there.
func (s *setup) copyOnce(source, name string) bool {
	return !safefile.Exists(s.cacheDir(name)) && s.copyFile(source, name)
}

func (s *setup) copyFile(source, name string) (copied bool) {
	if s.resolve(source) != source || !s.mayCopy(source) {
		return false
	}
	content, err := safefile.Read(source, maxDownloadSize)
	if err != nil {
		return false
	}
	s.inData(func(data *os.Root) error {
		err := safefile.Put(data, name, content, 0o600)
		copied = err == nil
		return err
	})
	return copied
}
