package checkpoint

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// parents opens the directories that hold paths, following no link. It keeps the
// last one open, since paths are mostly asked for in order.
type parents struct {
	root string // where relative paths start
	path string // of dir; empty if none is open
	dir  dirFD
	// release closes the directories on the way, and gives back what was borrowed.
	release []func()
}

// lstat fills in st, and returns path's directory, which is valid until the next
// call, and its name there.
func (p *parents) lstat(path string, st *unix.Stat_t) (dir dirFD, name string, err error) {
	if parent := filepath.Dir(path); parent != p.path {
		p.close()
		if err := p.open(parent); err != nil {
			return 0, "", err
		}
		p.path = parent
	}
	name = filepath.Base(path)
	return p.dir, name, p.dir.lstat(name, st)
}

func (p *parents) open(path string) error {
	if filepath.IsAbs(path) {
		f, err := safefile.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
		if err == nil {
			p.dir, p.release = dirFD(f.Fd()), append(p.release, func() { _ = f.Close() })
		}
		return err
	}
	names := []string{p.root}
	if path != top {
		names = append(names, strings.Split(path, "/")...)
	}
	p.dir = cwd
	for _, name := range names {
		var st unix.Stat_t
		if err := p.dir.lstat(name, &st); err != nil {
			return err
		} else if !isType(&st, unix.S_IFDIR) {
			return unix.ENOTDIR
		}
		p.release = append(p.release, p.dir.borrow(name, &st, 0o500))
		sub, err := p.dir.openDir(name)
		if err != nil {
			return err
		}
		p.dir, p.release = sub, append(p.release, sub.close)
	}
	return nil
}

func (p *parents) close() {
	for _, release := range slices.Backward(p.release) {
		release()
	}
	p.path, p.release = "", nil
}
