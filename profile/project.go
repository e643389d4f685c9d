package profile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// chooseProject returns the outermost project that holds the current directory,
// or else that directory. It takes the outermost so that a command cannot shed
// the root's rules by planting a marker below it.
//
// A run that could write above a project can plant a marker there too, to make
// the next workspace wider. So a marker does not count if a run could have made
// it and a project below it is older than that run.
func (s *site) chooseProject() string {
	project := s.dir
	var below []string
	for at := s.dir; !access.Within(s.dirs.Home, at); at = access.Parent(at) {
		for _, marker := range s.markersIn(at) {
			since, planted := s.PlantedSince(marker)
			if !planted || !slices.ContainsFunc(below, func(dir string) bool { return s.wasProjectBefore(dir, since) }) {
				project = at
			} else {
				s.notices = append(s.notices, fmt.Sprintf("%s does not make its directory the workspace, since an earlier run may have planted it; name the workspace with --workspace", marker))
			}
		}
		below = append(below, at)
	}
	return project
}

func (s *site) wasProjectBefore(dir string, when time.Time) bool {
	if since, ever := s.FirstWritable(dir); ever && since.Before(when) {
		return true
	}
	return slices.ContainsFunc(s.markersIn(dir), func(marker string) bool {
		created := safefile.Created(marker)
		return !s.Lstat(marker).ChangedSince(when) || !created.IsZero() && created.Before(when)
	})
}

// outermostProject returns the highest directory at or above dir that holds a marker.
func (s *site) outermostProject(dir string) (project string, found bool) {
	for at := dir; !access.Within(s.dirs.Home, at); at = access.Parent(at) {
		if len(s.markersIn(at)) > 0 {
			project, found = at, true
		}
	}
	return project, found
}

// markersIn returns the .git and .sbx.yaml in dir that belong to the user.
func (s *site) markersIn(dir string) (markers []string) {
	for _, name := range safefile.ProjectMarkers {
		entry := s.Lstat(dir + "/" + name)
		if owner := int(entry.Owner); entry.Exists && (owner == s.self || s.self == 0 && lookupEnv(s.environ, "SUDO_UID") == strconv.Itoa(owner)) {
			markers = append(markers, dir+"/"+name)
		}
	}
	return markers
}

// checkImplicitWorkspace refuses a workspace that nobody named and that would
// open far more than a project. links led to the current directory.
func (s *site) checkImplicitWorkspace(links []safefile.Link) error {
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
		if !access.Within(link.Path, s.workspace) && (s.Planted(link.Path) || s.Distrusted(link.Path)) {
			return fmt.Errorf("the current directory was reached through the link %s, which an earlier run may have planted; %w", link.Path, ErrNoWorkspace)
		}
	}
	return nil
}
