package sockets

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// copies are the supervisor's descriptors for the command's sockets, on hosts such as
// Docker that do not let it borrow the caller's. It makes each socket there itself.
// A copy keeps its socket open, so it goes as soon as the socket listens or is
// connected, or the command is seen to have closed it. Dropping one too early makes
// a bind or connect fail, and opens nothing.
type copies struct {
	budget *trap.Budget

	mu      sync.Mutex
	byInode map[uint64]int
	// timer is set while there are copies. It gives the host back the port of a
	// socket that was bound and closed, even if the command makes no further call.
	timer *time.Timer
}

const tidyInterval = time.Second

// errNoCopy: the socket is one that has finished binding and connecting.
var errNoCopy = errors.New("no copy of the socket")

// add keeps a copy of a new socket, if install gives it to the caller.
func (c *copies) add(socket int, install func() error) error {
	var stat unix.Stat_t
	fd, err := c.budget.Keep(func() (int, error) { return duplicate(socket) })
	if err != nil {
		return err
	}
	if err = unix.Fstat(fd, &stat); err == nil {
		err = install()
	}
	if err != nil {
		c.budget.Close(fd)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byInode[stat.Ino] = fd; c.timer == nil {
		c.timer = time.AfterFunc(tidyInterval, c.tick)
	}
	return nil
}

func (c *copies) tick() {
	c.dropClosed(c.all(), tidyInterval) // long enough for one that is being sent to arrive
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer = nil; len(c.byInode) > 0 {
		c.timer = time.AfterFunc(tidyInterval, c.tick)
	}
}

// get returns a new descriptor for a socket.
func (c *copies) get(inode uint64) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fd, ok := c.byInode[inode]
	if !ok {
		return -1, errNoCopy
	}
	return duplicate(fd)
}

func (c *copies) drop(inode uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fd, ok := c.byInode[inode]; ok {
		c.budget.Close(fd)
		delete(c.byInode, inode)
	}
}

func (c *copies) all() []uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.byInode))
}

func (c *copies) tidy() { c.dropClosed(c.all(), 0) }

// dropClosed drops those of the sockets that no process of the sandbox holds. It
// looks twice, since a descriptor can move to a new process while /proc is being read.
func (c *copies) dropClosed(inodes []uint64, pause time.Duration) {
	for _, wait := range []time.Duration{0, pause} {
		if len(inodes) > 0 {
			time.Sleep(wait)
			held := heldSockets()
			inodes = slices.DeleteFunc(inodes, func(inode uint64) bool { return held[inode] })
		}
	}
	for _, inode := range inodes {
		c.drop(inode)
	}
}

// releaseClosed drops the copies that hold a name although the command has closed
// them. Programs find a free port by binding and closing, and then bind it again.
func (s *Server) releaseClosed(n name) {
	if s.Plan.KeepSockets {
		s.copies.dropClosed(s.bound.idle(n), 0)
	}
}

// heldSockets returns the inodes of the sockets that the sandbox's processes hold.
func heldSockets() map[uint64]bool {
	held := map[uint64]bool{}
	for _, process := range sys.Descendants(unix.Getpid()) {
		dir := sys.ProcPath(process.PID, "fd/")
		entries, _ := os.ReadDir(dir) // the process may have just ended
		for _, entry := range entries {
			var inode uint64
			target, _ := os.Readlink(dir + entry.Name())
			if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil {
				held[inode] = true
			}
		}
	}
	return held
}
