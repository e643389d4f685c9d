package supervisor

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// keptSockets are copies of the sockets that the supervisor made for the
// command, on hosts that refuse pidfd_getfd. A copy keeps its socket open, so it
// goes as soon as the socket listens or is connected, or the command is seen to
// have closed it.
type keptSockets struct {
	mu       sync.Mutex
	byInode  map[uint64]*keptSocket
	sweeping bool
}

type keptSocket struct {
	fd int
	// missed counts the sweeps in a row that did not find the socket. One miss
	// proves little: descriptors move while /proc is being read.
	missed int
}

const sweepInterval = 500 * time.Millisecond

func (k *keptSockets) add(socket int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(socket, &stat); err != nil {
		return err
	}
	fd, err := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byInode == nil {
		k.byInode = map[uint64]*keptSocket{}
	}
	k.byInode[stat.Ino] = &keptSocket{fd: fd}
	if !k.sweeping {
		k.sweeping = true
		go k.sweep()
	}
	return nil
}

func (k *keptSockets) copy(inode uint64) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	kept, ok := k.byInode[inode]
	if !ok {
		return -1, errNotKept
	}
	return unix.FcntlInt(uintptr(kept.fd), unix.F_DUPFD_CLOEXEC, 0)
}

func (k *keptSockets) drop(inode uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropLocked(inode)
}

func (k *keptSockets) dropLocked(inode uint64) {
	if kept, ok := k.byInode[inode]; ok {
		sys.Close(kept.fd)
		delete(k.byInode, inode)
	}
}

func (k *keptSockets) sweep() {
	for more := true; more; {
		time.Sleep(sweepInterval)
		open := openSockets()
		k.mu.Lock()
		for inode, kept := range k.byInode {
			if kept.missed++; open[inode] {
				kept.missed = 0
			} else if kept.missed > 2 {
				k.dropLocked(inode)
			}
		}
		more = len(k.byInode) > 0
		k.sweeping = more
		k.mu.Unlock()
	}
}

// releaseClosed drops, without waiting for a sweep, the copies that hold an
// address although the command has closed them. Programs find a free port by
// binding and closing, and then bind it again.
func (s *sockets) releaseClosed(holdsAddress func(*ownSocket) bool) {
	var suspects []uint64
	s.own.some(func(o *ownSocket) bool {
		if !o.listening && holdsAddress(o) && o.isOpen() {
			suspects = append(suspects, o.inode)
		}
		return false
	})
	if len(suspects) == 0 {
		return
	}
	open := openSockets()
	for _, inode := range suspects {
		if !open[inode] {
			s.kept.drop(inode)
		}
	}
}

// openSockets returns the inodes of the sockets that the sandbox's processes hold.
func openSockets() map[uint64]bool {
	open := map[uint64]bool{}
	for _, process := range sys.Descendants(unix.Getpid()) {
		dir := sys.ProcPath(process.PID, "fd/")
		names, _ := sys.Names(unix.AT_FDCWD, dir) // the process may have just ended
		for _, name := range names {
			target, _ := sys.Readlink(unix.AT_FDCWD, dir+name)
			if number, ok := strings.CutPrefix(target, "socket:["); ok {
				inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
				open[inode] = true
			}
		}
	}
	return open
}
