package safefile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// NewFile is what [Replace] puts at a name.
type NewFile struct {
	Content []byte
	// Mode is the exact mode. Zero means 0666 less the umask.
	Mode fs.FileMode
	// Like, if set, is a file whose owner the new one gets when root makes it.
	Like fs.FileInfo
	// Sync makes the content reach the disk before the name does.
	Sync bool
	// Staging is the name under which the file is prepared. Give one that is
	// protected if a command that is still running could swap a random one.
	Staging string
}

// Replace makes name below root a new file, whole or not at all. Whatever had
// the name is replaced, never opened.
func Replace(root *os.Root, name string, file NewFile) error {
	staging := file.Staging
	if staging == "" {
		staging = filepath.Join(filepath.Dir(name), ".sbx-"+rand.Text())
	}
	mode := file.Mode
	if mode == 0 {
		mode = 0o666
	}
	out, err := root.OpenFile(staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(file.fill(out), out.Close()); err == nil {
		err = root.Rename(staging, name)
	}
	if err != nil {
		_ = root.Remove(staging) // the first error is the one to report
	}
	return err
}

func (f NewFile) fill(out *os.File) error {
	_, err := out.Write(f.Content)
	if err == nil && f.Mode != 0 {
		err = out.Chmod(f.Mode)
	}
	if err == nil && f.Like != nil && os.Geteuid() == 0 {
		err = out.Chown(Owner(f.Like))
	}
	if err == nil && f.Sync {
		err = out.Sync()
	}
	return err
}

// Put is [Replace] for one of sbx's own files. It makes the directories on the
// way, for the user alone.
func Put(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return Replace(root, name, NewFile{Content: content, Mode: mode})
}

// Write is [Replace] for a resolved path, whose directory must exist. It fails
// if there is a link on the way to that directory.
func Write(resolved string, file NewFile) error {
	dir, err := OpenRoot(filepath.Dir(resolved))
	if err != nil {
		return err
	}
	defer dir.Close()
	return Replace(dir, filepath.Base(resolved), file)
}

// MakeDirs is os.MkdirAll for a resolved path. It follows no link.
func MakeDirs(resolved string, mode fs.FileMode) error {
	if dir, err := Open(resolved, os.O_RDONLY|unix.O_DIRECTORY); err == nil {
		return dir.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDirs(paths.Parent(resolved), mode); err != nil {
		return err
	}
	parent, err := OpenRoot(paths.Parent(resolved))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := parent.Mkdir(filepath.Base(resolved), mode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
