package files

import (
	"cmp"
	"errors"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/profile/access"
)

// Calls that add and remove names. Landlock withholds all of them in the supervised
// trees, so letting one continue is always safe.

// performsIn reports whether an entry's directory is supervised.
func (r Request) performsIn(e resolve.Entry) bool {
	return !e.Special() && r.Policy.Supervised(e.Dir.Path)
}

// mayAdd checks a new name. As in the kernel, one that exists is EEXIST even
// where nothing may be written: "mkdir -p" relies on that.
func (r Request) mayAdd(e resolve.Entry, how report.How) error {
	if e.Special() {
		return nil
	}
	verdict := r.Policy.Path(access.Write, e.Path)
	if verdict.Allowed {
		r.touch(e.Dir, e.Base)
		return nil
	}
	// Unless it looks absent, in which case "mkdir -p" would find nothing there. A link may lead into view.
	stat, err := e.Stat()
	looksAbsent := err == nil && how == report.MakingDirectory && stat.Mode&unix.S_IFMT != unix.S_IFLNK &&
		r.Policy.LooksAbsent(e.Path) && !r.Policy.Path(access.Read, e.Path).Allowed
	if !errors.Is(err, unix.ENOENT) && !looksAbsent {
		return cmp.Or[error](err, unix.EEXIST)
	}
	r.Log.File(access.Write, e.Path, verdict, how)
	return unix.EACCES
}

// mayRemove checks a name that is to be removed or renamed.
func (r Request) mayRemove(e resolve.Entry, renamed bool) error {
	verdict := r.Policy.Path(access.Write, e.Path)
	if e.Special() || verdict.Allowed && len(r.Policy.ProtectedBelow(e.Path)) == 0 {
		return nil
	}
	stat, err := e.Stat()
	if err != nil {
		r.Log.Missing(access.Write, e.Path, report.RemovingName)
		return err
	}
	if !verdict.Allowed {
		r.Log.File(access.Write, e.Path, verdict, report.RemovingName)
		return unix.EACCES
	}
	if protected := r.Policy.Exposes(e.Path, stat.Mode&unix.S_IFMT == unix.S_IFLNK, renamed, mayExist); protected != "" {
		return r.refuseFor(protected)
	}
	return nil
}

// refuseFor refuses a call for what it would do to a protected path that it does not name.
func (r Request) refuseFor(protected string) error {
	r.Log.File(access.Write, protected, r.Policy.Path(access.Write, protected), report.Plain)
	return unix.EACCES
}

// add handles the calls that make one new name.
func (r Request) add(p Path, how report.How, perform func(resolve.Entry) error) error {
	e, err := r.entry(p, how)
	if err != nil {
		return err
	}
	if err := r.mayAdd(e, how); err != nil {
		return err
	}
	if !r.performsIn(e) {
		return trap.Continue
	}
	return perform(e)
}

// Mkdir handles mkdir and mkdirat.
func (r Request) Mkdir(p Path, mode uint32) error {
	return r.add(p, report.MakingDirectory, func(e resolve.Entry) error {
		return r.call.WithUmask(mode, func() error { return unix.Mkdirat(e.Dir.FD, e.Spelled(), mode) })
	})
}

// Mknod handles mknod and mknodat. Landlock lets nobody make a device.
func (r Request) Mknod(p Path, mode, device uint32) error {
	return r.add(p, report.Plain, func(e resolve.Entry) error {
		return r.call.WithUmask(mode, func() error { return unix.Mknodat(e.Dir.FD, e.Spelled(), mode, int(device)) })
	})
}

// Symlink handles symlink and symlinkat.
func (r Request) Symlink(targetAddress uint64, p Path) error {
	target, err := r.call.ReadString(targetAddress)
	if err != nil || target == "" {
		return trap.Continue
	}
	return r.add(p, report.Plain, func(e resolve.Entry) error {
		// A link named .vscode would put a file of the command's choosing at .vscode/tasks.json.
		if below := r.Policy.ProtectedBelow(e.Path); len(below) > 0 {
			if _, err := e.Stat(); err == nil {
				return unix.EEXIST
			}
			return r.refuseFor(below[0])
		}
		r.names.RLock()
		defer r.names.RUnlock()
		return unix.Symlinkat(target, e.Dir.FD, e.Spelled())
	})
}

// Unlink handles unlink, rmdir and unlinkat.
func (r Request) Unlink(p Path, flags int) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return trap.Continue
	}
	e, err := r.entry(p, report.RemovingName)
	if err != nil {
		return err
	}
	if err := r.mayRemove(e, false); err != nil {
		return err
	}
	if !r.performsIn(e) {
		return trap.Continue
	}
	r.names.RLock()
	defer r.names.RUnlock()
	return unix.Unlinkat(e.Dir.FD, e.Spelled(), flags)
}

// Link handles link and linkat.
func (r Request) Link(from, to Path, flags int) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return trap.Continue
	}
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	old, err := r.file(from, flags)
	if err != nil {
		return err
	}
	e, err := r.entry(to, report.Plain)
	if err != nil {
		return err
	}
	if err := r.mayAdd(e, report.Plain); err != nil {
		return err
	}
	if e.Special() || !r.performsIn(e) && !r.Policy.Supervised(old.Path) {
		return trap.Continue
	}
	// A second name would make the file writable. EXDEV is Landlock's answer
	// too, and makes tools copy instead.
	if !r.Policy.Path(access.Write, old.Path).Allowed || len(r.Policy.ProtectedBelow(e.Path)) > 0 {
		if _, err := e.Stat(); err == nil {
			return unix.EEXIST
		}
		return unix.EXDEV
	}
	r.touch(old.Place, "")
	r.names.RLock()
	defer r.names.RUnlock()
	return unix.Linkat(r.OwnFDs, strconv.Itoa(old.FD), e.Dir.FD, e.Spelled(), unix.AT_SYMLINK_FOLLOW)
}
