package safefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func scratch(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func TestWriteAfterTheCommandHasMeddled(t *testing.T) {
	for name, test := range map[string]struct {
		meddle  func(dir, victim string) error
		written bool
	}{
		"symbolic link": {func(dir, victim string) error { return os.Symlink(victim, dir+"/report") }, true},
		"hard link":     {func(dir, victim string) error { return os.Link(victim, dir+"/report") }, true},
		"remade parent": {func(dir, _ string) error { return errors.Join(os.Remove(dir), os.Mkdir(dir, 0o755)) }, true},
		"parent linked within the workspace": {func(dir, _ string) error {
			return errors.Join(os.Rename(dir, dir+"2"), os.Symlink("out2", dir))
		}, false},
		"linked parent": {func(dir, victim string) error {
			return errors.Join(os.Remove(dir), os.Symlink(filepath.Dir(victim), dir))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			workspace, victim := scratch(t), scratch(t)+"/report"
			dir := workspace + "/out"
			must(t, os.Mkdir(dir, 0o755), os.WriteFile(victim, []byte("old"), 0o644))
			file, err := NewResolver("", workspace).Reserve(dir + "/report")
			must(t, err)
			defer file.Close()
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				t.Errorf("Reserve made %v", entries)
			}
			must(t, test.meddle(dir, victim))

			err = file.Write([]byte("new"))
			if content, _ := os.ReadFile(dir + "/report"); (err == nil) != test.written || (string(content) == "new") != test.written {
				t.Errorf("content %q, error %v", content, err)
			}
			if content, _ := os.ReadFile(victim); string(content) != "old" {
				t.Errorf("the file outside holds %q", content)
			}
		})
	}
}

func TestReserveRefuses(t *testing.T) {
	workspace := scratch(t)
	must(t, os.Symlink(scratch(t), workspace+"/planted"))
	for _, name := range []string{"", "/missing/report", "/planted/report"} {
		if _, err := NewResolver("", workspace).Reserve(workspace + name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestWriteToADescriptor(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	file, err := NewResolver("").Reserve(fmt.Sprint("/dev/fd/", writer.Fd()))
	must(t, err)
	must(t, file.Write([]byte("new")), writer.Close())
	file.Close()
	if content, _ := io.ReadAll(reader); string(content) != "new" {
		t.Errorf("the pipe got %q", content)
	}
}
