package agentrun

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// An agent's directory for one workspace, below layout in sbx's state:
//
//	workspace  the workspace's path, for a person who looks
//	home/      the private directory: all that the agent keeps
//	fixed/     what sbx wrote for it, and it can only read
//
// No other run can read it, and nothing outside a sandbox loads anything from it.
// home/ is hostile input: it is written through an os.Root, which no link leads out of.
const layout = "agents-v1"

// maxFile is the largest settings file that is read. Claude Code's state grows to megabytes.
const maxFile = 32 << 20

// PrivateDir returns where an agent keeps its state for a workspace.
func PrivateDir(dirs profile.Dirs, workspace, name string) string {
	const digits = 24
	return filepath.Join(dirs.State, layout, safefile.RecordName(workspace)[:digits], name, "home")
}

func (l *Launch) fixedDir() string { return filepath.Join(l.private, "../fixed") }

// inPrivate returns the path of a file of the agent's settings, as it sees them.
func (l *Launch) inPrivate(name string) string { return filepath.Join(l.private, l.settings, name) }

// readPrivate returns nothing for a file that is absent, or not an ordinary one.
func (l *Launch) readPrivate(name string) []byte {
	content, _ := safefile.Read(l.inPrivate(name), maxFile)
	return content
}

// link leads from the private directory to something of the user's. An empty target
// says that there is none any more.
type link struct{ name, target string }

func (l *Launch) planFiles() {
	l.grant(access.AllowWrite, access.Named, l.private, "the agent's private directory")
	l.grant(access.AllowRead, access.Named, l.fixedDir(), "sbx's settings for the agent")
	for _, name := range l.shown {
		dir, eachEntry := strings.CutSuffix(name, "/*")
		source := filepath.Join(l.user, dir)
		if !eachEntry {
			l.links = append(l.links, link{filepath.Join(l.settings, dir), l.show(source, "your instructions, skills and extensions")})
			continue
		}
		if l.show(source, "your instructions, skills and extensions") == "" {
			continue
		}
		for _, entry := range slices.Sorted(slices.Values(safefile.Names(source))) {
			// Those named for sbx belong to "sbx setup".
			if !strings.HasPrefix(entry, ".") && !strings.HasPrefix(entry, "sbx.") && !strings.HasPrefix(entry, "sbx-") {
				l.links = append(l.links, link{filepath.Join(l.settings, dir, entry), filepath.Join(source, entry)})
			}
		}
	}
	home := l.written.Dirs.Home
	movesHome := slices.ContainsFunc(l.set, func(variable reasoned) bool { return variable.value == "HOME=$STATE" })
	for _, path := range l.read {
		if rest, inHome := strings.CutPrefix(path.value, "~/"); inHome {
			path.value = filepath.Join(home, rest)
		}
		target := l.show(path.value, path.why)
		if rest, inHome := strings.CutPrefix(path.value, home+"/"); inHome && movesHome {
			l.links = append(l.links, link{rest, target})
		}
	}
}

func (l *Launch) grant(effect access.Effect, class access.Class, path, why string) {
	l.rules = append(l.rules, access.Rule{Path: path, Effect: effect, Class: class, Purpose: access.AgentFiles, Origin: "sbx run: " + why})
}

// show lets a path be read, and returns it, unless it is absent or a run could have
// chosen where it leads. The grants are built-in ones, so they open no credential.
func (l *Launch) show(path, why string) string {
	to, err := l.files.Resolve(path)
	if err != nil || !to.Exists || access.Within(l.written.Dirs.Home, to.Path) {
		return ""
	}
	l.grant(access.AllowRead, access.Builtin, path, why)
	// People link single skills from where they keep them.
	const maxEntries = 500
	names := slices.Sorted(slices.Values(safefile.Names(to.Path)))
	for _, name := range names[:min(len(names), maxEntries)] {
		entry, err := l.files.Resolve(filepath.Join(to.Path, name))
		if err == nil && entry.Exists && !access.Within(entry.Path, to.Path) && !access.Within(l.written.Dirs.Home, entry.Path) {
			l.grant(access.AllowRead, access.Builtin, filepath.Join(path, name), why)
		}
	}
	return path
}

func (l *Launch) makeDirs() error {
	const userOnly = 0o700
	return errors.Join(safefile.MakeDirs(l.private, userOnly), safefile.MakeDirs(l.fixedDir(), userOnly),
		safefile.WriteState(filepath.Join(l.private, "../workspace"), []byte(l.written.Workspace+"\n")))
}

// home writes the private directory. After an error it does nothing.
type home struct {
	*Launch
	run  *run.Run
	root *os.Root
	err  error
}

// furnish brings the private directory up to date with the user's settings.
func (l *Launch) furnish(r *run.Run) (err error) {
	h := &home{Launch: l, run: r}
	if h.root, err = safefile.OpenRoot(l.private); err != nil {
		return err
	}
	defer func() { _ = h.root.Close() }()
	for _, name := range l.shown {
		if dir, eachEntry := strings.CutSuffix(name, "/*"); eachEntry {
			h.dropOldLinks(filepath.Join(l.settings, dir))
		}
	}
	for _, wanted := range l.links {
		h.link(wanted)
	}
	if l.adapter != nil {
		h.copyLogin()
		l.adapter.furnish(h)
	}
	if h.err != nil {
		return fmt.Errorf("cannot prepare the agent's private directory: %w\nrepair that, or start afresh by moving %s away", h.err, l.private)
	}
	return nil
}

func (h *home) do(err error) {
	if h.err == nil {
		h.err = err
	}
}

func (h *home) dropOldLinks(dir string) {
	for _, entry := range safefile.Names(filepath.Join(h.private, dir)) {
		if name := filepath.Join(dir, entry); !slices.ContainsFunc(h.links, func(wanted link) bool { return wanted.name == name }) {
			h.link(link{name: name})
		}
	}
}

// link sets aside what the agent has made under the name.
func (h *home) link(wanted link) {
	switch target, err := h.root.Readlink(wanted.name); {
	case h.err != nil, target == wanted.target:
		return
	case err == nil:
		h.do(h.root.Remove(wanted.name))
	case !errors.Is(err, fs.ErrNotExist):
		h.do(h.root.Rename(wanted.name, wanted.name+".replaced-"+rand.Text()[:8]))
	}
	if wanted.target != "" {
		h.do(h.root.MkdirAll(filepath.Dir(wanted.name), 0o700))
		if err := h.root.Symlink(wanted.target, wanted.name); !errors.Is(err, fs.ErrExist) { // another run was faster
			h.do(err)
		}
	}
}

// put stores a file of the agent's settings, with placeholders for any brokered key.
func (h *home) put(name string, content []byte) {
	if h.err == nil {
		h.err = safefile.Put(h.root, filepath.Join(h.settings, name), []byte(h.run.Conceal(string(content))), 0o600)
	}
}

// copyLogin copies each login once, since the agent then refreshes its copy.
func (h *home) copyLogin() {
	if !h.hasLogin || h.userLogin == nil {
		return
	}
	record, digest := filepath.Join(h.private, "../login"), []byte(safefile.RecordName(string(h.userLogin)))
	if copied, _ := safefile.Read(record, maxFile); !bytes.Equal(copied, digest) || !h.adapter.isLogin(h.readPrivate(h.login.file)) {
		h.put(h.login.file, h.userLogin)
		h.do(safefile.WriteState(record, digest))
	}
}
