package sockets

import (
	"bytes"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
)

// bound are the sockets that the command has bound, and so may connect to. Once one
// is closed an outside process may take its address, so every use checks that it is
// still open.
type bound struct {
	budget *trap.Budget

	mu      sync.Mutex
	byInode map[uint64]*binding
	byName  map[name]map[uint64]*binding
}

// name is what a socket is looked up by. It is one of a port, a node in the file
// system, a path where the node is not known, and an abstract name with the kind of
// socket, within which alone that is unique, as a UDP port is. The zero name finds nothing.
type name struct {
	port     uint16
	node     resolve.ID
	path     string
	abstract string
	kind     int
}

type binding struct {
	name      name
	ip        netip.Addr
	v6only    bool
	listening bool
	// twin is set for each muted socket, from when it is made.
	twin *twin
	// epoll is an instance that holds only this socket. It does not keep the socket
	// open, and forgets it when the last descriptor is closed.
	epoll int
}

func (b *binding) isOpen() bool {
	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(b.epoll)) // in doubt it is closed
	return bytes.Contains(info, []byte("tfd:"))
}

// accepts is false after a shutdown, which can give the port back too.
func (b *binding) accepts() bool {
	hangups, err := unix.EpollWait(b.epoll, make([]unix.EpollEvent, 1), 0)
	return b.listening && err == nil && hangups == 0
}

// add runs perform, which binds the socket and fills in its address, and records the
// result. All else that can fail comes first, so that a failed call has bound nothing.
func (all *bound) add(s socket, perform func(*binding) error) (err error) {
	b := &binding{}
	if b.epoll, err = all.budget.Keep(func() (int, error) { return unix.EpollCreate1(unix.EPOLL_CLOEXEC) }); err != nil {
		return err
	}
	if err = unix.EpollCtl(b.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}); err == nil {
		err = perform(b)
	}
	if err != nil {
		all.budget.Close(b.epoll)
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if old := all.byInode[s.inode]; old != nil {
		b.listening, b.twin, old.twin = old.listening, old.twin, nil
		all.removeLocked(s.inode)
	}
	if all.byName[b.name] == nil {
		all.byName[b.name] = map[uint64]*binding{}
	}
	all.byInode[s.inode], all.byName[b.name][s.inode] = b, b
	return nil
}

func (all *bound) removeLocked(inode uint64) {
	b := all.byInode[inode]
	all.budget.Close(b.epoll)
	if b.twin != nil {
		b.twin.close(all.budget)
	}
	delete(all.byInode, inode)
	if delete(all.byName[b.name], inode); len(all.byName[b.name]) == 0 {
		delete(all.byName, b.name)
	}
}

// has reports whether an open socket has the name and, unless that is nil, matches.
func (all *bound) has(n name, matches func(*binding) bool) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, b := range all.byName[n] {
		if n != (name{}) && (matches == nil || matches(b)) && b.isOpen() {
			return true
		}
	}
	return false
}

// idle returns the open sockets that have the name and do not listen.
func (all *bound) idle(n name) (inodes []uint64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for inode, b := range all.byName[n] {
		if n != (name{}) && !b.listening && b.isOpen() {
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

func (all *bound) markListening(inode uint64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if b := all.byInode[inode]; b != nil {
		b.listening = true
	}
}

func (all *bound) isListening(inode uint64) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byInode[inode] != nil && all.byInode[inode].listening
}

// twinOf returns nil unless the socket is a muted one.
func (all *bound) twinOf(inode uint64) *twin {
	all.mu.Lock()
	defer all.mu.Unlock()
	if b := all.byInode[inode]; b != nil {
		return b.twin
	}
	return nil
}

func (all *bound) tidy() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for inode, b := range all.byInode {
		if !b.isOpen() {
			all.removeLocked(inode)
		}
	}
}
