package profile

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// TestResolveMatchesTheKernel shares one resolver between many paths, as Load does.
func TestResolveMatchesTheKernel(t *testing.T) {
	f := newFixture(t)
	f.touch("a/a/f", "a/f", "ab/f")
	f.link("l", "a/a")
	f.link("a/l", "../ab")
	f.link("a/a/l", f.path("l/.."))
	f.link("ab/l", "absent")
	f.link("ab/a", "a")
	parts := []string{"a", "a", "ab", "l", "l", "f", "..", ".", ""}
	random := rand.New(rand.NewPCG(5, 6))
	r := newResolver("")
	found := 0
	for range 5000 {
		path := f.app
		for range 1 + random.IntN(5) {
			path += "/" + parts[random.IntN(len(parts))]
		}
		got, err := r.follow(path)
		want, statErr := os.Stat(path)
		if statErr != nil {
			continue
		}
		found++
		info, _ := os.Lstat(got.Path)
		if err != nil || !got.Exists || !os.SameFile(info, want) || strings.Contains(got.Path+"/", "/l/") || got.Path != f.path(got.Path) {
			t.Fatalf("%s resolves to %+v, %v", path, got, err)
		}
	}
	if found < 1000 {
		t.Errorf("only %d of the paths exist", found)
	}
}
