// Package harness runs the built sbx binary in scratch homes, on simulated
// hosts and as different users.
//
// The test binary has two more roles, chosen by the name it is started under:
// the launcher, which becomes a simulated host and user and then executes a
// program, and the helper, which runs a function given to [Register].
package harness

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

// The settings, which docs/development.md describes.
const (
	envBinary     = "SBX_TEST_BINARY"
	envTestBuild  = "SBX_TEST_BINARY_SBXTEST"
	envHosts      = "SBX_TEST_HOSTS"
	envIdentities = "SBX_TEST_IDENTITIES"
	envNoSkip     = "SBX_TEST_NO_SKIP"
	envScratch    = "SBX_TEST_SCRATCH"
	envTimeout    = "SBX_TEST_TIMEOUT"
)

// Helper is the name on every world's PATH that runs registered functions.
const Helper = "testhelper"

const launcher = "testlauncher"

// suiteDir holds the programs and, by default, the worlds.
var suiteDir string

var helpers = map[string]func(args []string) int{}

// Register makes "testhelper NAME ARG..." run main and exit with its result.
// Call it from init.
func Register(name string, main func(args []string) int) {
	if helpers[name] != nil {
		panic("two helpers are named " + name)
	}
	helpers[name] = main
}

// Main is the body of TestMain.
func Main(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case launcher:
		die(launch(os.Args[1:]))
	case Helper:
		if len(os.Args) < 2 || helpers[os.Args[1]] == nil {
			die(fmt.Errorf("no such helper: %q", os.Args[1:]))
		}
		syscall.Exit(helpers[os.Args[1]](os.Args[2:]))
	}
	if err := setUp(); err != nil {
		removeTree(suiteDir)
		die(err)
	}
	status := m.Run()
	removeTree(suiteDir)
	os.Exit(status)
}

// statusBroken is the exit status of a harness that could not do its part.
const statusBroken = 99

func die(err error) {
	fmt.Fprintln(os.Stderr, "harness:", err)
	os.Exit(statusBroken)
}

func setUp() (err error) {
	// Worlds must not depend on the umask or descriptors of whoever runs the tests.
	syscall.Umask(0o022)
	for fd := 3; fd < 1024; fd++ {
		syscall.CloseOnExec(fd)
	}
	if err := checkSelection(); err != nil {
		return err
	}
	if suiteDir, err = makeSuiteDir(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := copyProgram(self, HelperPath()); err != nil {
		return err
	}
	if err := os.Link(HelperPath(), filepath.Join(suiteDir, launcher)); err != nil {
		return err
	}
	return provide(filepath.Join(binDir(), "sbx"), envBinary, "")
}

// makeSuiteDir prefers a place that sbx does not hide anyway, so that a scratch
// home is hidden for being a home. Only root can write to such a place.
func makeSuiteDir() (string, error) {
	parents := []string{"/srv", "/var/tmp"}
	if chosen := os.Getenv(envScratch); chosen != "" {
		parents = []string{chosen}
	}
	var failures error
	for _, parent := range parents {
		dir, err := makeScratch(parent, "sbxtest")
		if err == nil {
			return dir, nil
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("%w\nset %s to a writable directory outside /tmp", failures, envScratch)
}

func makeScratch(parent, prefix string) (string, error) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

func binDir() string { return filepath.Join(suiteDir, "bin") }

// HelperPath is where the helper program is.
func HelperPath() string { return filepath.Join(binDir(), Helper) }

var testBuild = sync.OnceValues(func() (string, error) {
	path := filepath.Join(suiteDir, "testbuild", "sbx")
	return path, provide(path, envTestBuild, "sbxtest")
})

// provide puts sbx at path: the binary that the setting names, or a fresh build.
func provide(path, setting, tags string) error {
	if prebuilt := os.Getenv(setting); prebuilt != "" {
		return copyProgram(prebuilt, path)
	}
	// It is installed as a copy: the linker's own file is cached in a way that starts more slowly.
	built := path + ".built"
	build := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-tags="+tags, "-o", built, "github.com/sbx-run/sbx/cmd/sbx")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building sbx: %w\n%s", err, output)
	}
	return errors.Join(copyProgram(built, path), os.Remove(built))
}

// copyProgram copies as install(1) does. It holds the lock for writeFile's reason.
func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// writeFile keeps other tests from forking meanwhile. Their child would hold
// the file open for writing, and executing it would fail with ETXTBSY.
func writeFile(path string, content []byte, mode fs.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, mode)
}

// removeTree also removes directories that a test left without permissions.
func removeTree(root string) {
	if os.RemoveAll(root) == nil {
		return
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(root); err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
	}
}

// Skip skips a test because something could be installed or enabled and is
// not. With SBX_TEST_NO_SKIP set, it fails the test.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv(envNoSkip) != "" {
		t.Fatalf("%s is set, but: %s", envNoSkip, fmt.Sprintf(format, args...))
	}
	t.Skipf(format, args...)
}

// Patience is how long anything may take before it counts as hung.
func Patience() time.Duration {
	if chosen, err := time.ParseDuration(os.Getenv(envTimeout)); err == nil {
		return chosen
	}
	return 2 * time.Minute
}

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience()); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
