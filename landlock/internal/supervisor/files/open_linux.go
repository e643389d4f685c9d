package files

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/decide"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// opening is a call of the open family.
type opening struct {
	name  resolve.Name
	flags int
	mode  uint32
	// mayContinue: the kernel would refuse this call anywhere that the policy does,
	// whatever the name turns into.
	mayContinue bool
}

const tmpfileBit = unix.O_TMPFILE &^ unix.O_DIRECTORY

func (o *opening) has(flags int) bool { return o.flags&flags != 0 }

func (o *opening) writes() bool { return decide.UseOf(o.flags).Write }

func (o *opening) op() access.Op {
	if o.writes() {
		return access.Write
	}
	return access.Read
}

func (o *opening) atFlags() int {
	if o.has(unix.O_NOFOLLOW) {
		return unix.AT_SYMLINK_NOFOLLOW
	}
	return 0
}

// continueOr leaves it to the kernel to choose the error, where that is safe.
func (o *opening) continueOr(err error) error {
	if o.mayContinue {
		return trap.Continue
	}
	return err
}

// Open handles open, creat and openat, whose flags are in a register.
func (r Request) Open(p Path, flags int, mode uint32) error {
	readsFreely := r.Plan.EnforceReads && decide.UseOf(flags).Read
	// Opening for writing needs a right that Landlock has on every ABI, but O_TRUNC alone does not.
	truncatesFreely := r.Plan.EnforceTruncate && flags&unix.O_TRUNC != 0 && flags&unix.O_ACCMODE == unix.O_RDONLY
	return r.open(p, &opening{flags: flags, mode: mode & 0o7777, mayContinue: !readsFreely && !truncatesFreely})
}

// Openat2 handles openat2, whose flags are in memory and so could turn into any others.
func (r Request) Openat2(p Path, address, size uint64) error {
	var how unix.OpenHow
	if err := r.call.ReadExtensible(address, size, trap.BytesOf(&how)); err != nil {
		return err
	}
	// With no name, the kernel checks the arguments and then fails with ENOENT.
	if _, err := unix.Openat2(-1, "", &how); !errors.Is(err, unix.ENOENT) {
		return err
	}
	const resolveCached = 0x20 // only a hint
	o := &opening{flags: int(how.Flags), mode: uint32(how.Mode), mayContinue: !r.Plan.EnforceReads && !r.Plan.EnforceTruncate}
	o.name.Resolve = how.Resolve &^ resolveCached
	if o.has(unix.O_PATH) {
		return o.continueOr(unix.ENOSYS) // such a descriptor cannot be handed over
	}
	return r.open(p, o)
}

func (r Request) open(p Path, o *opening) (err error) {
	// Access mode 3 opens for neither reading nor writing, so Landlock asks for no right.
	o.mayContinue = o.mayContinue && o.flags&unix.O_ACCMODE != unix.O_ACCMODE
	o.name.Dir = p.Dir
	if o.name.Text, err = r.call.ReadString(p.Address); err != nil {
		return o.continueOr(err)
	}
	if o.has(unix.O_CREAT|tmpfileBit) && o.has(unix.O_DIRECTORY|tmpfileBit) {
		if _, err := unix.Openat(-1, "", o.flags, 0); !errors.Is(err, unix.ENOENT) {
			return err // a combination that this kernel refuses
		}
	}
	if o.has(unix.O_CREAT) {
		return r.create(o)
	}
	observing := o.mayContinue && !o.writes()
	if observing && !r.Plan.Explain && r.Plan.Hosts == "" && len(r.Plan.MaskedTexts) == 0 &&
		(!o.has(unix.O_DIRECTORY) || !r.mayBeUnlisted(o.name)) && !r.mayBeClosed(o.name) {
		return trap.Continue
	}
	f, err := r.resolve.File(o.name, o.atFlags())
	if err == nil {
		return r.openExisting(&f, o)
	}
	r.Log.Missing(o.op(), f.Path, report.Plain)
	if observing {
		return trap.Continue
	}
	return err
}

// mayBeUnlisted spares tree walks the cost of resolving each directory: a plain
// name below a descriptor is an unlisted directory only if one is called that.
func (r Request) mayBeUnlisted(n resolve.Name) bool {
	if n.Dir == unix.AT_FDCWD || strings.Contains(n.Text, "/") || n.Text == "." || n.Text == ".." {
		return true
	}
	return slices.ContainsFunc(r.Plan.Unlisted, func(dir string) bool { return path.Base(dir) == n.Text })
}

