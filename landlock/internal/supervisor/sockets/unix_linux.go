package sockets

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/profile/access"
)

const socketRule = "built-in: the host's Unix sockets"

// withoutTmp gives the sockets of MSBuild's worker processes abstract names. It
// puts them in /tmp whatever TMPDIR says, and only ever binds and connects to
// them. The command could have chosen the new name itself, so it gains nothing.
func (s *Server) withoutTmp(a address) address {
	path := a.unixPath()
	pid, isMSBuild := strings.CutPrefix(path, "/tmp/MSBuild")
	if !isMSBuild || pid == "" || len(pid) > 10 || strings.Trim(pid, "0123456789") != "" ||
		s.Plan.Namespaced || !s.performsAll || s.Policy.Path(access.Write, path).Allowed {
		return a
	}
	return unixAddress("\x00sbx" + path)
}

func (r Request) bindPath(s socket, text string) error {
	e, err := r.files.PlaceSocket(text)
	if err != nil {
		return err
	}
	if !r.performsAll && !r.Policy.Supervised(e.Dir.Path) && r.Plan.Keeper == 0 {
		// The record only keeps connections to it out of the reports.
		_ = r.bound.add(s, func(b *binding) error {
			b.name = name{path: e.Path}
			return nil
		})
		return trap.Continue
	}
	return r.bound.add(s, func(b *binding) (err error) {
		b.name.node, err = r.files.MakeSocket(e, text, func(text string) error {
			if s.twin != nil {
				return r.bindWithTwin(s, e, unixAddress(text))
			}
			return unixAddress(text).bind(s.fd)
		})
		return err
	})
}

func (r Request) bindAbstract(s socket, a address) error {
	r.releaseClosed(name{abstract: a.abstractName(), kind: s.kind})
	return r.bound.add(s, func(b *binding) error {
		err := a.bind(s.fd)
		b.name = name{abstract: a.abstractName(), kind: s.kind}
		if chosen, _ := unix.Getsockname(s.fd); b.name.abstract == "" { // the kernel chose five hex digits
			if chosen, ok := chosen.(*unix.SockaddrUnix); ok {
				b.name.abstract = "\x00" + strings.TrimPrefix(chosen.Name, "@")
			}
		}
		if err == nil && s.twin != nil {
			r.nameTwin(s, b.name.abstract)
		}
		return err
	})
}

// checkUnix decides a connection, and returns an address that names the very socket that was checked.
// It sets toSibling for a socket of another sandbox in the group, which Landlock lets only the supervisor reach.
func (r Request) checkUnix(s socket, a address, toSibling *bool) (address, error) {
	if abstract := a.abstractName(); abstract != "" {
		ownNetwork := r.Plan.Namespaced && !r.Plan.OpenNetwork
		if ownNetwork || !r.performsAll || r.bound.has(name{abstract: abstract, kind: s.kind}, nil) ||
			r.siblingOwns(wire.SocketName{Abstract: abstract, Kind: s.kind}) {
			return a, nil
		}
		r.Log.Add(wire.Denied{Kind: "socket", Target: "@" + abstract[1:], Rule: socketRule, Incidental: true})
		return nil, unix.ECONNREFUSED
	}
	text := a.unixPath()
	if text == "" {
		return a, nil // the kernel refuses it, or it disconnects
	}
	node, err := r.files.FindSocket(text)
	denied := wire.Denied{Kind: "socket", Target: node.Path, Rule: socketRule}
	if err != nil {
		if r.Plan.Namespaced && node.Path != "" && !r.Policy.Rules.Decide(access.Read, node.Path).Allowed {
			r.Log.Add(denied) // a mount may hide it
		}
		return nil, err
	}
	if err := unix.Faccessat2(node.FD, "", unix.W_OK, unix.AT_EMPTY_PATH|unix.AT_EACCESS); errors.Is(err, unix.EACCES) {
		return nil, err
	}
	if node.Type() != unix.S_IFSOCK {
		return nil, unix.ECONNREFUSED
	}
	isOwn := r.bound.has(name{node: resolve.IDOf(&node.Stat)}, nil) || !r.performsAll && r.bound.has(name{path: node.Path}, nil)
	if isOwn || slices.Contains(r.Plan.AllowSockets, node.Path) {
		return unixAddress(sys.FDPath(node.FD)), nil
	}
	if *toSibling = r.siblingOwns(wire.SocketName{Device: node.Stat.Dev, Inode: node.Stat.Ino}); *toSibling {
		return unixAddress(sys.FDPath(node.FD)), nil
	}
	// Where the command may write it is most likely a stale socket of its own,
	// and programs clean those up on ECONNREFUSED.
	denied.Incidental = r.Policy.Path(access.Write, node.Path).Allowed
	r.Log.Add(denied)
	if denied.Incidental {
		return nil, unix.ECONNREFUSED
	}
	return nil, unix.EACCES
}
