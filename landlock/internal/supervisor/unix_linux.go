package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

const socketRule = "built-in: the host's Unix sockets"

// unixPath returns the path in an address, or "" if it is abstract or not valid.
func (a address) unixPath() string {
	if a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return ""
	}
	text, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(text)
}

// abstractName returns an abstract address as "@name", or "" for any other.
func (a address) abstractName() string {
	if a.family() != unix.AF_UNIX || len(a) < 3 || a[2] != 0 {
		return ""
	}
	return "@" + string(a[3:])
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}

// withoutTmp gives the sockets of MSBuild's worker processes abstract names. It
// puts them in /tmp whatever TMPDIR says, and only ever binds and connects to
// them. The command could have chosen the new name itself, so it gains nothing.
func (c *call) withoutTmp(a address) address {
	path := a.unixPath()
	pid, isMSBuild := strings.CutPrefix(path, "/tmp/MSBuild")
	if !isMSBuild || pid == "" || len(pid) > 10 || strings.Trim(pid, "0123456789") != "" ||
		c.Enclosed || !c.guardsSockets() || c.decide(access.Write, path).Allowed {
		return a
	}
	return unixAddress("\x00sbx" + path)
}

func (c *call) bindUnix(s socket, a address) outcome {
	text := a.unixPath()
	if text == "" {
		if !c.guardsSockets() {
			c.release()
			return pass
		}
		return c.finish(c.bindAbstract(s, a))
	}
	e, err := c.entry(name{dirfd: unix.AT_FDCWD, text: text})
	if err != nil {
		c.reportMissing(access.Write, e.path, plainly)
		return c.finish(err)
	}
	if err := c.mayAdd(e, plainly); errors.Is(err, unix.EEXIST) || e.special() {
		return c.finish(unix.EADDRINUSE)
	} else if err != nil {
		return c.finish(err)
	}
	own := &ownSocket{path: e.path}
	if !c.guardsSockets() && !c.performsIn(e) {
		_ = c.sockets.own.add(s, own) // only keeps it out of reports
		c.release()
		return pass
	}
	if own.node, err = c.bindPath(s, text, e); err == nil {
		err = c.sockets.own.add(s, own)
	}
	return c.finish(err)
}

func (c *call) bindAbstract(s socket, a address) error {
	if c.KeepSockets {
		c.sockets.releaseClosed(func(o *ownSocket) bool { return o.abstract != "" && o.abstract == a.abstractName() })
	}
	if err := a.use(unix.SYS_BIND, s.fd); err != nil {
		return err
	}
	own := &ownSocket{abstract: a.abstractName()}
	if name, _ := unix.Getsockname(s.fd); own.abstract == "" { // the kernel chose one
		if name, ok := name.(*unix.SockaddrUnix); ok {
			own.abstract = name.Name
		}
	}
	return c.sockets.own.add(s, own)
}

// bindPath makes a socket's node at the checked entry.
//
// bind takes no directory descriptor, and programs read the name back, so it is
// given the caller's own text and resolves that again. A thread confined to the
// checked directory makes the call, so a changed link can lead nowhere else.
// Where that directory has holes below it, the text is used only if it holds no
// links; otherwise the socket is known by its last component alone.
func (c *call) bindPath(s socket, text string, e entry) (fileID, error) {
	cwd, err := c.lookup(name{dirfd: unix.AT_FDCWD}, true)
	if err != nil {
		return fileID{}, err
	}
	mask, err := c.statusField("Umask", 8)
	if err != nil {
		return fileID{}, err
	}
	c.names.Lock()
	defer c.names.Unlock()
	from := cwd.fd
	if len(c.holesBelow(access.Parent(e.path))) > 0 && !c.leadsPlainly(cwd, text, e) || strings.HasPrefix(text, "/proc/") || strings.HasPrefix(text, "/dev/fd/") {
		from, text = e.dir, e.spelled()
	}
	var before unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &before) // cannot fail
	bound := make(chan error)
	go func() { bound <- c.bindConfined(s.fd, text, from, e.dir, mask) }()
	if err := <-bound; err != nil {
		return fileID{}, err
	}
	// The node must be the new one, not a host socket that was moved onto the name.
	var node unix.Statx_t
	if err := unix.Statx(e.dir, e.base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &node); err != nil {
		return fileID{}, nil //nolint:nilerr // bound, but already removed: nothing can connect to it
	}
	if node.Mask&unix.STATX_BTIME != 0 && node.Btime.Sec < before.Sec-1 {
		return fileID{}, nil
	}
	return fileID{unix.Mkdev(node.Dev_major, node.Dev_minor), node.Ino}, nil
}

