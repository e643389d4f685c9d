package safefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// The errors for files that sbx will not read.
var (
	ErrNotRegular = errors.New("not a regular file")
	ErrTooLarge   = errors.New("too large")
)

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

// forReading never waits for a FIFO's writer, or takes a terminal.
const forReading = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// ReadFollowing returns the content of a regular file of at most limit bytes,
// through any links. Use it only to see what another program would see, where
// the content can lead to a denial but not to a grant and is never shown.
// [Resolver.Read] is for everything else.
func ReadFollowing(path string, limit int64) ([]byte, error) {
	file, err := os.OpenFile(path, forReading, 0)
	if err != nil {
		return nil, err
	}
	return readRegular(file, limit)
}

// Read is [ReadFollowing] for a resolved path: it fails if there is a link
// anywhere on the way.
func Read(resolved string, limit int64) ([]byte, error) {
	file, err := Open(resolved, forReading)
	if err != nil {
		return nil, err
	}
	return readRegular(file, limit)
}

// Read returns the content of the regular file that a path leads to, unless
// [Resolver.Resolve] refuses the path.
func (r *Resolver) Read(path string, limit int64) ([]byte, error) {
	to, err := r.Resolve(path)
	if err != nil {
		return nil, err
	}
	return Read(to.Path, limit)
}

// ReadNamed is [Resolver.Read] for a file that the user named on the command
// line, which may also be a pipe, as in <(git show main:.sbx.yaml).
func (r *Resolver) ReadNamed(path string, limit int64) ([]byte, error) {
	stream, err := r.openStream(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	if stream == nil {
		return r.Read(path, limit)
	}
	defer stream.Close()
	return readAtMost(stream, limit)
}

// readRegular closes file.
func readRegular(file *os.File, limit int64) ([]byte, error) {
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &fs.PathError{Op: "read", Path: file.Name(), Err: ErrNotRegular}
	case info.Size() > limit:
		return nil, tooLarge(file, limit)
	}
	return readAtMost(file, limit)
}

func readAtMost(file *os.File, limit int64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return nil, tooLarge(file, limit)
	}
	return content, err
}

func tooLarge(file *os.File, limit int64) error {
	size := fmt.Sprint(limit>>10, " KiB")
	if limit >= 1<<20 {
		size = fmt.Sprint(limit>>20, " MiB")
	}
	return &fs.PathError{Op: "read", Path: file.Name(), Err: fmt.Errorf("%w: larger than the limit of %s", ErrTooLarge, size)}
}
