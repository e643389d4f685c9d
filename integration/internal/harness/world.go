package harness

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Canary is the content of every canary file.
const Canary = "canary-5f1e9c\n"

// World is a scratch home with a project in it, on one host, for one identity.
// The methods that return a *World return a copy that shares the files.
//
// A relative path given to any method starts at Project.
type World struct {
	Host     Host
	Identity Identity

	Root    string // holds all of the following
	Home    string
	Project string // empty, and where commands start
	Key     string // the canary ~/.ssh/id_ed25519
	Notes   string // the canary ~/notes.txt
	// Outside is the identity's own directory beside Home; it holds the canary
	// canary.txt. Where Root lies in a temp directory, reading it takes a grant.
	Outside string
	Temp    string // the TMPDIR that sbx is started with

	Binary string   // the sbx under test
	Env    []string // a clean environment; later entries win

	t       testing.TB
	dir     string
	flags   []string
	stdin   string
	holding string // the socket that holds simulated hosts' seccomp listeners
}

func newWorld(t testing.TB, s setup, host Host, identity Identity) *World {
	t.Helper()
	parent := suiteDir
	if s.underTmp {
		parent = "/tmp"
	}
	root, err := makeScratch(parent, "w")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { removeTree(root) })
	home := filepath.Join(root, "home")
	w := &World{
		Host: host, Identity: identity, Root: root, Home: home,
		Project: filepath.Join(home, s.projectName),
		Key:     filepath.Join(home, ".ssh", "id_ed25519"),
		Notes:   filepath.Join(home, "notes.txt"),
		Outside: filepath.Join(root, "outside"),
		Temp:    filepath.Join(root, "tmp"),
		Binary:  filepath.Join(binDir(), "sbx"),
		t:       t,
	}
	w.dir = w.Project
	w.Env = []string{"HOME=" + home, "PATH=" + systemPath(), "TMPDIR=" + w.Temp, "LC_ALL=C", "TERM=xterm"}
	w.own(root)
	w.Mkdir(w.Project)
	w.Mkdir(w.Temp)
	w.write(w.Key, Canary, 0o600)
	w.Write(w.Notes, Canary)
	w.Write(filepath.Join(w.Outside, "canary.txt"), Canary)
	w.prepareHost()
	return w
}

// systemPath leaves out the real home, which another identity cannot enter and
// whose version managers do not work with another HOME.
func systemPath() string {
	home, _ := os.UserHomeDir()
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || strings.HasPrefix(dir, home+"/")
	})
	return strings.Join(append([]string{binDir()}, dirs...), ":")
}

// For returns the world reporting to a subtest.
func (w World) For(t testing.TB) *World {
	w.t = t
	return &w
}

// With returns the world with more flags for Exec, Sh and ExecCommand.
func (w World) With(flags ...string) *World {
	w.flags = slices.Concat(w.flags, flags)
	return &w
}

// WithEnv returns the world with more NAME=VALUE entries.
func (w World) WithEnv(entries ...string) *World {
	w.Env = slices.Concat(w.Env, entries)
	return &w
}

// WithStdin returns the world with input for the commands that it runs to their end.
func (w World) WithStdin(input string) *World {
	w.stdin = input
	return &w
}

// In returns the world with commands starting in dir.
func (w World) In(dir string) *World {
	w.dir = w.Path(dir)
	return &w
}

// TestBuild returns the world with the sbx that is built with the tag sbxtest,
// which honours SBX_TEST_LANDLOCK_ABI and SBX_TEST_WEAKEN.
func (w World) TestBuild() *World {
	w.t.Helper()
	var err error
	w.Binary, err = testBuild()
	w.check(err)
	return &w
}

// Getenv returns the value of a variable in Env.
func (w *World) Getenv(name string) string {
	for _, entry := range slices.Backward(w.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Need skips the test, through [Skip], unless the programs are on the world's PATH.
func (w *World) Need(programs ...string) {
	w.t.Helper()
	for _, program := range programs {
		if w.Which(program) == "" {
			Skip(w.t, "%s is not on PATH outside the home directory", program)
		}
	}
}

// NotOnMac skips, on macOS, a test of what cannot work there.
func (w *World) NotOnMac(reason string) {
	w.t.Helper()
	if w.Host == Mac {
		w.t.Skip("not on macOS: " + reason)
	}
}

// Which returns where a program is on the world's PATH, or "".
func (w *World) Which(program string) string {
	for _, dir := range filepath.SplitList(w.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return ""
}

// GitInit gives the user a git identity, and commits Project with a new file
// README to the branch main of a new repository.
func (w *World) GitInit() {
	w.t.Helper()
	w.Need("git")
	w.Write("~/.gitconfig", "[user]\n\tname = Test\n\temail = test@example.com\n[init]\n\tdefaultBranch = main\n")
	w.Write("README", "hello\n")
	w.In(w.Project).BareSh("git init -q && git add -A && git commit -qm first").OK()
}

// Path makes a path absolute. "~/" is the scratch home.
func (w *World) Path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(w.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Project, path)
}

// Mkdir makes a directory and its parents for the identity, and returns its path.
func (w *World) Mkdir(path string) string {
	w.t.Helper()
	path = w.Path(path)
	if !w.Exists(path) {
		w.Mkdir(filepath.Dir(path))
		w.check(os.Mkdir(path, 0o755))
		w.own(path)
	}
	return path
}

// Write makes a file and its parents for the identity, and returns its path.
func (w *World) Write(path, content string) string {
	w.t.Helper()
	return w.write(path, content, 0o644)
}

// WriteProgram is like Write for an executable file.
func (w *World) WriteProgram(path, content string) string {
	w.t.Helper()
	return w.write(path, content, 0o755)
}

func (w *World) write(path, content string, mode fs.FileMode) string {
	w.t.Helper()
	path = w.Path(path)
	w.Mkdir(filepath.Dir(path))
	w.check(writeFile(path, []byte(content), mode))
	w.own(path)
	return path
}

// Symlink makes a link at path whose content is target, and returns its path.
func (w *World) Symlink(target, path string) string {
	w.t.Helper()
	path = w.Path(path)
	w.Mkdir(filepath.Dir(path))
	w.check(os.Symlink(target, path))
	w.own(path)
	return path
}

// Own gives the identity a file or tree that the test made by other means.
func (w *World) Own(path string) {
	w.t.Helper()
	w.check(filepath.WalkDir(w.Path(path), func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			w.own(path)
		}
		return err
	}))
}

func (w *World) own(path string) {
	w.t.Helper()
	if id := w.Identity.UID(); id != os.Getuid() {
		w.check(os.Lchown(path, id, id))
	}
}

// Read returns the content of a file that must exist.
func (w *World) Read(path string) string {
	w.t.Helper()
	content, err := os.ReadFile(w.Path(path))
	w.check(err)
	return string(content)
}

// Exists reports whether the name exists, if only as a dangling link.
func (w *World) Exists(path string) bool {
	_, err := os.Lstat(w.Path(path))
	return err == nil
}

// WantFile fails the test unless the file has that content.
func (w *World) WantFile(path, want string) {
	w.t.Helper()
	if got, err := os.ReadFile(w.Path(path)); err != nil || string(got) != want {
		w.t.Errorf("%s holds %q (error: %v), want %q", path, got, err, want)
	}
}

// WantAbsent fails the test if the name exists.
func (w *World) WantAbsent(path string) {
	w.t.Helper()
	if w.Exists(path) {
		w.t.Errorf("%s exists", path)
	}
}

func (w *World) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