// leadsPlainly reports whether text leads to the entry without links, and through
// no name that could change while the caller holds the names lock.
func (c *call) leadsPlainly(cwd object, text string, e entry) bool {
	dirText, _ := path.Split(text)
	at := cwd.path
	if path.IsAbs(text) {
		at = "/"
	}
	for component := range strings.SplitSeq(dirText, "/") {
		if at = path.Join(at, component); !c.inTree(at) && c.decide(access.Write, at).Allowed {
			return false
		}
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, err := c.hold(unix.Openat2(cwd.fd, dirText+".", &how))
	var want, got unix.Stat_t
	return err == nil && unix.Fstat(dir, &got) == nil && unix.Fstat(e.dir, &want) == nil && idOf(&got) == idOf(&want)
}

func (s *Supervisor) bindConfined(socket int, text string, cwd, dir, umask int) error {
	if !s.dedicateThread() {
		sharedContext.Lock()
		defer sharedContext.Unlock()
	}
	unix.Umask(umask)
	if !path.IsAbs(text) {
		if err := unix.Fchdir(cwd); err != nil {
			return err
		}
	}
	if err := ruleset.ConfineSockets(dir); err != nil {
		return err
	}
	return unixAddress(text).use(unix.SYS_BIND, socket)
}

// checkUnix decides a connection, and returns an address that names the very socket that was checked.
func (c *call) checkUnix(s socket, a address) (address, error) {
	if abstract := a.abstractName(); abstract != "" {
		if c.Enclosed && !c.OpenNetwork || !c.guardsSockets() ||
			c.sockets.own.some(func(o *ownSocket) bool { return o.abstract == abstract && o.kind == s.kind }) {
			return a, nil
		}
		c.report(wire.Denied{Kind: "socket", Target: abstract, Rule: socketRule, Incidental: true})
		return nil, unix.ECONNREFUSED
	}
	text := a.unixPath()
	if text == "" {
		return a, nil // the kernel refuses it, or it disconnects
	}
	node, err := c.object(name{dirfd: unix.AT_FDCWD, text: text}, true)
	var stat unix.Stat_t
	if err == nil {
		err = unix.Fstat(node.fd, &stat)
	}
	denied := wire.Denied{Kind: "socket", Target: node.path, Rule: socketRule}
	if err != nil {
		if c.Enclosed && node.path != "" && !c.files.index().rules.Decide(access.Read, node.path).Allowed {
			c.report(denied)
		}
		return nil, err
	}
	if err := unix.Faccessat2(node.fd, "", unix.W_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS); errors.Is(err, unix.EACCES) {
		return nil, err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, unix.ECONNREFUSED
	}
	isOwn := func(o *ownSocket) bool { return o.node == idOf(&stat) || !c.guardsSockets() && o.path == node.path }
	if slices.Contains(c.AllowSockets, node.path) || c.sockets.own.some(isOwn) {
		return unixAddress(sys.FDPath(node.fd)), nil
	}
	// Where the command may write it is most likely a stale socket of its own,
	// and programs clean those up on ECONNREFUSED.
	denied.Incidental = c.decide(access.Write, node.path).Allowed
	c.report(denied)
	if denied.Incidental {
		return nil, unix.ECONNREFUSED
	}
	return nil, unix.EACCES
}
