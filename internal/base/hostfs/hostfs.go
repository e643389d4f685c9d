// Package hostfs reads and writes host files that a sandboxed command may have
// tampered with. A planted FIFO or huge file cannot stall it, and a planted
// link cannot redirect a write.
package hostfs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrNotRegular is the error for a directory, FIFO, socket or device.
var ErrNotRegular = errors.New("not a regular file")

// Absent reports whether err means that nothing is at the path.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Exists reports whether anything, even a dangling link, is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsDir reports whether path leads to a directory.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// ReadFile returns the content of a regular file of at most limit bytes. It
// makes half the system calls of os.ReadFile, which counts at every start.
func ReadFile(path string, limit int64) ([]byte, error) {
	content, err := readFile(path, limit)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return content, nil
}

func readFile(path string, limit int64) ([]byte, error) {
	fd, err := retry(func() (int, error) {
		return syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_CLOEXEC, 0)
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = syscall.Close(fd) }()
	var stat syscall.Stat_t
	switch err := syscall.Fstat(fd, &stat); {
	case err != nil:
		return nil, err
	case stat.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return nil, ErrNotRegular
	case stat.Size > limit:
		return nil, fmt.Errorf("larger than %d KiB", limit>>10)
	}
	content := make([]byte, stat.Size)
	for done := 0; done < len(content); {
		n, err := retry(func() (int, error) { return syscall.Read(fd, content[done:]) })
		if n <= 0 {
			return content[:done], err
		}
		done += n
	}
	return content, nil
}

// retry repeats a call that a signal interrupts, as happens on FUSE and 9p.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

// Replace atomically makes name below root a new file, and its directories if
// need be. Whatever had the name is replaced, never opened.
func Replace(root *os.Root, name string, content []byte, mode fs.FileMode) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return ReplaceVia(root, name+"."+rand.Text(), name, content, mode)
}

// ReplaceVia is Replace with a staging name, which must not exist, that the
// caller chose.
func ReplaceVia(root *os.Root, staging, name string, content []byte, mode fs.FileMode) error {
	file, err := root.OpenFile(staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = root.Rename(staging, name)
	}
	if err != nil {
		_ = root.Remove(staging)
	}
	return err
}
