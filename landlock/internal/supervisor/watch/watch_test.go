package watch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func watching(key func(string) string) (*Names, *[]string) {
	got := new([]string)
	return New([]string{".git", "HEAD"}, key, func(path string) { *got = append(*got, path) }), got
}

func same(path string) string { return path }

func want(t *testing.T, got *[]string, paths ...string) {
	t.Helper()
	if !slices.Equal(*got, paths) {
		t.Errorf("got %q, want %q", *got, paths)
	}
	*got = nil
}

func TestEachPathIsReportedOnceUpToItsLastWatchedName(t *testing.T) {
	w, got := watching(same)
	for _, path := range []string{"/w/a/.git/hooks/x", "/w/a/.git", "/w/b/HEAD", "/w/a/.git/logs/HEAD", "/w/.github/x", "/w/head", "pipe:[1]"} {
		w.Touched(path)
	}
	want(t, got, "/w/a/.git", "/w/b/HEAD", "/w/a/.git/logs/HEAD")
}

func TestRenameReportsOnlyWhatIsBelowIt(t *testing.T) {
	w, got := watching(strings.ToLower)
	for _, path := range []string{"/w/a/B/.GIT", "/w/a.b/.git", "/w/a0/.git"} {
		w.Touched(path)
	}
	*got = nil
	w.Moved("/W/A", "/w/x/y")
	w.Moved("/w/x", "/z")
	w.Moved("/w/other", "/w/head")
	want(t, got, "/w/x/y/B/.GIT", "/z/y/B/.GIT", "/w/head")
	w.Vacated("/w/x")
	w.Moved("/w/x", "/again")
	want(t, got)
}

func TestOnlyPathsThatStayCanOverflow(t *testing.T) {
	const small = 32 << 10
	dir, long := t.TempDir(), strings.Repeat("x", 200)
	w, got := watching(same)
	w.maxBytes = small
	w.Touched(dir + "/.git")
	for i := range 3 * small / len(long) {
		w.Touched(fmt.Sprintf("%s/%s%d/.git", dir, long, i))
	}
	if slices.Contains(*got, "") || w.bytes > small+maxPath {
		t.Fatalf("removed directories overflowed: %d bytes", w.bytes)
	}
	*got = nil
	w.Moved(dir, "/moved")
	if !slices.Contains(*got, "/moved/.git") {
		t.Error("a path that stayed was forgotten")
	}

	w, got = watching(same)
	w.maxBytes = small
	dir += "/" + long
	for i := range 3 * small / len(dir) {
		if err := os.MkdirAll(fmt.Sprint(dir, "/", i), 0o700); err != nil {
			t.Fatal(err)
		}
		w.Touched(fmt.Sprint(dir, "/", i, "/.git"))
	}
	if lost := len(*got) - len(slices.DeleteFunc(*got, func(path string) bool { return path == "" })); lost != 1 || w.bytes > small+maxPath {
		t.Errorf("overflow was reported %d times, with %d bytes held", lost, w.bytes)
	}
}
