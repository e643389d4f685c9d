package sockets

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Each send on a datagram socket may name any receiver, in memory that the filter cannot
// see. So where that could be one of the host's, the command's socket is muted: the kernel
// refuses every send on it, for good. The supervisor checks the receiver and sends in its
// place, from a twin that has the same address.
//
// Trapping every write would slow all programs. So a muted socket gets one of a few
// descriptor numbers, the slots, and only sends on those are trapped. The boundary does not
// rest on that: a send that is not trapped, or that continues, fails with EPIPE.

// mustMute reports whether a socket is of a kind that could send to the host's.
func (s *Server) mustMute(of socket) bool {
	return of.kind == unix.SOCK_DGRAM && (s.Plan.EnforceIP && of.isIP() || s.Plan.EnforceUnix && of.family == unix.AF_UNIX)
}

// mute makes a new socket unable to send, and records it.
func (s *Server) mute(made socket) error {
	if !mutingWorks() {
		return unix.EPROTONOSUPPORT
	}
	shutDown(made.fd)
	if made.isIP() {
		if err := hearOnlyTwins(made.fd); err != nil {
			return err
		}
	}
	var stat unix.Stat_t
	if err := unix.Fstat(made.fd, &stat); err != nil {
		return err
	}
	made.inode = stat.Ino
	return s.bound.add(made, func(b *binding) error {
		b.twin = &twin{fd: -1, node: -1, peerNode: -1}
		return nil
	})
}

// shutDown reports no error. An unconnected socket gives ENOTCONN, and is shut down all the same.
func shutDown(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) }

// mutingWorks tries it on sockets that send to themselves. No manual promises that
// a datagram socket which is shut down stays silent.
var mutingWorks = sync.OnceValue(func() bool {
	silent := func(family int, at unix.Sockaddr) bool {
		fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return false
		}
		defer sys.Close(fd)
		if shutDown(fd); unix.Bind(fd, at) != nil {
			return false
		}
		self, err := unix.Getsockname(fd)
		return err == nil && unix.Connect(fd, self) == nil && errors.Is(unix.Sendto(fd, []byte{0}, unix.MSG_NOSIGNAL, self), unix.EPIPE)
	}
	return silent(unix.AF_INET, &unix.SockaddrInet4{Addr: loopback4.As4()}) && silent(unix.AF_UNIX, &unix.SockaddrUnix{})
})

// installInSlot gives the caller a socket in a free slot or, failing that, anywhere.
//
// Installing would close a file that another thread has just opened under that number.
// The kernel hands numbers out from the bottom, so slots are used only while a process is
// far from reaching them.
func (r Request) installInSlot(fd int, closeOnExec bool) error {
	const crowded = filter.FirstSlot - 192
	r.placing.Lock()
	defer r.placing.Unlock()
	if r.call.IsFree(crowded) && r.call.IsFree(filter.FirstSlot-1) {
		for slot := filter.FirstSlot; slot < filter.FirstSlot+filter.Slots; slot++ {
			if r.call.IsFree(slot) && r.call.InstallAt(fd, slot, closeOnExec) == nil {
				return nil
			}
		}
	}
	return r.call.Install(fd, closeOnExec)
}

// twin is what the supervisor keeps to send for a muted socket. UDP needs none of
// it, since its twins are made for each send.
type twin struct {
	mu sync.Mutex
	// fd is -1 until the socket has a name. node is the twin's removed entry, if that name is a path.
	fd, node int
	// peer is the abstract name that the socket is connected to, or peerNode the entry.
	peer     address
	peerNode int
}

func (t *twin) close(budget *trap.Budget) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, fd := range []*int{&t.fd, &t.node, &t.peerNode} {
		replace(budget, fd, -1)
	}
}

// replace stores a descriptor from the budget, or -1, in place of another.
func replace(budget *trap.Budget, kept *int, fd int) {
	if *kept >= 0 {
		budget.Close(*kept)
	}
	*kept = fd
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
