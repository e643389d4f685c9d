package supervisor

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// freshFile is the file that a polling receiver has just created. Unpacking sets
// its times, owner and mode next, which then need no second verdict. They are set
// through handle, so whatever the caller does to its own descriptor meanwhile,
// they reach no other file.
//
// It is dropped at the next call of another kind, or when the receiver goes to sleep.
type freshFile struct {
	// tid is the thread that got it, or 0 if there is none, and number is its descriptor there.
	tid    uint32
	number int
	// handle is O_PATH, and so holds no lock and keeps nobody from executing the file.
	handle int
	id     fileID
	// used says that the call in hand was for this file.
	used bool
}

func (f *freshFile) drop() {
	if f.tid != 0 {
		sys.Close(f.handle)
	}
	*f = freshFile{}
}

// expire ends a call.
func (f *freshFile) expire() {
	if !f.used {
		f.drop()
	}
	f.used = false
}

// keepFresh remembers fd, which the caller has got as number. It runs while the caller writes.
func (c *call) keepFresh(fd, number int) {
	c.fresh.drop()
	handle, err := unix.Openat(c.ownFDs, strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	var stat unix.Stat_t
	if unix.Fstat(handle, &stat) != nil {
		sys.Close(handle)
		return
	}
	c.fresh = freshFile{tid: c.tid, number: number, handle: handle, id: idOf(&stat), used: true}
}

// isFresh reports whether a call's subject is the fresh file.
func (c *call) isFresh(s subject) bool {
	f := &c.fresh
	var stat unix.Stat_t
	f.used = s.open && s.flags == 0 && f.tid == c.tid && f.number == s.dirfd &&
		c.inProc(func(dir int) error { return unix.Fstatat(dir, procLink(s.dirfd), &stat, 0) }) == nil && idOf(&stat) == f.id
	return f.used
}
