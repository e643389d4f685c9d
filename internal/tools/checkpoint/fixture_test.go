package checkpoint

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// fixture is a scratch home with a workspace in it.
type fixture struct {
	*Workspace
	t    testing.TB
	home string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t testing.TB) *fixture {
	home, err := os.MkdirTemp("", "checkpoint")
	must(t, err)
	home, err = filepath.EvalSymlinks(home)
	must(t, err)
	t.Cleanup(func() {
		describe(t, home, false)
		must(t, os.RemoveAll(home))
	})
	must(t, os.Mkdir(home+"/project", 0o755))
	return &fixture{openAt(home), t, home}
}

func openAt(home string) *Workspace { return openIn(home, home+"/project") }

func openIn(home, root string) *Workspace {
	rules := access.NewRules([]access.Rule{{Path: root, Effect: access.AllowWrite, Class: access.Named}}, false)
	w := Open(&profile.Profile{Workspace: root, Dirs: profile.Dirs{Home: home, State: home + "/state"}, Files: rules}, nil)
	w.store.flush = func(string) error { return nil }
	return w
}

// asUser drops root's right to ignore permissions for the rest of the test.
func asUser(t *testing.T) {
	if os.Geteuid() == 0 {
		must(t, syscall.Seteuid(4242))
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
	}
}

func (f *fixture) deny(effect access.Effect, path string) {
	f.rules = f.rules.With(access.Rule{Path: filepath.Join(f.root, path), Effect: effect, Class: access.Named})
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = f.root
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + f.home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=dev", "GIT_AUTHOR_EMAIL=dev@example.com", "GIT_COMMITTER_NAME=dev", "GIT_COMMITTER_EMAIL=dev@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) begin(command []string) (*Run, error) {
	return f.Begin(command, f.home+"/.config/git/ignore")
}

// around takes a checkpoint around damage.
func (f *fixture) around(damage func()) int {
	f.t.Helper()
	run, err := f.begin([]string{"command"})
	must(f.t, err)
	damage()
	must(f.t, run.Finish(0))
	return run.ID()
}

func (f *fixture) run(script string) int {
	f.t.Helper()
	return f.around(func() { f.sh(script) })
}

func (f *fixture) tryUndo(id int, force bool, paths ...string) (*Plan, error) {
	for i, path := range paths {
		paths[i] = filepath.Join(f.root, path)
	}
	plan, err := f.PlanUndo(id, paths)
	if err == nil {
		_, err = f.Undo(plan, force)
	}
	return plan, err
}

func (f *fixture) undo(id int, paths ...string) *Plan {
	f.t.Helper()
	plan, err := f.tryUndo(id, false, paths...)
	must(f.t, err)
	return plan
}

func (f *fixture) changes(id int) *Report {
	f.t.Helper()
	report, err := f.Changes(id, true)
	must(f.t, err)
	return report
}

// wantChanged compares the latest report with words such as "M:a.txt".
func (f *fixture) wantChanged(want string) {
	f.t.Helper()
	var got []string
	for _, c := range f.changes(Latest).Changes {
		got = append(got, strings.ToUpper(c.Status[:1])+":"+c.Path)
	}
	if !slices.Equal(got, strings.Fields(want)) {
		f.t.Errorf("changed %q, want %q", got, want)
	}
}

func (f *fixture) wantFile(path, want string) {
	f.t.Helper()
	if got, err := os.ReadFile(filepath.Join(f.root, path)); err != nil || string(got) != want {
		f.t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantText(t testing.TB, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Errorf("missing %q in:\n%s", text, got)
		}
	}
}

// picture is a tree as seen by code that shares nothing with the scanner.
type picture map[string]string

func (f *fixture) picture() picture { return describe(f.t, f.root, true) }

// describe opens up what the owner cannot read, and closes it again if asked.
func describe(t testing.TB, root string, restoreModes bool) picture {
	seen := picture{}
	var walk func(path string)
	walk = func(path string) {
		info, err := os.Lstat(path)
		must(t, err)
		if info.Mode()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o500 != 0o500 && (info.IsDir() || info.Mode()&0o400 == 0) || !restoreModes && info.IsDir() {
			must(t, os.Chmod(path, 0o700))
			if restoreModes {
				defer func() { must(t, os.Chmod(path, info.Mode())) }()
			}
		}
		content := ""
		switch {
		case info.IsDir():
			entries, err := os.ReadDir(path)
			must(t, err)
			for _, e := range entries {
				walk(path + "/" + e.Name())
			}
		case info.Mode()&fs.ModeSymlink != 0:
			content, err = os.Readlink(path)
		case info.Mode().IsRegular() && restoreModes:
			var data []byte
			data, err = os.ReadFile(path)
			content = string(data)
		}
		must(t, err)
		seen[strings.TrimPrefix(path, root)] = fmt.Sprintf("%v %q", info.Mode(), content)
	}
	walk(root)
	return seen
}

func (f *fixture) wantPicture(when string, want picture) {
	f.t.Helper()
	got := f.picture()
	if maps.Equal(got, want) {
		return
	}
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] {
			f.t.Errorf("%s: %q is %.80s, want %.80s", when, path, got[path], want[path])
		}
	}
	f.t.FailNow()
}
