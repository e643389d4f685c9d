// Package tempdir clears away a directory in which a command has written.
package tempdir

import (
	"io/fs"
	"os"
	"syscall"
)

// Remove removes dir, whatever modes and flags a command left in it, and never
// follows a link out. The caller vouches that dir itself is no link.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = os.Chmod(dir, 0o700)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			unlock(root, name, entry.IsDir())
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// unlock leaves a file's mode alone, as it may have a hard link in the workspace.
func unlock(root *os.Root, name string, isDir bool) {
	if file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		clearFlags(file)
		_ = file.Close()
	}
	if isDir {
		_ = root.Chmod(name, 0o700)
	}
}
