package supervisor

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// create handles O_CREAT. It creates with O_EXCL, which follows no link, and
// treats a file that is already there like any other.
func (c *call) create(o *opening) outcome {
	if answer, done := c.createPlain(o); done {
		return answer
	}
	for range maxLinks + 1 {
		e, err := c.entry(o.name)
		if err != nil {
			c.reportMissing(access.Write, e.path, plainly)
			return result(err)
		}
		if e.special() || e.slash {
			errno := unix.EISDIR
			if e.special() && o.flags&unix.O_EXCL != 0 {
				errno = unix.EEXIST
			}
			return o.passOr(result(orElse(e.searchable(), errno)))
		}
		if answer, done := c.createEntry(e, o); done {
			return answer
		}
		if o.flags&unix.O_EXCL != 0 {
			return fail(unix.EEXIST)
		}
		file, err := c.object(o.name, o.flags&unix.O_NOFOLLOW == 0)
		if err == nil {
			return c.openExisting(file, o)
		}
		if !errors.Is(err, unix.ENOENT) {
			return result(err)
		}
		// A dangling link, whose target is to be created, or a file just removed.
		if target, err := sys.Readlink(e.dir, e.base); err == nil {
			if dir, _ := path.Split(o.text); !path.IsAbs(target) {
				target = dir + target
			}
			o.text = target
		}
	}
	return fail(unix.ELOOP)
}

// createEntry answers the call if the entry does not exist yet.
func (c *call) createEntry(e entry, o *opening) (answer outcome, done bool) {
	verdict := c.decide(access.Write, e.path)
	if verdict.Allowed {
		c.touch(e.dir, e.base, e.path)
	}
	if !verdict.Allowed || o.mayPass && !c.inTree(e.path) {
		_, err := e.stat()
		switch {
		case err == nil:
			return outcome{}, false
		case !errors.Is(err, unix.ENOENT):
			return result(err), true
		case verdict.Allowed:
			return pass, true
		}
		c.reportFile(access.Write, e.path, verdict, plainly)
		return fail(unix.EACCES), true
	}
	var fd int
	err := c.withUmask(func() (err error) {
		fd, err = c.hold(unix.Openat(e.dir, e.base, o.flags|unix.O_EXCL|unix.O_CLOEXEC, o.mode))
		return err
	})
	if err != nil {
		return result(err), !errors.Is(err, unix.EEXIST)
	}
	return c.handOverNew(fd, o), true
}

// createPlain is the usual case in the fewest calls: a new file in a supervised
// tree, named without links or "..". The text then says where the file will be.
// Anything else, and any failure, is left to the general way.
func (c *call) createPlain(o *opening) (answer outcome, done bool) {
	const usual = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND | unix.O_CLOEXEC |
		unix.O_NOCTTY | unix.O_NONBLOCK | unix.O_NOFOLLOW
	_, base := path.Split(o.text)
	if o.flags&^usual != 0 || o.resolve != 0 || base == "" || base == "." || strings.Contains(o.text, "..") {
		return outcome{}, false
	}
	full := o.text
	if !path.IsAbs(full) {
		dir, ok := c.directoryOf(o.dirfd)
		if !ok {
			return outcome{}, false
		}
		full = dir + "/" + full
	}
	if full = path.Clean(full); !c.inTree(full) || c.watched.Match(full) != "" || !c.decide(access.Write, full).Allowed {
		return outcome{}, false
	}
	how := unix.OpenHow{Flags: uint64(o.flags | unix.O_EXCL | unix.O_CLOEXEC), Mode: uint64(o.mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	var fd int
	err := c.withUmask(func() (err error) {
		fd, err = c.hold(unix.Openat2(unix.AT_FDCWD, full, &how))
		return err
	})
	if err != nil {
		return outcome{}, false
	}
	return c.handOverNew(fd, o), true
}

// handOverNew gives the caller a file that was just created.
func (c *call) handOverNew(fd int, o *opening) outcome {
	c.handingOver.RLock()
	defer c.handingOver.RUnlock()
	defer c.release()
	answer := c.sendFD(fd, o.flags&unix.O_CLOEXEC != 0)
	if answer.sent && c.polling && c.GuardMetadata {
		c.keepFresh(fd, answer.value)
	}
	if answer.errno == unix.EMFILE { // the kernel would not have created it
		if e, err := c.entry(o.name); err == nil && c.mayRemove(e, false) == nil {
			_ = unix.Unlinkat(e.dir, e.base, 0)
		}
	}
	return answer
}
