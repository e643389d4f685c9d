package files

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

// Calls that are trapped only to improve an answer or to explain a failure. The
// boundary does not rest on these answers, so letting a call continue is always safe.

// Access makes the access family agree with open.
func (r Request) Access(p Path, mode, flags int) error {
	f, err := r.file(p, flags)
	if err != nil {
		if r.Plan.Explain {
			r.Log.Missing(access.Read, f.Path, report.Incidental)
		}
		return trap.Continue
	}
	if _, inProcess := resolve.ProcOwner(f.Path); inProcess || f.Type() == unix.S_IFLNK || r.ptys.owns(&f) {
		return trap.Continue
	}
	refuse := func(op access.Op, verdict access.Verdict, errno unix.Errno) error {
		if r.Plan.Explain {
			r.Log.File(op, f.Path, verdict, report.Incidental)
		}
		return errno
	}
	facts := r.facts(&f)
	switch verdict := r.Policy.Content(access.Read, facts); {
	case verdict.Allowed, r.isMasked(&f):
	case !r.Policy.Passable(f.Path):
		return refuse(access.Read, verdict, unix.ENOENT)
	case mode&unix.R_OK != 0 && !r.Plan.Namespaced:
		return unix.EACCES
	}
	if mode&unix.W_OK != 0 {
		if verdict := r.Policy.Content(access.Write, facts); !verdict.Allowed {
			return refuse(access.Write, verdict, unix.EACCES)
		}
	}
	return trap.Continue
}

// Exec reports a program that cannot run because it is unreadable. It also makes
// sure that no program starts while a mount that hides a file is missing, or while
// the supervisor may still have the program open for writing.
func (r Request) Exec(p Path, flags int) error {
	r.handingOver.Lock()
	r.handingOver.Unlock() //nolint:staticcheck // waiting is the point
	if slices.ContainsFunc(r.Plan.Masked, lacksMount) {
		r.Ask(&wire.Question{Topic: wire.Renew})
	}
	if !r.Plan.Explain {
		return trap.Continue
	}
	if f, err := r.file(p, flags); err != nil {
		r.Log.Missing(access.Read, f.Path, report.Plain)
	} else if verdict := r.Policy.Content(access.Read, r.facts(&f)); !verdict.Allowed {
		r.Log.File(access.Read, f.Path, verdict, report.Plain)
	}
	return trap.Continue
}

func lacksMount(path string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
}

// Lookup makes what is closed in home look absent to stat and chdir, and reports a
// path that a mount hides.
func (r Request) Lookup(p Path) error {
	n, err := r.name(p)
	if err != nil || !r.mayBeClosed(n) {
		return trap.Continue
	}
	f, err := r.resolve.File(n, 0)
	if err != nil {
		if r.Plan.Explain {
			r.Log.Missing(access.Read, f.Path, report.Incidental)
		}
		return trap.Continue
	}
	if verdict := r.Policy.Content(access.Read, r.facts(&f)); !verdict.Allowed && r.Policy.LooksAbsent(f.Path) && !r.isMasked(&f) {
		if r.Plan.Explain {
			r.Log.File(access.Read, f.Path, verdict, report.Incidental)
		}
		return unix.ENOENT
	}
	return trap.Continue
}

// mayBeClosed is false for a name that plainly stays in view. Builds use very many, and
// those need not be resolved.
func (r Request) mayBeClosed(n resolve.Name) bool {
	return strings.Contains(n.Text, "..") || path.IsAbs(n.Text) && !r.Policy.Rules.Decide(access.Read, path.Clean(n.Text)).Allowed
}
