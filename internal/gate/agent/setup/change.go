package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/gate/agent"
)

// Change replaces one file's text. An empty After removes the file.
type Change struct {
	Path          string
	Before, After []byte

	encoding agent.Encoding
	// to is where Path led when Before was read. Apply follows no other link.
	to safefile.Resolved
	// name is Path with the links in its directory resolved.
	name string
}

// readChange returns a change of the file at path that has no After yet.
func readChange(files *safefile.Resolver, path string) (c Change, err error) {
	c.Path = path
	if c.to, err = files.Resolve(path); err != nil {
		return c, err
	}
	dir, err := files.Resolve(filepath.Dir(path))
	if err != nil {
		return c, err
	}
	c.name = filepath.Join(dir.Path, filepath.Base(path))
	c.Before, c.encoding, err = agent.ReadSettings(files, path)
	return c, err
}

// isLink reports whether the file itself is a link, such as a dotfile manager makes.
func (c Change) isLink() bool { return c.name != c.to.Path }

// Diff shows the change as a unified diff, not yet escaped.
func (c Change) Diff() string {
	_, unified, _ := strings.Cut(string(diff.Diff(c.Path, c.Before, c.Path, c.After)), "\n") // after the "diff" line
	return unified
}

// Apply makes the change, whole or not at all.
func (c Change) Apply() error {
	if len(c.After) == 0 {
		return c.remove()
	}
	if err := c.replace(); err != nil {
		return fmt.Errorf("cannot write %s: %w", c.Path, err)
	}
	return nil
}

func (c Change) remove() error {
	dir, err := safefile.OpenRoot(filepath.Dir(c.name))
	if err != nil {
		return err
	}
	return errors.Join(dir.Remove(filepath.Base(c.name)), dir.Close())
}

// replace keeps a link to the file, and the file's mode and owner.
func (c Change) replace() error {
	content, err := c.encoding.Encode(c.After)
	if err != nil {
		return err
	}
	file := safefile.NewFile{Content: content, Mode: 0o600, Sync: true}
	switch old, err := os.Lstat(c.to.Path); {
	case err == nil && old.Mode().IsRegular():
		file.Mode, file.Like = old.Mode().Perm(), old
	case c.isLink():
		return errors.New("it is a link to a missing file")
	default:
		if err := safefile.MakeDirs(filepath.Dir(c.to.Path), 0o700); err != nil {
			return err
		}
	}
	return safefile.Write(c.to.Path, file)
}
