package profile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

// fixture is a scratch home with a repository at ~/app. Relative paths start there.
type fixture struct {
	testing.TB
	Options
	root, home, app string
}

const (
	userPolicy   = "~/.config/sbx/policy.yaml"
	systemPolicy = "../../system.yaml"
)

func newFixture(t testing.TB) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{TB: t, root: root, home: root + "/dev", app: root + "/dev/app"}
	f.Options = Options{Dir: f.app, Environ: []string{"HOME=" + f.home}, SystemPolicy: f.path(systemPolicy)}
	f.mkdir(".git")
	return f
}

func (f *fixture) path(path string) string { return filepath.Clean(absolute(path, f.app, f.home)) }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) mkdir(path string) { f.must(os.MkdirAll(f.path(path), 0o755)) }

func (f *fixture) write(path, content string) {
	f.mkdir(filepath.Dir(f.path(path)))
	f.must(os.WriteFile(f.path(path), []byte(content), 0o644))
}

func (f *fixture) touch(paths ...string) {
	for _, path := range paths {
		f.write(path, "")
	}
}

func (f *fixture) link(path, target string) {
	f.mkdir(filepath.Dir(f.path(path)))
	f.must(os.Symlink(target, f.path(path)))
}

func (f *fixture) dirs() Dirs {
	dirs, err := UserDirs(f.Environ)
	f.must(err)
	return dirs
}

// trusted writes the workspace's policy and approves it.
func (f *fixture) trusted(content string) {
	f.write(FileName, content)
	f.must(Trust(f.dirs(), f.app, []byte(content)))
}

func (f *fixture) load() *Profile {
	f.Helper()
	p, err := Load(f.Options)
	f.must(err)
	return p
}

func (f *fixture) refused(texts ...string) {
	f.Helper()
	_, err := Load(f.Options)
	wantError(f, err, texts...)
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("error %q lacks %q", err, text)
		}
	}
}

// wantAccess loads the policy and checks that each path has the access "rw", "r" or "".
func (f *fixture) wantAccess(want string, paths ...string) {
	f.Helper()
	p := f.load()
	for _, path := range paths {
		read, write := p.DecidePath(access.Read, f.path(path)), p.DecidePath(access.Write, f.path(path))
		if read.Allowed != (want != "") || write.Allowed != (want == "rw") {
			f.Errorf("%s: want %q, but read is %t by %s and write is %t by %s", path, want, read.Allowed, read.Rule, write.Allowed, write.Rule)
		}
	}
}

func connect(t testing.TB, p *Profile, target string) ConnectVerdict {
	t.Helper()
	host, port, err := ParseHostPort(target)
	if err != nil {
		t.Fatal(err)
	}
	return p.DecideConnect(host, port)
}
