package supervisor

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Calls that add, remove and move names. Landlock withholds all of them in the
// supervised trees, so passing one is always safe.

// entryAt resolves an entry that a call wants to change. how describes the call for reports.
func (c *call) entryAt(dirfd int, address uint64, how wire.Denied) (entry, error) {
	n, err := c.name(dirfd, address)
	if err != nil {
		return entry{}, err
	}
	e, err := c.entry(n)
	if err != nil {
		c.reportMissing(access.Write, e.path, how)
	}
	return e, err
}

// performsIn reports whether an entry's directory is supervised.
func (c *call) performsIn(e entry) bool { return !e.special() && c.inTree(access.Parent(e.path)) }

// mayAdd checks a new name. As in the kernel, one that exists is EEXIST even
// where nothing may be written: "mkdir -p" relies on that.
func (c *call) mayAdd(e entry, how wire.Denied) error {
	verdict := c.decide(access.Write, e.path)
	if verdict.Allowed || e.special() {
		c.touch(e.dir, e.base, e.path)
		return nil
	}
	if _, err := e.stat(); !errors.Is(err, unix.ENOENT) {
		return orElse(err, unix.EEXIST)
	}
	c.reportFile(access.Write, e.path, verdict, how)
	return unix.EACCES
}

// touch tells the watcher of a change to base in the directory fd or, without a
// base, to fd itself. A rename may have overtaken the path that was resolved.
func (c *call) touch(fd int, base, resolved string) {
	if c.watched.Match(resolved) == "" {
		return
	}
	c.watched.Lock()
	defer c.watched.Unlock()
	if now, err := c.identify(fd); err != nil || strings.HasSuffix(now.path, "/…") {
		c.watched.Lose()
	} else {
		c.watched.Touched(path.Join(now.path, base))
	}
}

// moved tells the watcher of a rename.
func (c *call) moved(from, to entry) {
	if strings.Contains(from.path, "/…/") || strings.Contains(to.path, "/…/") {
		c.watched.Lose()
	}
	c.watched.Moved(from.path, to.path)
	if !c.performsIn(from) && c.performsIn(to) {
		c.watched.Search(to.path)
	}
}

func orElse(err error, otherwise unix.Errno) error {
	if err != nil {
		return err
	}
	return otherwise
}

// mayRemove checks a name that is to go, by removal, renaming or replacement.
func (c *call) mayRemove(e entry, moving bool) error {
	if e.special() {
		return nil
	}
	verdict, holes := c.decide(access.Write, e.path), c.holesBelow(e.path)
	if verdict.Allowed && len(holes) == 0 {
		return nil
	}
	stat, err := e.stat()
	if err != nil {
		c.reportMissing(access.Write, e.path, removingName)
		return err
	}
	if !verdict.Allowed {
		c.reportFile(access.Write, e.path, verdict, removingName)
		return unix.EACCES
	}
	// A hole leaves its rule behind when a directory above it moves, or when a
	// link on the way to it goes.
	isLink := stat.Mode&unix.S_IFMT == unix.S_IFLNK
	for _, hole := range holes {
		if isLink || moving && mayExist(hole) {
			return c.refuseFor(hole)
		}
	}
	return nil
}

func mayExist(path string) bool {
	err := unix.Lstat(path, new(unix.Stat_t))
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
}

func (c *call) refuseFor(hole string) error {
	c.reportFile(access.Write, hole, c.decide(access.Write, hole), plainly)
	return unix.EACCES
}

// add handles the calls that make one new name.
func (c *call) add(dirfd int, address uint64, how wire.Denied, perform func(entry) error) outcome {
	e, err := c.entryAt(dirfd, address, how)
	if err == nil {
		err = c.mayAdd(e, how)
	}
	if err != nil {
		return result(err)
	}
	if !c.performsIn(e) {
		return pass
	}
	return result(perform(e))
}

func (c *call) mkdir(dirfd int, address, mode uint64) outcome {
	return c.add(dirfd, address, makingDir, func(e entry) error {
		return c.withUmask(func() error { return unix.Mkdirat(e.dir, e.spelled(), uint32(mode)) })
	})
}

func (c *call) mknod(dirfd int, address, mode, device uint64) outcome {
	return c.add(dirfd, address, plainly, func(e entry) error {
		return c.withUmask(func() error { return unix.Mknodat(e.dir, e.spelled(), uint32(mode), int(uint32(device))) })
	})
}

func (c *call) symlink(targetAddress uint64, dirfd int, address uint64) outcome {
	target, err := c.readString(targetAddress)
	if err != nil || target == "" {
		return pass
	}
	return c.add(dirfd, address, plainly, func(e entry) error {
		// Such a link would put a file of the command's choosing at a hole's name.
		if holes := c.holesBelow(e.path); len(holes) > 0 {
			if _, err := e.stat(); err == nil {
				return unix.EEXIST
			}
			return c.refuseFor(holes[0])
		}
		c.names.RLock()
		defer c.names.RUnlock()
		return unix.Symlinkat(target, e.dir, e.spelled())
	})
}

