package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The Go API is tested by the module in testdata/embedder, which sees only what any
// other module would. Each of its tests runs here in a world of its own.
const embedderSource = "testdata/embedder"

// buildEmbedder builds offline. The module gets this one's requirements, and this
// one through a replace directive.
var buildEmbedder = sync.OnceValues(func() (dir string, err error) {
	dir = filepath.Join(filepath.Dir(harness.HelperPath()), "embedder")
	root, rootErr := filepath.Abs("..")
	requirements, modErr := os.ReadFile("../go.mod")
	sums, sumErr := os.ReadFile("../go.sum")
	const module = "github.com/sbx-run/sbx"
	requirements = bytes.Replace(requirements, []byte("module "+module), []byte("module example.com/embedder"), 1)
	requirements = fmt.Appendf(requirements, "require %s v0.0.0\nreplace %[1]s => %q\n", module, root)
	if err := errors.Join(rootErr, modErr, sumErr, os.CopyFS(dir, os.DirFS(embedderSource)),
		os.WriteFile(dir+"/go.mod", requirements, 0o644), os.WriteFile(dir+"/go.sum", sums, 0o644)); err != nil {
		return "", err
	}
	for _, args := range []string{"test -c -o embedder .", "build -o importing -tags importing ./state", "build -o plain ./state"} {
		build := exec.Command("go", strings.Fields(args)...)
		build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go %s: %w\n%s", args, err, output)
		}
	}
	return dir, nil
})

func embedderProgram(t *testing.T, name string) string {
	t.Helper()
	dir, err := buildEmbedder()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

func embedderTest(t *testing.T, name string) []string {
	return []string{embedderProgram(t, "embedder"), "-test.v", "-test.run=^" + name + "$"}
}

func wantPassed(t *testing.T, result harness.Result, name string) {
	t.Helper()
	if result.Code != 0 || !strings.Contains(result.Stdout, "--- PASS: "+name+" ") {
		t.Fatalf("status %d\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
	result.Quiet() // the library prints nothing
}

// eachEmbedderTest runs test for each of the tests in a file of the embedder.
func eachEmbedderTest(t *testing.T, file string, test func(t *testing.T, w *harness.World, name string)) {
	source, err := os.ReadFile(filepath.Join(embedderSource, file))
	names := regexp.MustCompile(`(?m)^func (Test\w+)\(t `).FindAllSubmatch(source, -1)
	if len(names) == 0 {
		t.Fatalf("%s has no tests (error: %v)", file, err)
	}
	for _, match := range names {
		name := string(match[1])
		t.Run(strings.TrimPrefix(name, "Test"), func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				w.Need("bash", "git", "curl")
				test(t, w, name)
			})
		})
	}
}

func TestGoAPI(t *testing.T) {
	for _, file := range []string{"cmd_test.go", "policy_test.go"} {
		eachEmbedderTest(t, file, func(t *testing.T, w *harness.World, name string) {
			wantPassed(t, w.Run(w.Command(embedderTest(t, name)...)), name)
		})
	}
}

// A command behaves the same when the program that embeds sbx is itself confined.
func TestGoAPIInsideASandbox(t *testing.T) {
	for _, file := range []string{"cmd_test.go", "nested_test.go"} {
		eachEmbedderTest(t, file, func(t *testing.T, w *harness.World, name string) {
			w = w.With("--quiet", "--allow-read", embedderProgram(t, "embedder"), "--deny-write", "infra")
			w.Mkdir("infra")
			wantPassed(t, w.Exec(embedderTest(t, name)...), name)
		})
	}
}

func TestGoAPILeavesTheTerminalAlone(t *testing.T) {
	eachEmbedderTest(t, "terminal_test.go", func(t *testing.T, w *harness.World, name string) {
		terminal, tty, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		defer tty.Close()
		if _, err := terminal.WriteString("y\n"); err != nil {
			t.Fatal(err)
		}
		cmd := w.Command(embedderTest(t, name)...)
		cmd.Stdin, cmd.SysProcAttr.Setctty = tty, true
		wantPassed(t, w.Run(cmd), name)
	})
}

func TestGoAPIWithoutInit(t *testing.T) {
	w := harness.New(t).WithEnv("EMBEDDER_FORGETS_INIT=1")
	wantPassed(t, w.Run(w.Command(embedderTest(t, "TestInitWasForgotten")...)), "TestInitWasForgotten")
}