// ownProcFiles are the writable files in /proc/PID that affect that process
// alone. Debuggers need the first.
var ownProcFiles = []string{"mem", "comm", "oom_score_adj", "oom_adj", "coredump_filter", "clear_refs", "timerslack_ns"}

// openExisting deals with the files that the policy's rules do not speak for.
func (r Request) openExisting(f *resolve.File, o *opening) error {
	pid, inProcess := resolve.ProcOwner(f.Path)
	switch kind := f.Type(); {
	case o.has(unix.O_DIRECTORY) && kind != unix.S_IFDIR:
		return unix.ENOTDIR
	case kind == unix.S_IFLNK:
		return unix.ELOOP
	case kind == unix.S_IFDIR && !o.has(tmpfileBit) && (o.writes() || o.has(unix.O_CREAT)):
		return unix.EISDIR
	case kind == unix.S_IFCHR && !r.Plan.Namespaced:
		return r.openDevice(f, o)
	case r.Plan.Hosts != "" && f.Path == r.Plan.HostsPath && !o.writes():
		fd, err := r.call.Hold(sys.MemoryFile("hosts", []byte(r.Plan.Hosts)))
		if err != nil {
			return err
		}
		return r.call.SendFD(fd, o.has(unix.O_CLOEXEC))
	case r.isMasked(f) && !o.writes():
		return r.openMasked(f, o)
	case kind == unix.S_IFREG && inProcess && o.writes():
		if !slices.Contains(ownProcFiles, path.Base(f.Path)) {
			return unix.EACCES
		}
		if r.Plan.Namespaced || !sys.IsDescendant(pid) {
			return o.continueOr(unix.EACCES)
		}
		return r.handOver(f.FD, kind, o)
	}
	return r.openByPolicy(f, o)
}

func (r Request) openByPolicy(f *resolve.File, o *opening) error {
	facts, op, isDir := r.facts(f), o.op(), f.Type() == unix.S_IFDIR
	verdict := r.Policy.Content(op, facts)
	if verdict.Allowed && o.writes() && decide.UseOf(o.flags).Read {
		op, verdict = access.Read, r.Policy.Content(access.Read, facts)
	}
	if !verdict.Allowed {
		// Many tools look at every directory above the workspace.
		if op == access.Read && isDir && r.Policy.Passable(f.Path) {
			r.Log.File(op, f.Path, verdict, report.Incidental)
			return o.continueOr(unix.EACCES)
		}
		if op == access.Read && r.Policy.LooksAbsent(f.Path) {
			if r.Plan.Explain || r.Plan.EnforceReads {
				r.Log.File(op, f.Path, verdict, report.Plain)
			} else { // only some opens are seen, most of them a program's search for its settings
				r.Log.File(op, f.Path, verdict, report.Incidental)
			}
			return unix.ENOENT
		}
		r.Log.File(op, f.Path, verdict, report.Plain)
		if op == access.Read && verdict.Rule.Class == access.Baseline {
			return o.continueOr(unix.EACCES) // it may be one of the namespaces' own, empty directories
		}
		return unix.EACCES
	}
	if o.writes() {
		r.touch(f.Place, "")
	}
	if kernelRefuses := o.writes() && r.Policy.Supervised(f.Path) || isDir && r.Policy.Unlisted(f.Path); o.mayContinue && !kernelRefuses {
		return trap.Continue
	}
	return r.handOver(f.FD, f.Type(), o)
}

// Truncate handles truncate.
func (r Request) Truncate(p Path, length int64) error {
	if length < 0 {
		return unix.EINVAL
	}
	f, err := r.file(p, 0)
	if err != nil {
		r.Log.Missing(access.Write, f.Path, report.Plain)
		return err
	}
	if verdict := r.Policy.Content(access.Write, r.facts(&f)); !verdict.Allowed && f.Type() == unix.S_IFREG {
		r.Log.File(access.Write, f.Path, verdict, report.Plain)
		return unix.EACCES
	}
	r.touch(f.Place, "")
	if !r.Plan.EnforceTruncate && !r.Policy.Supervised(f.Path) {
		return trap.Continue
	}
	return unix.Truncate(sys.FDPath(f.FD), length)
}
