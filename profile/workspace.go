package profile

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/profile/access"
)

// FileName is the name of a workspace's policy file.
const FileName = ".sbx.yaml"

// ErrNoWorkspace is wrapped by the error for a current directory, such as home,
// that sbx will not make writable unless --workspace names it.
var ErrNoWorkspace = errors.New("change to a project's directory, or name one with --workspace")

// site is where a policy is loaded: the user, the directories and the files there.
type site struct {
	*resolver
	environ []string
	dirs    Dirs
	// written holds the same directories as the environment spells them.
	written   Dirs
	dir       string
	workspace string
	// links lead to home, the current directory and the workspace.
	links []Link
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
	s := &site{resolver: newResolver(options.GOOS), environ: options.Environ}
	s.seen = make(map[string]dirEntry, 200) // about what the built-in rules look at
	if s.environ == nil {
		s.environ = os.Environ()
	}
	if err := s.findDirs(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot find the current directory: %w; change to one that exists", err)
	}
	current, err := s.directory(dir)
	if err != nil {
		return nil, fmt.Errorf("current directory: %w", err)
	}
	s.dir = current.path
	if options.Flags.Workspace == "" {
		s.workspace, _ = s.outermostProject(s.dir)
		return s, s.checkImplicitWorkspace(current.links)
	}
	named, err := s.directory(absolute(options.Flags.Workspace, s.dir, s.written.Home))
	if err != nil {
		return nil, fmt.Errorf("--workspace: %w", err)
	}
	s.workspace = named.path
	return s, nil
}

func (s *site) directory(path string) (resolved, error) {
	found, err := s.resolve(path)
	if err == nil && !found.is(syscall.S_IFDIR) {
		err = fmt.Errorf("%q is not a directory; name one that exists", path)
	}
	s.links = append(s.links, found.links...)
	return found, err
}

func (s *site) findDirs() error {
	home := lookupEnv(s.environ, "HOME")
	if home == "" {
		// A container may run under a user ID that has no home at all.
		home = "/"
		if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
			home = account.HomeDir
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
		found, err := s.resolve(*dir)
		if err != nil {
			return fmt.Errorf("cannot resolve %s: %w; repair it", *dir, err)
		}
		if dir == &s.dirs.Home {
			s.links = append(s.links, found.links...)
		}
		*dir = found.path
	}
	return nil
}

// outermostProject returns the highest directory at or above dir that holds a
// marker of the user's own, or dir itself. It takes the outermost, since a
// command can plant a marker below the root but not above it.
func (s *site) outermostProject(dir string) (project string, found bool) {
	project = dir
	for at := dir; !access.Within(s.dirs.Home, at); at = access.Parent(at) {
		if s.isOwn(at+"/.git") || s.isOwn(at+"/"+FileName) {
			project, found = at, true
		}
	}
	return project, found
}

func (s *site) isOwn(path string) bool {
	entry := s.lstat(path)
	if !entry.exists {
		return false
	}
	return entry.owner == s.self || s.self == 0 && lookupEnv(s.environ, "SUDO_UID") == strconv.Itoa(int(entry.owner))
}

// checkImplicitWorkspace refuses a workspace that nobody named and that would
// open far more than a project. links led to the current directory.
func (s *site) checkImplicitWorkspace(links []Link) error {
	switch {
	case s.workspace == s.dirs.Home && s.workspace != "/":
		return fmt.Errorf("the workspace would be your whole home directory; %w", ErrNoWorkspace)
	case access.Within(s.dirs.Home, s.workspace):
		return fmt.Errorf("the workspace would be %s, which holds your home directory; %w", s.workspace, ErrNoWorkspace)
	case access.Within(s.workspace, s.dirs.Config), access.Within(s.workspace, s.dirs.State):
		return fmt.Errorf("the workspace would be %s, which holds sbx's own files; %w", s.workspace, ErrNoWorkspace)
	}
	inHome, _ := strings.CutPrefix(s.workspace, s.dirs.Home+"/")
	for _, credential := range homeCredentials {
		if access.Within(inHome, credential) {
			return fmt.Errorf("the workspace would be %s, which holds credentials; %w", s.workspace, ErrNoWorkspace)
		}
	}
	for _, link := range links {
		if project, found := s.outermostProject(access.Parent(link.Path)); found && !access.Within(s.dir, project) {
			return fmt.Errorf("the current directory was reached through the link %s, which leaves the project %s and which an earlier run may have planted; %w",
				link.Path, project, ErrNoWorkspace)
		}
	}
	return nil
}

// foldsCase reports whether the workspace's volume ignores letter case. Only
// directories are compared, since a command can give a file a second name.
func (s *site) foldsCase() bool {
	dir := s.workspace + "/.git"
	if !s.lstat(dir).is(syscall.S_IFDIR) {
		dir = s.workspace
	}
	for ; len(dir) > 1; dir = access.Parent(dir) {
		name := filepath.Base(dir)
		other := inOtherCase(name)
		if other == name {
			continue
		}
		second, err := os.Lstat(joinName(access.Parent(dir), other))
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
