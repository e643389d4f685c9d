// Package outfile writes a file that the user named, after a sandboxed command
// has had the chance to put links in its way.
package outfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/profile/access"
)

// File is a destination that was chosen before the command ran. It is either a
// name below a directory that is held open, or an open stream.
type File struct {
	root   *os.Root
	name   string
	stream *os.File
}

// Reserve checks that path can be written and pins where it is. It creates
// nothing. The caller calls Close.
func Reserve(path, workspace string) (*File, error) {
	file, err := reserve(path, workspace)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return file, nil
}

func reserve(path, workspace string) (*File, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if err == nil && info.IsDir() {
		return nil, unix.EISDIR
	}
	if err == nil && isStream(path, info, workspace) {
		stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		return &File{stream: stream}, err
	}
	// Starting from the workspace refuses a link that leaves it, and lets the
	// command remove and remake the file's directory.
	base := filepath.Dir(path)
	if access.Within(path, workspace) {
		base = workspace
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	name := strings.TrimPrefix(path[len(base):], "/")
	if _, err = root.Stat(filepath.Dir(name)); err == nil {
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &File{root: root, name: name}, nil
}

// absolute starts from the real working directory: $PWD may spell it through a
// link, and the workspace is spelled without any.
func absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	dir, err := unix.Getwd()
	return filepath.Join(dir, path), err
}

// isStream recognises /dev/stderr, /dev/fd/3, a FIFO and the like.
func isStream(path string, info fs.FileInfo, workspace string) bool {
	if info.Mode().IsRegular() || access.Within(path, workspace) {
		return false
	}
	dir := filepath.Dir(path)
	return info.Mode()&fs.ModeSymlink == 0 || dir == "/dev" || dir == "/dev/fd" || dir == "/proc/self/fd"
}

// Write stores content. It replaces whatever has the file's name, and never
// writes through a symbolic or hard link.
func (f *File) Write(content []byte) error {
	if f.stream != nil {
		_, err := f.stream.Write(content)
		return err
	}
	temp := filepath.Join(filepath.Dir(f.name), ".sbx-"+rand.Text())
	file, err := f.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		_, err = file.Write(content)
		if err = errors.Join(err, file.Close()); err == nil {
			err = f.root.Rename(temp, f.name)
		}
	}
	if err != nil {
		_ = f.root.Remove(temp)
		return fmt.Errorf("cannot write %s: %w", filepath.Join(f.root.Name(), f.name), err)
	}
	return nil
}

// Close releases the destination.
func (f *File) Close() {
	if f.stream != nil {
		_ = f.stream.Close()
	} else {
		_ = f.root.Close()
	}
}
