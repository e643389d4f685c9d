package landlock

import (
	"crypto/rand"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// queues are the POSIX message queues of a command that has no IPC namespace. Their
// names exist only here. So the command can name none of the host's, and its own go
// when sbx does, however that ends.
type queues struct {
	mu     sync.Mutex
	byName map[string]int
}

// maxQueues leaves the host most of the 256 that it has by default.
const maxQueues = 64

// answer returns a descriptor for the command, or -1.
func (all *queues) answer(q *wire.Question) (int, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	const exclusive, kept = unix.O_CREAT | unix.O_EXCL, unix.O_ACCMODE | unix.O_NONBLOCK
	held, exists := all.byName[q.Path]
	switch flags := q.Queue.Flags; {
	case exists && q.Topic == wire.UnlinkQueue:
		delete(all.byName, q.Path)
		return -1, unix.Close(held)
	case !exists && (q.Topic == wire.UnlinkQueue || flags&unix.O_CREAT == 0):
		return -1, unix.ENOENT
	case exists && flags&exclusive == exclusive:
		return -1, unix.EEXIST
	case flags&unix.O_ACCMODE == unix.O_ACCMODE:
		return -1, unix.EINVAL
	case exists:
		return unix.Open(sys.FDPath(held), flags&kept|unix.O_CLOEXEC, 0)
	case len(all.byName) >= maxQueues:
		return -1, unix.ENOSPC
	}
	fd, err := namelessQueue(q.Queue.Flags&kept|exclusive, q.Queue.Mode&0o777, q.Queue.Attributes)
	if err != nil {
		return -1, err
	}
	if held, err = unix.Open(sys.FDPath(fd), unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		sys.Close(fd)
		return -1, err
	}
	if all.byName == nil {
		all.byName = map[string]int{}
	}
	all.byName[q.Path] = held
	return fd, nil
}

func namelessQueue(flags int, mode uint32, attributes []byte) (int, error) {
	var attr *byte
	if len(attributes) == wire.QueueAttributesSize {
		attr = &attributes[0]
	}
	name := []byte("sbx-" + rand.Text() + "\x00")
	fd, _, errno := unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(&name[0])), uintptr(flags), uintptr(mode), uintptr(unsafe.Pointer(attr)), 0, 0)
	if errno != 0 {
		return -1, errno
	}
	_, _, _ = unix.Syscall(unix.SYS_MQ_UNLINK, uintptr(unsafe.Pointer(&name[0])), 0, 0) // its owner may
	return int(fd), nil
}

func (all *queues) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, held := range all.byName {
		sys.Close(held)
	}
	all.byName = nil
}

// answerOnQueue answers the topics OpenQueue and UnlinkQueue. A dead supervisor shows at the next receive.
func (s *session) answerOnQueue(q *wire.Question) {
	fd, err := s.queues.answer(q)
	if err != nil || fd < 0 {
		_ = s.supervisor.Send(&wire.Answer{Errno: sys.Errno(err)})
		return
	}
	_ = s.supervisor.Send(&wire.Answer{}, fd)
	sys.Close(fd)
}
