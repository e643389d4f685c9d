package checkpoint

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// dirFD is an open directory. The workspace is only ever reached through one,
// a single name at a time and without following links, so nothing that a
// command plants or swaps can lead outside it.
type dirFD int

// cwd takes the absolute path of a workspace in place of a name.
const cwd = dirFD(unix.AT_FDCWD)

const permissionBits = 0o7777

// errReplaced reports a name that holds something else than it did a moment ago.
var errReplaced = errors.New("replaced while it was being read")

func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func modeOf(st *unix.Stat_t) uint16 { return uint16(st.Mode & permissionBits) }

func isType(st *unix.Stat_t, fileType uint32) bool { return uint32(st.Mode)&unix.S_IFMT == fileType }

func (d dirFD) close() { _ = unix.Close(int(d)) }

func (d dirFD) lstat(name string, st *unix.Stat_t) error {
	return retry(func() error { return unix.Fstatat(int(d), name, st, unix.AT_SYMLINK_NOFOLLOW) })
}

// open never waits, should the name have become a FIFO.
func (d dirFD) open(name string, flags int) (fd int, err error) {
	err = retry(func() (err error) {
		fd, err = unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
		return err
	})
	return fd, err
}

func (d dirFD) openDir(name string) (dirFD, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	return dirFD(fd), err
}

// openFile opens a regular file for reading and fills in st.
func (d dirFD) openFile(name string, st *unix.Stat_t) (*os.File, error) {
	fd, err := d.open(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	if err = unix.Fstat(fd, st); err == nil && !isType(st, unix.S_IFREG) {
		err = errReplaced
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// readFile returns a regular file in d, or nil if there is none of at
// most limit bytes.
func (d dirFD) readFile(name string, limit int64) []byte {
	var st unix.Stat_t
	if d.lstat(name, &st) != nil || !isType(&st, unix.S_IFREG) || st.Size > limit {
		return nil
	}
	f, err := d.openFile(name, &st)
	if err != nil {
		return nil
	}
	defer f.Close()
	data := make([]byte, min(st.Size, limit))
	if _, err := io.ReadFull(f, data); err != nil {
		return nil
	}
	return data
}

func (d dirFD) readlink(name string) ([]byte, error) {
	target := make([]byte, 4096)
	n, err := unix.Readlinkat(int(d), name, target)
	if errors.Is(err, unix.EINVAL) {
		err = errReplaced
	}
	return target[:max(n, 0)], err
}

// names lists the directory in order, stopping soon after limit.
func (d dirFD) names(limit int64) (names []string, err error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for n := 1; n > 0 && int64(len(names)) <= limit; {
		err := retry(func() (err error) {
			n, err = unix.ReadDirent(int(d), buffer[:])
			return err
		})
		if err != nil {
			return nil, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// borrow gives the user the owner's permissions in need on a file of their own
// that lacks them, until giveBack is called. Without it a command could put its
// changes out of sight, and beyond undoing, with chmod 0.
func (d dirFD) borrow(name string, st *unix.Stat_t, need uint16) (giveBack func()) {
	mode := modeOf(st)
	if mode&need == need || st.Uid == 0 || int(st.Uid) != os.Geteuid() || d.chmod(name, mode|need) != nil {
		return func() {}
	}
	return func() { _ = d.chmod(name, mode) }
}
