// Package embedder uses sbx as another module would. Each test expects a scratch
// world of its own, which ../../goapi_test.go provides.
package embedder

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sbx-run/sbx"
)

const canary = "canary-5f1e9c\n"

func TestMain(m *testing.M) {
	if os.Getenv("EMBEDDER_FORGETS_INIT") == "" {
		sbx.Init()
	}
	os.Exit(m.Run())
}

func TestInitWasForgotten(t *testing.T) {
	if err := load(t, sbx.Options{}).Command(t.Context(), "touch", "ran").Run(); !errors.Is(err, sbx.ErrNotInitialized) {
		t.Errorf("got %v", err)
	}
	wantAbsent(t, "ran")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, options sbx.Options) *sbx.Policy {
	t.Helper()
	policy, err := sbx.Load(options)
	must(t, err)
	return policy
}

func inHome(name string) string { return filepath.Join(os.Getenv("HOME"), name) }

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}

// serve returns the address of a server on loopback, which no policy allows by default.
func serve(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served\n") }))
	server.Config.SetKeepAlivesEnabled(false) // an outer sandbox's proxy would keep its connection
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// bare runs a shell line with no sandbox, and returns its output.
func bare(t *testing.T, line string) string {
	t.Helper()
	out, err := exec.Command("bash", "-c", line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	return string(out)
}

func wantOutput(t *testing.T, cmd *sbx.Cmd, want string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%q: got %q and error %v, want %q", cmd.Args, out, err, want)
	}
}

// wantExit wants the error of a command that ran and ended with that status.
func wantExit(t *testing.T, err error, status int) *sbx.ExitError {
	t.Helper()
	exit, ok := errors.AsType[*sbx.ExitError](err)
	if !ok || exit.ExitCode() != status {
		t.Fatalf("got %v, want status %d", err, status)
	}
	return exit
}
