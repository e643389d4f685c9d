package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const ownerAccess = 0o700

// restorer turns the workspace from one snapshot into another.
//
// A file is never written in place: it may be a hard link to one outside the
// workspace, and a kill would leave half of it.
type restorer struct {
	store       *store
	temp        string
	beforeWrite func()
}

func (r *restorer) change(parent dirFD, name, path string, from, to node) error {
	if from == to {
		return nil
	}
	if from.isDir() && to.isDir() {
		return r.changeDirectory(parent, name, path, from, to)
	}
	if from.isDir() {
		if err := r.changeDirectory(parent, name, path, from, node{}); err != nil {
			return err
		}
	}
	if err := r.replace(parent, name, from, to); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if to.isDir() {
		return r.changeDirectory(parent, name, path, node{}, to)
	}
	return nil
}

// replace puts to in the place of from. Directories come and go empty.
func (r *restorer) replace(parent dirFD, name string, from, to node) error {
	if !stillHolds(parent, name, from) {
		return errors.New("changed while the undo was at work")
	}
	if from.kind != absent && (from.isDir() || to.isDir() || to.kind == absent) {
		if err := r.remove(parent, name, from.isDir()); err != nil {
			return err
		}
	}
	if to.kind == absent {
		return nil
	}
	r.beforeWrite()
	if to.isDir() {
		if err := unix.Mkdirat(int(parent), name, ownerAccess); err != nil {
			return err
		}
		return adopt(parent, name)
	}
	err := r.prepare(parent, to)
	if err == nil {
		r.beforeWrite()
		err = unix.Renameat(int(parent), r.temp, int(parent), name)
	}
	if err != nil {
		_ = unix.Unlinkat(int(parent), r.temp, 0)
	}
	return err
}

// stillHolds reports whether replacing name would destroy only what the store has
// a copy of. A long undo reaches a file well after the snapshot did.
func stillHolds(parent dirFD, name string, n node) bool {
	var st unix.Stat_t
	if parent.lstat(name, &st) != nil || !isType(&st, unix.S_IFREG) || n.kind == unsaved {
		return true
	}
	if n.kind != file || st.Size != n.size {
		return false
	}
	giveBack := parent.borrow(name, &st, 0o400)
	f, err := parent.openFile(name, &st)
	giveBack()
	if err != nil {
		return false
	}
	defer f.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, io.LimitReader(f, n.size+1))
	return err == nil && hash(digest.Sum(nil)) == n.hash
}

func (r *restorer) remove(parent dirFD, name string, isDir bool) error {
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	r.beforeWrite()
	if err := unix.Unlinkat(int(parent), name, flags); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *restorer) changeDirectory(parent dirFD, name, path string, from, to node) error {
	trees, err := r.store.childrenOfEach(from, to)
	if err != nil {
		return err
	}
	dir, giveBack, err := enterToWrite(parent, name)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer dir.close()
	if err := r.changeEntries(dir, path, trees[0], trees[1]); err != nil {
		giveBack()
		return err
	}
	var st unix.Stat_t
	if err = unix.Fstat(int(dir), &st); err == nil && to.isDir() && modeOf(&st) != to.mode {
		r.beforeWrite()
		err = unix.Fchmod(int(dir), uint32(to.mode))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// changeEntries removes first: on a volume that ignores case, the name to
// remove and the name to restore can be the same.
func (r *restorer) changeEntries(dir dirFD, path string, from, to tree) error {
	for _, e := range from {
		if to.find(e.name).kind == absent {
			if err := r.change(dir, e.name, join(path, e.name), e.node, node{}); err != nil {
				return err
			}
		}
	}
	for _, e := range to {
		if err := r.change(dir, e.name, join(path, e.name), from.find(e.name), e.node); err != nil {
			return err
		}
	}
	return nil
}

func enterToWrite(parent dirFD, name string) (dir dirFD, giveBack func(), err error) {
	var st unix.Stat_t
	if err := parent.lstat(name, &st); err != nil {
		return 0, nil, err
	}
	giveBack = parent.borrow(name, &st, ownerAccess)
	if dir, err = parent.openDir(name); err != nil {
		giveBack()
	}
	return dir, giveBack, err
}

// prepare makes n under the temporary name. Its mtime is the present, so that
// build tools see that it changed.
func (r *restorer) prepare(dir dirFD, n node) error {
	var err error
	switch n.kind {
	case symlink:
		var target []byte
		if target, err = r.store.get(n.hash); err == nil {
			err = unix.Symlinkat(string(target), int(dir), r.temp)
		}
	case fifo:
		err = dir.mkfifo(r.temp)
	default:
		err = r.prepareFile(dir, n)
	}
	if err == nil {
		err = adopt(dir, r.temp)
	}
	if err != nil || n.kind == symlink {
		return err
	}
	return dir.chmod(r.temp, n.mode)
}

func (r *restorer) prepareFile(dir dirFD, n node) error {
	fd, err := dir.open(r.temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), r.temp)
	return errors.Join(r.store.copyObject(f, n.hash), f.Close())
}

// adopt gives what root makes in another user's directory to that user.
func adopt(dir dirFD, name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(dir), &st); err != nil || st.Uid == 0 {
		return err
	}
	// The name could have been swapped for a hard link to a file of root's.
	var made unix.Stat_t
	if err := dir.lstat(name, &made); err != nil || made.Nlink > 1 && !isType(&made, unix.S_IFDIR) {
		return errors.Join(err, errReplaced)
	}
	return unix.Fchownat(int(dir), name, int(st.Uid), int(st.Gid), unix.AT_SYMLINK_NOFOLLOW)
}

// sweep removes the temporary file of an interrupted undo from the directories
// that it was changing.
func (r *restorer) sweep(parent dirFD, name, temp string, from, to node) error {
	if from == to || !to.isDir() {
		return nil
	}
	trees, err := r.store.childrenOfEach(from, to)
	if err != nil {
		return err
	}
	dir, giveBack, err := enterToWrite(parent, name)
	if err != nil {
		return nil //nolint:nilerr // The undo had not made this directory yet.
	}
	defer dir.close()
	defer giveBack()
	for _, e := range trees[1] {
		if err := r.sweep(dir, e.name, temp, trees[0].find(e.name), e.node); err != nil {
			return err
		}
	}
	if err := unix.Unlinkat(int(dir), temp, 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
