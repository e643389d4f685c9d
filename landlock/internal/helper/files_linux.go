package helper

import (
	"cmp"
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// reopen opens handle, which must be the same file as original, in the same
// way and at the same offset.
func reopen(handle, original int) (int, error) {
	defer sys.Close(handle)
	var want, got unix.Stat_t
	if unix.Fstat(original, &want) != nil || unix.Fstat(handle, &got) != nil || want.Dev != got.Dev || want.Ino != got.Ino {
		return -1, unix.ESTALE
	}
	flags, err := unix.FcntlInt(uintptr(original), unix.F_GETFL, 0)
	if err != nil {
		return -1, err
	}
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK
	fd, err := unix.Open(sys.FDPath(handle), flags&kept|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err == nil {
		copyOffset(original, fd)
	}
	return fd, err
}

func copyOffset(from, to int) {
	if offset, err := unix.Seek(from, 0, unix.SEEK_CUR); err == nil {
		_, _ = unix.Seek(to, offset, unix.SEEK_SET) // both are the same file
	}
}

// release lets go of this process's copies of the command's files, so that a
// pipe's other end notices when the command closes it. A standard error that is
// also sbx's own stays, to show a crash. Each number is filled with a handle
// that cannot be written to, or that crash could end up in some other file.
func release(files Files, sharedStderr bool) error {
	inert, err := sys.Handle("/")
	if err != nil {
		return err
	}
	defer sys.Close(inert)
	for number, fd := range files {
		if number != unix.Stderr || !sharedStderr {
			err = cmp.Or(err, unix.Dup3(inert, fd, unix.O_CLOEXEC))
		}
	}
	return os.NewSyscallError("dup3", err)
}

// closeAllOnExec marks every descriptor above 2. A child then has only those that spawn names.
func closeAllOnExec() error {
	if unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	// Older container filters refuse close_range.
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
	return err
}
