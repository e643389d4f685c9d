package supervisor

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// ownSocket is a socket that the command bound. Once it is closed an outside
// process may take its address, so every use checks that it is still open.
type ownSocket struct {
	inode     uint64
	listening bool

	// An IP socket has an address.
	address plan.Endpoint
	v6only  bool
	// A Unix socket has a node in the file system, or an abstract name, which is unique only within its kind.
	node     fileID
	path     string
	abstract string
	kind     int

	// watch is an epoll instance that holds only this socket. It does not keep
	// the socket open, and forgets it when the last descriptor is closed.
	watch int
}

func (o *ownSocket) isOpen() bool {
	info, err := sys.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(o.watch))
	return err == nil && strings.Contains(info, "tfd:")
}

// isListening is false after a shutdown, which can give the port back too.
func (o *ownSocket) isListening() bool {
	hangups, err := unix.EpollWait(o.watch, make([]unix.EpollEvent, 1), 0)
	return o.listening && err == nil && hangups == 0
}

type ownSockets struct {
	mu   sync.Mutex
	list []*ownSocket
	// pruneAt is the length at which closed sockets are next forgotten.
	pruneAt int
}

func (own *ownSockets) add(s socket, o *ownSocket) (err error) {
	o.inode, o.kind = s.inode, s.kind
	if o.watch, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if err := unix.EpollCtl(o.watch, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}); err != nil {
		sys.Close(o.watch)
		return err
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	prune := len(own.list) >= own.pruneAt
	own.list = append(slices.DeleteFunc(own.list, func(old *ownSocket) bool {
		gone := old.inode == o.inode || prune && !old.isOpen()
		if gone {
			sys.Close(old.watch)
		}
		return gone
	}), o)
	if prune {
		own.pruneAt = 2*len(own.list) + 32
	}
	return nil
}

// some reports whether an open socket matches.
func (own *ownSockets) some(matches func(*ownSocket) bool) bool {
	own.mu.Lock()
	defer own.mu.Unlock()
	return slices.ContainsFunc(own.list, func(o *ownSocket) bool { return matches(o) && o.isOpen() })
}

func (own *ownSockets) markListening(inode uint64) {
	own.mu.Lock()
	defer own.mu.Unlock()
	for _, o := range own.list {
		o.listening = o.listening || o.inode == inode
	}
}
