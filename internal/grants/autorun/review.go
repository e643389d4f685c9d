package autorun

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/grants/aftermath"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	// Past these sizes a file's times stand in for its content, and a directory
	// always counts as changed if its own time has.
	maxHashed = 1 << 20
	maxFiles  = 2000
	// maxDotenv bounds a file whose lines are picked. A larger one counts whole.
	maxDotenv = 8 << 20
)

// Baseline is how the files stood before a run.
type Baseline struct {
	Site Site `json:"site"`
	// Digests are those of the files that existed and were writable.
	Digests map[string]string `json:"digests,omitempty"`
	// Markers are the .git and .sbx.yaml that lay above the workspace.
	Markers []string `json:"markers,omitempty"`
}

// Baseline must be taken before the command starts.
func (s Site) Baseline(run aftermath.Run, paths *safefile.Resolver) Baseline {
	b := Baseline{Site: s, Digests: map[string]string{}, Markers: s.markersAbove(run, paths)}
	for _, f := range s.files() {
		if digest, _ := f.digest(run, paths); digest != "" {
			b.Digests[f.path] = digest
		}
	}
	return b
}

// Review names the files that the run made or changed. tracked reports whether git
// tracks anything in a directory.
func Review(before Baseline, run aftermath.Run, tracked func(dir string) bool) (warnings []aftermath.Warning) {
	paths := run.NewResolver()
	warn := func(path, reason string) {
		if !slices.ContainsFunc(warnings, func(w aftermath.Warning) bool { return w.Path == path }) {
			warnings = append(warnings, aftermath.Warning{
				Kind: aftermath.AutoRun, Path: path, Text: fmt.Sprintf("the command changed %s, which %s; review it", path, reason),
			})
		}
	}
	for _, f := range before.Site.files() {
		// A protected file is writable if the host cannot protect what is absent,
		// or if the user has granted it by name, and so expects the change.
		if to, _ := paths.Follow(f.path); f.treatment == protect && run.Names(to.Path) {
			continue
		}
		if digest, _ := f.digest(run, paths); digest != "" && digest != before.Digests[f.path] {
			warn(f.path, f.reason)
		}
	}
	for _, marker := range before.Site.markersAbove(run, paths) {
		if !slices.Contains(before.Markers, marker) {
			warn(marker, "makes that directory a project, and so the workspace of later runs below it")
		}
	}
	// Packages and test suites bring such files along in directories of their own
	// making, where nobody starts an agent.
	below := Site{Home: before.Site.Home}
	for _, touched := range run.Touched {
		if run.State != "" && access.Within(touched, run.State) {
			continue // an agent's private directory, which nothing outside a sandbox loads
		}
		for path := touched; path != "/"; path = filepath.Dir(path) {
			if dir := filepath.Dir(path); slices.Contains(WatchNames, filepath.Base(path)) && !slices.Contains(before.Site.Projects, dir) &&
				!slices.Contains(below.Projects, dir) && (safefile.Created(dir).Before(run.Started) || tracked(dir)) {
				below.Projects = append(below.Projects, dir)
			}
		}
	}
	for _, f := range below.files() {
		touched := func(path string) bool { return access.Within(f.path, path) || access.Within(path, f.path) }
		if f.inProject && f.treatment == protect || filepath.Base(f.path) == ".envrc" {
			if digest, changed := f.digest(run, paths); digest != "" && !changed.Before(run.Started) && slices.ContainsFunc(run.Touched, touched) {
				warn(f.path, f.reason)
			}
		}
	}
	return warnings
}

func (s Site) markersAbove(run aftermath.Run, paths *safefile.Resolver) (markers []string) {
	for dir := access.Parent(s.Projects[0]); dir != "" && !access.Within(s.Home, dir); dir = access.Parent(dir) {
		for _, name := range safefile.ProjectMarkers {
			if path := dir + "/" + name; run.CouldWrite(path) && paths.Lstat(path).Exists {
				markers = append(markers, path)
			}
		}
	}
	return markers
}

// digest stands for the content of a file or directory, and comes with the time of
// its last change. It is "" if nothing is there, or nothing that the run could write.
func (f file) digest(run aftermath.Run, paths *safefile.Resolver) (string, time.Time) {
	d := digester{run: run, paths: paths, row: f.row, sum: sha256.New()}
	if d.add(f.path); d.files == 0 {
		return "", time.Time{}
	}
	return fmt.Sprintf("%x", d.sum.Sum(nil)), d.changed
}

type digester struct {
	run     aftermath.Run
	paths   *safefile.Resolver
	row     *row
	sum     hash.Hash
	files   int
	changed time.Time
}

func (d *digester) note(path string, entry safefile.Entry, content []byte) {
	_, _ = fmt.Fprintf(d.sum, "%q %o %d:%s", path, entry.Mode&(unix.S_IFMT|unix.S_IXUSR), len(content), content)
	if d.files++; entry.Changed.After(d.changed) {
		d.changed = entry.Changed
	}
}

func (d *digester) add(path string) {
	to, err := d.paths.Follow(path)
	for _, link := range to.Links {
		if (to.Exists || err != nil) && d.run.CouldWrite(link.Path) {
			d.note(link.Path, d.paths.Lstat(link.Path), []byte(link.Target))
		}
	}
	switch {
	case !to.Exists || !d.run.CouldWrite(to.Path):
	case err != nil:
		d.note(path, to.Entry, []byte(to.Stamp())) // the command may have closed a directory on the way
	case to.Is(unix.S_IFDIR):
		names := slices.Sorted(slices.Values(safefile.Names(to.Path)))
		if d.files += len(names); d.files > maxFiles || unix.Access(to.Path, unix.R_OK) != nil {
			d.note(to.Path, to.Entry, []byte(to.Stamp()))
			return
		}
		for _, name := range names {
			d.add(to.Path + "/" + name)
		}
	case d.row.only != nil:
		if content, err := safefile.Read(to.Path, maxDotenv); err != nil {
			d.note(to.Path, to.Entry, []byte(to.Stamp()))
		} else if lines := d.row.only().FindAll(bytes.ReplaceAll(content, []byte("\r"), []byte("\n")), -1); lines != nil {
			d.note(to.Path, to.Entry, bytes.Join(lines, []byte("\n")))
		}
	default:
		content, err := safefile.Read(to.Path, maxHashed)
		if err != nil {
			content = []byte(to.Stamp())
		}
		d.note(to.Path, to.Entry, content)
	}
}
