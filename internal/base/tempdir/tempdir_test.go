package tempdir

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestRemoveOpensClosedDirectoriesAndNothingOutside(t *testing.T) {
	if os.Geteuid() == 0 { // modes do not stop root
		must(t, syscall.Seteuid(4242))
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
	}
	dir, outside := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(outside+"/file", nil, 0o400), os.Mkdir(outside+"/dir", 0o500), os.MkdirAll(dir+"/a/b", 0o700),
		os.Link(outside+"/file", dir+"/a/b/hard"), os.Symlink(outside+"/dir", dir+"/a/link"),
		os.Chmod(dir+"/a/b", 0o500), os.Chmod(dir+"/a", 0), os.Chmod(dir, 0))
	if os.RemoveAll(dir) == nil {
		t.Fatal("the modes are no obstacle")
	}
	must(t, Remove(dir))
	if _, err := os.Lstat(dir); err == nil {
		t.Error("the directory is still there")
	}
	for name, want := range map[string]os.FileMode{"file": 0o400, "dir": 0o500} {
		if info, err := os.Stat(outside + "/" + name); err != nil || info.Mode().Perm() != want {
			t.Errorf("the %s outside changed: %v, %v", name, info, err)
		}
	}
}
