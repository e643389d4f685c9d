package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/paths"
)

// Output is a destination that the user named, such as a report. It is settled
// before a command runs and written afterwards.
type Output struct {
	// Either path has no link before its last name, or stream is open.
	path   string
	stream *os.File
}

// Reserve checks that path can be written and settles where it is. It creates
// nothing. The caller calls Close.
func (r *Resolver) Reserve(path string) (*Output, error) {
	output, err := r.reserve(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return output, nil
}

func (r *Resolver) reserve(path string) (*Output, error) {
	if stream, err := r.openStream(path, os.O_WRONLY|os.O_APPEND); stream != nil || err != nil {
		return &Output{stream: stream}, err
	}
	dir, name := filepath.Split(r.absolute(path))
	to, err := r.Resolve(dir)
	if err != nil {
		return nil, err
	}
	path = filepath.Clean(paths.Join(to.Path, name))
	if r.Lstat(path).Is(unix.S_IFDIR) {
		return nil, unix.EISDIR
	}
	return &Output{path: path}, unix.Access(to.Path+"/.", unix.W_OK)
}

// Write stores content. It replaces whatever has the file's name, and never
// writes through a symbolic or hard link.
func (o *Output) Write(content []byte) error {
	if o.stream != nil {
		_, err := o.stream.Write(content)
		return err
	}
	if err := Write(o.path, NewFile{Content: content}); err != nil {
		return fmt.Errorf("cannot write %s: %w", o.path, err)
	}
	return nil
}

// Close releases the destination.
func (o *Output) Close() {
	if o.stream != nil {
		_ = o.stream.Close() // Write has reported what could go wrong
	}
}
