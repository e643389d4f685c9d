package files

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/report"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/profile/access"
)

// The file half of binding and connecting Unix sockets. Package sockets has the rest.

// FindSocket resolves the path in a socket address.
func (r Request) FindSocket(text string) (resolve.File, error) {
	return r.resolve.File(resolve.Name{Dir: unix.AT_FDCWD, Text: text}, 0)
}

// PlaceSocket resolves and checks the path that a socket is to be bound to.
func (r Request) PlaceSocket(text string) (resolve.Entry, error) {
	e, err := r.entryNamed(resolve.Name{Dir: unix.AT_FDCWD, Text: text}, report.Plain)
	if err != nil {
		return e, err
	}
	if err = r.mayAdd(e, report.Plain); errors.Is(err, unix.EEXIST) || e.Special() {
		err = unix.EADDRINUSE
	}
	return e, err
}

// MakeSocket has bind make a socket's node at the entry that PlaceSocket returned
// for text. It returns the node's ID, which is zero if the node has gone already.
//
// bind takes no directory descriptor, and programs read the name back, so it is
// given the caller's own text and resolves that again. A thread confined to the
// checked directory makes the call, so a changed link can lead nowhere else.
// Where that directory has protected paths below it, the text is used only if it
// holds no links; otherwise the socket is known by its last component alone.
func (r Request) MakeSocket(e resolve.Entry, text string, bind func(text string) error) (resolve.ID, error) {
	cwd, err := r.resolve.Descriptor(unix.AT_FDCWD)
	if err != nil {
		return resolve.ID{}, err
	}
	r.names.Lock()
	defer r.names.Unlock()
	from := cwd.FD
	throughProc := strings.HasPrefix(text, "/proc/") || strings.HasPrefix(text, "/dev/fd/")
	if throughProc || len(r.Policy.ProtectedBelow(e.Dir.Path)) > 0 && !r.leadsPlainly(cwd.Place, text, e) {
		from, text = e.Dir.FD, e.Spelled()
	}
	var before unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &before) // cannot fail
	err = r.call.OnSpareThread(func() error {
		if !path.IsAbs(text) {
			if err := unix.Fchdir(from); err != nil {
				return err
			}
		}
		if err := ruleset.ConfineSockets(e.Dir.FD); err != nil {
			return err
		}
		return bind(text)
	})
	// The node must be the new one, not a host socket that was moved onto the name.
	var node unix.Statx_t
	if err != nil || unix.Statx(e.Dir.FD, e.Base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &node) != nil ||
		node.Mask&unix.STATX_BTIME != 0 && node.Btime.Sec < before.Sec-1 {
		return resolve.ID{}, err
	}
	return resolve.ID{Device: unix.Mkdev(node.Dev_major, node.Dev_minor), Inode: node.Ino}, nil
}

// leadsPlainly reports whether text leads to the entry without links, and through
// no name that could change while the names lock is held.
func (r Request) leadsPlainly(cwd resolve.Place, text string, e resolve.Entry) bool {
	dirText, _ := path.Split(text)
	at := cwd.Path
	if path.IsAbs(text) {
		at = "/"
	}
	for component := range strings.SplitSeq(dirText, "/") {
		if at = path.Join(at, component); !r.Policy.Supervised(at) && r.Policy.Path(access.Write, at).Allowed {
			return false
		}
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, err := r.call.Hold(unix.Openat2(cwd.FD, dirText+".", &how))
	var want, got unix.Stat_t
	return err == nil && unix.Fstat(dir, &got) == nil && unix.Fstat(e.Dir.FD, &want) == nil && resolve.IDOf(&got) == resolve.IDOf(&want)
}
