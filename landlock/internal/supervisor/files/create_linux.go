package files

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// create handles O_CREAT. It creates with O_EXCL, which follows no link, and
// treats a file that is already there like any other.
func (r Request) create(o *opening) error {
	for range resolve.MaxLinks + 1 {
		e, err := r.entryNamed(o.name, report.Plain)
		if err != nil {
			return err
		}
		if e.Special() && o.has(unix.O_EXCL) {
			return o.continueOr(cmp.Or[error](e.Searchable(), unix.EEXIST))
		}
		if e.Special() || e.Slash {
			return o.continueOr(cmp.Or[error](e.Searchable(), unix.EISDIR))
		}
		if err := r.createNew(e, o); !errors.Is(err, unix.EEXIST) || o.has(unix.O_EXCL) {
			return err
		}
		f, err := r.resolve.File(o.name, o.atFlags())
		if err == nil {
			return r.openExisting(&f, o)
		}
		if !errors.Is(err, unix.ENOENT) {
			return err
		}
		// A dangling link, whose target is to be created, or a file just removed.
		if target, err := resolve.Readlink(e.Dir.FD, e.Base); err == nil {
			if dir, _ := path.Split(o.name.Text); !path.IsAbs(target) {
				target = dir + target
			}
			o.name.Text = target
		}
		r.call.DropAll()
	}
	return unix.ELOOP
}

// createNew answers the call, or returns EEXIST if the entry exists.
func (r Request) createNew(e resolve.Entry, o *opening) error {
	if slices.Contains(r.Plan.Rewritable, e.Path) {
		if _, err := e.Stat(); errors.Is(err, unix.ENOENT) {
			r.Ask(&wire.Question{Topic: wire.Rewrite, Path: e.Path}) // sbx may have a file of its own to put there
		}
	}
	if err := r.mayAdd(e, report.Plain); err != nil {
		return err
	}
	if o.mayContinue && !r.Policy.Supervised(e.Path) {
		if _, err := e.Stat(); !errors.Is(err, unix.ENOENT) {
			return cmp.Or[error](err, unix.EEXIST)
		}
		return trap.Continue
	}
	if err := r.call.NeedRoom(1); err != nil {
		return err
	}
	var fd int
	err := r.call.WithUmask(o.mode, func() (err error) {
		fd, err = r.call.Hold(unix.Openat(e.Dir.FD, e.Base, o.flags|unix.O_EXCL|unix.O_CLOEXEC, o.mode))
		return err
	})
	if err != nil {
		return err
	}
	r.handingOver.RLock()
	defer r.handingOver.RUnlock()
	defer r.call.Drop(fd)
	if err = r.call.SendFD(fd, o.has(unix.O_CLOEXEC)); errors.Is(err, unix.EMFILE) {
		r.undoCreate(e, fd)
	}
	return err
}

// undoCreate removes a new file that the caller did not get, because another thread
// took its last descriptor. It spares a file that somebody else has written to, or has
// put under that name.
func (r Request) undoCreate(e resolve.Entry, fd int) {
	r.names.Lock()
	defer r.names.Unlock()
	var created unix.Stat_t
	if now, err := e.Stat(); err == nil && unix.Fstat(fd, &created) == nil && resolve.IDOf(&now) == resolve.IDOf(&created) && now.Size == 0 {
		_ = unix.Unlinkat(e.Dir.FD, e.Base, 0) // nothing more can be done
	}
}
