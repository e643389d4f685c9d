package files

import (
	"cmp"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Rename handles rename, renameat and renameat2. Landlock withholds them in the
// supervised trees, so letting one continue is always safe.
func (r Request) Rename(fromPath, toPath Path, flags int) error {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return trap.Continue
	}
	r.watched.Lock()
	defer r.watched.Unlock()
	from, err := r.entry(fromPath, report.RemovingName)
	if err != nil {
		return err
	}
	to, err := r.entry(toPath, report.Plain)
	if err != nil {
		return cmp.Or(from.Searchable(), err)
	}
	if from.Special() || to.Special() {
		return trap.Continue
	}
	if flags == 0 && slices.Contains(r.Plan.Rewritable, to.Path) && r.mayRemove(from, true) == nil && r.rewrite(from, to) {
		return nil
	}
	exchange := flags == unix.RENAME_EXCHANGE
	if err = r.mayMove(from, to, flags); err == nil && exchange {
		err = r.mayMove(to, from, flags)
	}
	if err != nil {
		return err
	}
	if !r.performsIn(from) && !r.performsIn(to) {
		r.noteMove(from, to)
		return trap.Continue
	}
	r.names.RLock()
	err = unix.Renameat2(from.Dir.FD, from.Spelled(), to.Dir.FD, to.Spelled(), uint(flags))
	r.names.RUnlock()
	if err != nil {
		return err
	}
	if r.noteMove(from, to); exchange {
		r.noteMove(to, from)
	}
	r.watched.Vacated(from.Path)
	return nil
}

// mayMove checks both ends of a rename.
func (r Request) mayMove(from, to resolve.Entry, flags int) error {
	if err := r.mayRemove(from, true); err != nil {
		return err
	}
	verdict := r.Policy.Path(access.Write, to.Path)
	if verdict.Allowed && len(r.Policy.ProtectedBelow(to.Path)) == 0 {
		return nil
	}
	// It is refused. The rest chooses the error.
	stat, err := from.Stat()
	if err != nil {
		return err
	}
	if _, err := to.Stat(); err == nil && flags == unix.RENAME_NOREPLACE {
		return unix.EEXIST
	}
	if !verdict.Allowed {
		r.Log.File(access.Write, to.Path, verdict, report.Plain)
		return unix.EACCES
	}
	if protected := r.Policy.Plants(from.Path, to.Path, stat.Mode&unix.S_IFMT == unix.S_IFLNK, mayExist); protected != "" {
		return r.refuseFor(protected)
	}
	// It brings no protected file along now, but another thread could add one before
	// the rename. EXDEV makes mv copy it name by name, and each name is checked.
	return unix.EXDEV
}

// noteMove follows the watched names through a rename.
func (r Request) noteMove(from, to resolve.Entry) {
	if from.Dir.Deep || to.Dir.Deep {
		r.watched.Lose()
	}
	r.watched.Moved(from.Path, to.Path)
	// Where calls continue, the command may have made names that were not seen.
	if !r.performsIn(from) && r.performsIn(to) {
		r.watched.Search(to.Path)
	}
}

// maxRewrite is the largest replacement for a protected file that is looked at.
const maxRewrite = 1 << 20

// rewrite offers sbx the content that was to replace a protected file. If sbx
// stores it, the replacement is removed, as if it had been renamed.
func (r Request) rewrite(replacement, protected resolve.Entry) bool {
	fd, err := unix.Openat(replacement.Dir.FD, replacement.Base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	file := os.NewFile(uintptr(fd), replacement.Path)
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, err := io.ReadAll(io.LimitReader(file, maxRewrite+1))
	if err != nil || len(content) > maxRewrite || !r.Ask(&wire.Question{Topic: wire.Rewrite, Path: protected.Path, Content: string(content)}) {
		return false
	}
	r.names.RLock()
	defer r.names.RUnlock()
	_ = unix.Unlinkat(replacement.Dir.FD, replacement.Base, 0) // the call has had its effect, so it must not fail now
	return true
}
