package safefile

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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
	random, resolver := rand.New(rand.NewPCG(1, 2)), NewResolver("")
	for range 3000 {
		path := root
		for range random.IntN(5) {
			path += "/" + names[random.IntN(len(names))]
		}
		want, _ := filepath.EvalSymlinks(path)
		if got, _ := resolver.Resolve(path); want != "" && (!got.Exists || got.Path != want) {
			t.Fatalf("%s: got %+v, want %q", path, got, want)
		}
	}
	_, err := NewResolver("", root+"/a").Resolve(root + "/a/up/.")
	if planted, ok := errors.AsType[*PlantedError](err); !ok || planted.Link != root+"/a/up" || planted.Target != root {
		t.Errorf("out of a distrusted directory: %v", err)
	}
}

func TestOpenFollowsNoLink(t *testing.T) {
	dir := scratch(t)
	must(t, os.Mkdir(dir+"/real", 0o700), os.WriteFile(dir+"/real/file", []byte("x"), 0o600), os.Symlink("real", dir+"/link"),
		os.Symlink("file", dir+"/real/link"), syscall.Mkfifo(dir+"/fifo", 0o600))
	if content, err := Read(dir+"/real/file", 1); string(content) != "x" {
		t.Errorf("got %q, %v", content, err)
	}
	for _, name := range []string{"link/file", "real/link", "fifo"} {
		if _, err := Read(dir+"/"+name, 1); err == nil {
			t.Errorf("read %s", name)
		}
	}
	if MakeDirs(dir+"/link/a/b", 0o700) == nil || Write(dir+"/link/a", NewFile{}) == nil || Exists(dir+"/real/a") {
		t.Error("wrote through a link")
	}
	must(t, MakeDirs(dir+"/real/a/b", 0o700), Write(dir+"/real/a/b/c", NewFile{}))
}

func TestReplaceNeverWritesThroughALink(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(root.WriteFile("victim", []byte("old"), 0o600), root.Symlink("victim", "link"), Replace(root, "link", NewFile{Content: []byte("new")})); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"victim": "old", "link": "new"} {
		if got, err := ReadFollowing(dir+"/"+name, 3); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	if _, err := ReadFollowing(dir+"/link", 2); err == nil {
		t.Error("read past the limit")
	}
}
