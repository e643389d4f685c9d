package checkpoint

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// parents opens the directories that hold paths, following no link. It keeps the
// last one open, since paths are mostly asked for in order.
type parents struct {
	root string // where relative paths start
	path string // of dir; empty if none is open
	dir  dirFD
}

// lstat fills in st, and returns path's directory, which is valid until the next
// call, and its name there.
func (p *parents) lstat(path string, st *unix.Stat_t) (dir dirFD, name string, err error) {
	if parent := filepath.Dir(path); parent != p.path {
		p.close()
		if p.dir, err = p.open(parent); err != nil {
			return 0, "", err
		}
		p.path = parent
	}
	name = filepath.Base(path)
	return p.dir, name, p.dir.lstat(name, st)
}

func (p *parents) open(path string) (dirFD, error) {
	if filepath.IsAbs(path) {
		return openUnlinked(path)
	}
	dir, name := cwd, p.root
	for next := range strings.SplitSeq(path+"/", "/") {
		var st unix.Stat_t
		sub, err := dirFD(0), dir.lstat(name, &st)
		if err == nil {
			giveBack := dir.borrow(name, &st, 0o500)
			sub, err = dir.openDir(name)
			giveBack()
		}
		if dir != cwd {
			dir.close()
		}
		if err != nil {
			return 0, err
		}
		dir, name = sub, next
	}
	return dir, nil
}

func (p *parents) close() {
	if p.path != "" {
		p.dir.close()
		p.path = ""
	}
}
