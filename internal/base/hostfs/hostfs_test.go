package hostfs

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolveAgreesWithEvalSymlinks(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	root += strings.Repeat("/x", 4) // so that no path climbs out
	if err := os.MkdirAll(root+"/a/b", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"deep": "a/b/", "a/up": "..", "a/b/abs": root + "//deep", "loop": "a/up/loop", "a/dangling": "x"} {
		if err := os.Symlink(target, root+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	names := []string{"a", "b", "deep", "up", "abs", "loop", "dangling", ".", "..", ""}
	random, resolver := rand.New(rand.NewPCG(1, 2)), NewResolver()
	for range 3000 {
		path := root
		for range random.IntN(5) {
			path += "/" + names[random.IntN(len(names))]
		}
		want, _ := filepath.EvalSymlinks(path)
		if got, _ := resolver.Resolve(path); got != want {
			t.Fatalf("%s: got %q, want %q", path, got, want)
		}
	}
	if _, err := NewResolver(root + "/a/b").Resolve(root + "/deep/abs/."); !errors.Is(err, ErrPlanted) {
		t.Errorf("through an untrusted link: %v", err)
	}
}

func TestReplaceNeverWritesThroughALink(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.WriteFile("victim", []byte("old"), 0o600), root.Symlink("victim", "link"), Replace(root, "link", []byte("new"), 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"victim": "old", "link": "new"} {
		if got, err := ReadFile(dir+"/"+name, 3); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	if _, err := ReadFile(dir+"/link", 2); err == nil {
		t.Error("read past the limit")
	}
}
