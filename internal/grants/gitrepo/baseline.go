package gitrepo

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/gitfile"
)

// Baseline is how git's files stood before a run. It is plain data, so that a
// later sbx can review a run that was killed.
type Baseline struct {
	Site          Site `json:"site"`
	HasRepository bool `json:"hasRepository"`
	// ConfigGranted says that the policy lets the command write the config of the
	// workspace's repository, and so make git run anything.
	ConfigGranted bool `json:"configGranted,omitempty"`
	// Own is the workspace's git directory.
	Own string `json:"own,omitempty"`
	// Obeyed are the paths through which git could be made to run something.
	Obeyed []string `json:"obeyed,omitempty"`
	// Indexes are by indexKey.
	Indexes map[string]*index `json:"indexes,omitempty"`
	// Steps are the commands that unfinished rebases had yet to run, and Links the
	// symbolic links in the git directories.
	Steps []string `json:"steps,omitempty"`
	Links []string `json:"links,omitempty"`
	// Settings stands for the harmful settings of the user and of the workspace's
	// repository, which the command cannot change.
	Settings string `json:"settings"`
	// Destinations are those of the workspace's remotes, by name.
	Destinations map[string]string `json:"destinations,omitempty"`
	// Removable are the worktrees that were not protected, and Stamps say how the
	// files that git obeys there stood.
	Removable []string          `json:"removable,omitempty"`
	Stamps    map[string]string `json:"stamps,omitempty"`
}

// Baseline must be taken before the command starts.
func (r *Repo) Baseline() Baseline {
	b := Baseline{Site: r.site, HasRepository: r.hasRepository, Indexes: r.indexes, Settings: r.harmfulSettings()}
	b.ConfigGranted = r.own != "" && slices.Contains(r.site.Granted, filepath.Dir(r.hooks)+"/config")
	b.Own, b.Destinations, b.Stamps = r.own, r.destinations(), map[string]string{}
	for _, o := range r.obeyed {
		b.Obeyed = append(b.Obeyed, o.path)
	}
	for _, w := range r.removable {
		b.Removable = append(b.Removable, w.root)
	}
	for _, o := range r.obeyed[r.protected:] {
		for _, path := range append([]string{o.path, o.pointer}, hooksIn(o)...) {
			to, _ := r.paths.Follow(path)
			for _, link := range append(to.Links, safefile.Link{Path: to.Path}) {
				if entry := r.paths.Lstat(link.Path); path != "" && entry.Exists {
					b.Stamps[link.Path] = entry.Stamp()
				}
			}
		}
	}
	for _, gitDir := range r.gitDirs {
		for _, step := range pendingSteps(gitDir) {
			b.Steps = append(b.Steps, step.key())
		}
		links, _ := linksIn(gitDir)
		b.Links = append(b.Links, links...)
	}
	return b
}

func (r *Repo) harmfulSettings() string {
	var parts []string
	for _, e := range r.withGlobal(r.local) {
		if !isHarmless(e) {
			parts = append(parts, e.name(), e.subsection, e.value)
		}
	}
	return safefile.RecordName(parts...)
}

// Tracked returns a test of whether the workspace's index has anything in a directory.
func (b Baseline) Tracked() func(dir string) bool {
	paths := sync.OnceValue(func() gitfile.Index {
		if file, err := gitfile.ReadIndexOf(b.Own); b.HasRepository && err == nil {
			return file.Paths()
		}
		return gitfile.Index{}
	})
	return func(dir string) bool {
		name, inside := strings.CutPrefix(dir, b.Site.Workspace+"/")
		return inside && paths().Tracks(name)
	}
}
