package autorun

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// Site says where to look. It is plain data, and its paths are absolute.
type Site struct {
	// Projects are the directories in which a person may start an editor or an
	// agent. The first is the workspace.
	Projects []string `json:"projects"`
	Home     string   `json:"home"`
	// Moved holds the places that each of the table's variables names.
	Moved map[string][]string `json:"moved,omitempty"`
}

// NewSite reads the variables that move the table's files from each environment.
func NewSite(projects []string, home string, environments ...func(string) string) Site {
	site := Site{Projects: projects, Home: home, Moved: map[string][]string{}}
	for _, row := range table {
		for _, path := range row.list() {
			head, _, _ := strings.Cut(path, "/")
			name, isVariable := strings.CutPrefix(head, "$")
			for _, getenv := range environments {
				if !isVariable {
					break
				}
				if dir := getenv(name); filepath.IsAbs(dir) && !slices.Contains(site.Moved[name], filepath.Clean(dir)) {
					site.Moved[name] = append(site.Moved[name], filepath.Clean(dir))
				}
			}
		}
	}
	return site
}

func (r *row) list() []string {
	paths := strings.Fields(strings.ReplaceAll(r.paths, `\ `, "\x00"))
	for i, path := range paths {
		paths[i] = strings.ReplaceAll(path, "\x00", " ")
	}
	return paths
}

// file is one path of the table, on this host.
type file struct {
	*row
	path      string
	inProject bool
}

func (s Site) files() (files []file) {
	for i := range table {
		for _, path := range table[i].list() {
			head, rest, _ := strings.Cut(path, "/")
			dirs, inProject := []string{s.Home}, false
			if name, isVariable := strings.CutPrefix(head, "$"); isVariable {
				dirs = slices.Clone(s.Moved[name])
				if usual, ok := defaults[name]; ok && !slices.Contains(dirs, s.Home+usual[1:]) {
					dirs = append(dirs, s.Home+usual[1:])
				}
			} else if head != "~" {
				dirs, rest, inProject = s.Projects, path, true
			}
			for _, dir := range dirs {
				files = append(files, file{&table[i], filepath.Join(dir, rest), inProject})
			}
		}
	}
	return files
}

// Rules returns the denials for the projects' files, and those for the user's.
// The second kind need apply only where something makes them writable.
func (s Site) Rules(paths *safefile.Resolver) (inProjects, ofUser []access.Rule) {
	for _, f := range s.files() {
		if f.treatment != protect {
			continue
		}
		rules := &ofUser
		if f.inProject {
			rules = &inProjects
		}
		for _, path := range append(f.links(paths), f.path) {
			*rules = append(*rules, access.Rule{Path: path, Effect: access.DenyWrite, Class: access.Builtin, Origin: "built-in: auto-run file"})
		}
	}
	return inProjects, ofUser
}

// ProtectedIn returns the protected paths of one project.
func ProtectedIn(project string) (paths []string) {
	for _, f := range (Site{Projects: []string{project}}).files() {
		if f.inProject && f.treatment == protect {
			paths = append(paths, f.path)
		}
	}
	return paths
}

// links returns the links directly in a directory. Skills and hooks are often
// linked in from elsewhere, and a denial covers what its path leads to.
func (f file) links(paths *safefile.Resolver) (links []string) {
	if to, _ := paths.Follow(f.path); !to.Exists || f.reason == programsReason {
		return nil
	}
	entries, _ := os.ReadDir(f.path) // most are no directory
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			links = append(links, f.path+"/"+entry.Name())
		}
	}
	return links
}
