package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sbx-run/sbx/internal/gate/agent"
)

// Change replaces one file's text. An empty After removes the file.
type Change struct {
	Path          string
	Before, After []byte

	encoding agent.Encoding
}

// Diff shows the change as a unified diff, not yet escaped.
func (c Change) Diff() string {
	_, unified, _ := strings.Cut(string(diff.Diff(c.Path, c.Before, c.Path, c.After)), "\n") // after the "diff" line
	return unified
}

// Apply makes the change, whole or not at all.
func (c Change) Apply() error {
	if len(c.After) == 0 {
		return os.Remove(c.Path)
	}
	if err := c.replace(); err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Path, err)
	}
	return nil
}

// replace keeps a link to the file, and the file's mode and owner.
func (c Change) replace() error {
	path, err := filepath.EvalSymlinks(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, notLink := os.Readlink(c.Path); notLink == nil {
			return errors.New("it is a link to a missing file")
		}
		path, err = c.Path, os.MkdirAll(filepath.Dir(c.Path), 0o700)
	}
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".sbx-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if old, statErr := os.Stat(path); statErr == nil {
		err = file.Chmod(old.Mode().Perm())
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = file.Chown(int(owner.Uid), int(owner.Gid)) // only root may, and only root needs to
		}
	}
	_, writeErr := file.Write(c.encoding.Encode(c.After))
	if err := errors.Join(err, writeErr, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
