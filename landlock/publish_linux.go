package landlock

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/pump"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// A published port is open on the host's loopback while the command listens on
// it. Other runs in the same workspace may then reach it too; they learn of it
// from a lock that the publishing run holds, and that goes when the run does.
//
// Without a network namespace the command listens on the host's loopback
// itself, and only the lock is needed.

type publishing struct {
	bridges []*bridge
	pump    pump.Pump
	// bridged counts the open connections of all bridges.
	bridged atomic.Int32

	locking sync.Mutex
	locks   map[netip.AddrPort]*os.File
}

// lockPath names the file in which each byte stands for a port on one of the two loopback addresses.
func (s *session) lockPath() string {
	workspace := sha256.Sum256([]byte(s.profile.Workspace))
	return filepath.Join(s.profile.Dirs.State, "published", hex.EncodeToString(workspace[:16]))
}

func addressLock(kind int16, at netip.AddrPort) *unix.Flock_t {
	offset := int64(at.Port())
	if at.Addr().Is6() {
		offset += 1 << 16
	}
	return &unix.Flock_t{Type: kind, Start: offset, Len: 1}
}

// advertise reports false if the address was advertised already.
func (s *session) advertise(at netip.AddrPort) bool {
	s.locking.Lock()
	defer s.locking.Unlock()
	if s.locks[at] != nil {
		return false
	}
	var file *os.File
	err := os.MkdirAll(filepath.Dir(s.lockPath()), 0o700)
	if err == nil {
		file, err = os.OpenFile(s.lockPath(), os.O_RDONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		if s.locks == nil {
			s.locks = map[netip.AddrPort]*os.File{}
		}
		s.locks[at] = file
		err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, addressLock(unix.F_RDLCK, at))
	}
	if err != nil {
		s.notify(fmt.Sprintf("other sbx commands cannot reach the published port %d: %v", at.Port(), err))
	}
	return true
}

func (s *session) withdraw(at netip.AddrPort) {
	s.locking.Lock()
	defer s.locking.Unlock()
	if file := s.locks[at]; file != nil {
		_ = file.Close() // it was only read
		delete(s.locks, at)
	}
}

func (s *session) withdrawAll() {
	deadline := time.Now().Add(pump.DrainTimeout)
	for _, b := range s.bridges {
		b.close(deadline)
	}
	if !s.pump.Drain(deadline) {
		s.notify(fmt.Sprintf("closed a connection to a published port: its peer had not taken the command's last bytes after %v", pump.DrainTimeout))
	}
	s.pump.Close()
	for at := range s.locks {
		s.withdraw(at)
	}
}

// isPublished reports whether another run in this workspace publishes an address.
func (s *session) isPublished(at netip.AddrPort) bool {
	s.locking.Lock()
	defer s.locking.Unlock()
	fd, err := unix.Open(s.lockPath(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer sys.Close(fd)
	lock := addressLock(unix.F_WRLCK, at)
	return s.locks[at] == nil && unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}