func (c *call) unlink(dirfd int, address uint64, flags int) outcome {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return pass
	}
	e, err := c.entryAt(dirfd, address, removingName)
	if err == nil {
		err = c.mayRemove(e, false)
	}
	if err != nil {
		return result(err)
	}
	if !c.performsIn(e) {
		return pass
	}
	c.names.RLock()
	defer c.names.RUnlock()
	return result(unix.Unlinkat(e.dir, e.spelled(), flags))
}

func (c *call) link(oldDirfd int, oldAddress uint64, newDirfd int, newAddress uint64, flags int) outcome {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return pass
	}
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	old, err := c.objectAt(oldDirfd, oldAddress, flags)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(old.fd, &stat)
	}
	if err != nil {
		return result(err)
	}
	e, err := c.entryAt(newDirfd, newAddress, plainly)
	if err == nil {
		err = c.mayAdd(e, plainly)
	}
	if err != nil {
		return result(err)
	}
	c.touch(old.fd, "", old.path)
	if !c.performsIn(e) && !c.inTree(old.path) || e.special() {
		return pass
	}
	// A second name would make the file writable. EXDEV is Landlock's answer
	// too, and makes tools copy instead.
	if !c.decide(access.Write, old.path).Allowed || len(c.holesBelow(e.path)) > 0 {
		if _, err := e.stat(); err == nil {
			return fail(unix.EEXIST)
		}
		return fail(unix.EXDEV)
	}
	c.names.RLock()
	defer c.names.RUnlock()
	return result(unix.Linkat(c.ownFDs, strconv.Itoa(old.fd), e.dir, e.spelled(), unix.AT_SYMLINK_FOLLOW))
}

func (c *call) rename(oldDirfd int, oldAddress uint64, newDirfd int, newAddress uint64, flags int) outcome {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return pass
	}
	c.watched.Lock()
	defer c.watched.Unlock()
	old, err := c.entryAt(oldDirfd, oldAddress, removingName)
	if err != nil {
		return result(err)
	}
	e, err := c.entryAt(newDirfd, newAddress, plainly)
	if err != nil {
		return result(cmp.Or(old.searchable(), err))
	}
	if old.special() || e.special() {
		return pass
	}
	err = c.mayRemove(old, true)
	if err == nil && flags == 0 && slices.Contains(c.Rewritable, e.path) && c.rewrite(old, e) {
		return result(unix.Unlinkat(old.dir, old.base, 0))
	}
	if err == nil {
		err = c.mayMoveOnto(old, e, flags)
	}
	if err == nil && flags == unix.RENAME_EXCHANGE {
		if err = c.mayRemove(e, true); err == nil {
			err = c.mayMoveOnto(e, old, flags)
		}
	}
	if err != nil {
		return result(err)
	}
	answer := pass
	if c.performsIn(old) || c.performsIn(e) {
		c.names.RLock()
		answer = result(unix.Renameat2(old.dir, old.spelled(), e.dir, e.spelled(), uint(flags)))
		c.names.RUnlock()
	}
	if answer.errno == 0 {
		if c.moved(old, e); flags == unix.RENAME_EXCHANGE {
			c.moved(e, old)
		}
	}
	return answer
}

// mayMoveOnto checks the destination of a rename.
func (c *call) mayMoveOnto(old, e entry, flags int) error {
	verdict, holes := c.decide(access.Write, e.path), c.holesBelow(e.path)
	if verdict.Allowed && len(holes) == 0 {
		return nil
	}
	stat, err := old.stat()
	if err != nil {
		return err
	}
	if _, err := e.stat(); err == nil && flags == unix.RENAME_NOREPLACE {
		return unix.EEXIST
	}
	if !verdict.Allowed {
		c.reportFile(access.Write, e.path, verdict, plainly)
		return unix.EACCES
	}
	for _, hole := range holes {
		if stat.Mode&unix.S_IFMT == unix.S_IFLNK || len(hole) > len(e.path) && mayExist(old.path+hole[len(e.path):]) {
			return c.refuseFor(hole)
		}
	}
	// It brings no hole along now, but another thread could add one before the
	// rename. EXDEV makes mv copy it name by name, and each name is checked.
	return unix.EXDEV
}

// maxRewrite is the largest replacement for a protected file that is looked at.
const maxRewrite = 1 << 20

// rewrite offers sbx the content that was to replace a protected file.
func (c *call) rewrite(old, protected entry) bool {
	fd, err := c.hold(unix.Openat(old.dir, old.base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	if err != nil || fileType(fd) != unix.S_IFREG {
		return false
	}
	content, err := sys.ReadAll(fd, maxRewrite)
	return err == nil && c.parent.Ask(&wire.Question{Topic: wire.Rewrite, Path: protected.path, Content: string(content)})
}
