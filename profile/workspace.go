package profile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// FileName is the name of a workspace's policy file.
const FileName = ".sbx.yaml"

// ErrNoWorkspace is wrapped by the error for a current directory, such as home,
// that sbx will not make writable unless --workspace names it.
var ErrNoWorkspace = errors.New("change to a project's directory, or name one with --workspace")

// site is where a policy is loaded: the user, the directories and the files there.
type site struct {
	resolver
	self    int // the effective user ID
	environ []string
	dirs    Dirs
	// written holds the same directories as the environment spells them.
	written   Dirs
	dir       string
	workspace string
	// links lead to home, the current directory and the workspace.
	links   []safefile.Link
	notices []string
}

// UserDirs returns the user's home and sbx's own directories.
func UserDirs(environ []string) (Dirs, error) {
	s := &site{resolver: newResolver(""), environ: environ}
	err := s.findDirs()
	return s.dirs, err
}

// Locate returns the workspace and the directories that [Load] would use,
// without reading any policy.
func Locate(options Options) (workspace string, dirs Dirs, err error) {
	s, err := locate(options)
	if err != nil {
		return "", Dirs{}, err
	}
	return s.workspace, s.dirs, nil
}

func locate(options Options) (*site, error) {
	s := &site{resolver: newResolver(options.GOOS), environ: options.Environ, self: os.Geteuid()}
	if s.environ == nil {
		s.environ = os.Environ()
	}
	if err := s.findDirs(); err != nil {
		return nil, err
	}
	s.distrust()
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot find the current directory: %w; change to one that exists", err)
	}
	current, err := s.directory(dir)
	if err != nil {
		return nil, fmt.Errorf("current directory: %w", err)
	}
	s.dir = current.Path
	if options.Flags.Workspace == "" {
		s.workspace = s.chooseProject()
		err = s.checkImplicitWorkspace(current.Links)
	} else {
		err = s.nameWorkspace(options.Flags.Workspace)
	}
	s.distrust()
	return s, err
}

// distrust gives the resolver what is known by now of where commands have written.
func (s *site) distrust() {
	dirs := []string{s.dirs.Cache}
	if s.workspace != "" {
		dirs = append(dirs, s.workspace)
	}
	s.Resolver = s.With(s.dirs.State, dirs...)
}

func (s *site) nameWorkspace(path string) error {
	path = absolute(path, s.dir, s.written.Home)
	named, err := s.directory(path)
	if err == nil {
		_, err = s.Resolve(path)
	}
	if err != nil {
		return fmt.Errorf("--workspace: %w", err)
	}
	s.workspace = named.Path
	return nil
}

func (s *site) directory(path string) (safefile.Resolved, error) {
	found, err := s.follow(path)
	if err == nil && !found.Is(syscall.S_IFDIR) {
		err = fmt.Errorf("%q is not a directory; name one that exists", path)
	}
	s.links = append(s.links, found.Links...)
	return found, err
}

func (s *site) findDirs() error {
	home := lookupEnv(s.environ, "HOME")
	if home == "" {
		var err error
		if home, err = accountHome(); err != nil {
			return err
		}
	}
	if !filepath.IsAbs(home) {
		return fmt.Errorf("HOME is %q; set it to an absolute path", home)
	}
	own := func(variable, fallback string) string {
		// The XDG specification says to ignore a relative path.
		if base := lookupEnv(s.environ, variable); filepath.IsAbs(base) {
			return filepath.Join(base, "sbx")
		}
		return filepath.Join(home, fallback, "sbx")
	}
	s.written = Dirs{
		Home:   filepath.Clean(home),
		Config: own("XDG_CONFIG_HOME", ".config"),
		State:  own("XDG_STATE_HOME", ".local/state"),
		Cache:  own("XDG_CACHE_HOME", ".cache"),
	}
	s.dirs = s.written
	for _, dir := range []*string{&s.dirs.Home, &s.dirs.Config, &s.dirs.State, &s.dirs.Cache} {
		found, err := s.follow(*dir)
		if err != nil {
			return fmt.Errorf("cannot resolve %s: %w; repair it", *dir, err)
		}
		if dir == &s.dirs.Home {
			s.links = append(s.links, found.Links...)
		}
		*dir = found.Path
	}
	return nil
}

// foldsCase reports whether the workspace's volume ignores letter case. Only
// directories are compared, since a command can give a file a second name.
func (s *site) foldsCase() bool {
	dir := s.workspace + "/.git"
	if !s.Lstat(dir).Is(syscall.S_IFDIR) {
		dir = s.workspace
	}
	for ; len(dir) > 1; dir = access.Parent(dir) {
		name := filepath.Base(dir)
		other := inOtherCase(name)
		if other == name {
			continue
		}
		second, err := os.Lstat(paths.Join(access.Parent(dir), other))
		if err != nil {
			return false
		}
		first, err := os.Lstat(dir)
		return err == nil && os.SameFile(first, second)
	}
	return false
}

// inOtherCase avoids unicode.SimpleFold, which turns k into the Kelvin sign.
func inOtherCase(name string) string {
	if upper := strings.ToUpper(name); upper != name {
		return upper
	}
	return strings.ToLower(name)
}
