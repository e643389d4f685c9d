package safefile

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// openWithoutLinks takes one name at a time. openat2 would do it in one call,
// but some sandboxes, sbx's among them, have to refuse that call.
func openWithoutLinks(path string, flags int) (int, error) {
	dir, names := unix.AT_FDCWD, strings.Split(path, "/")
	names[0] = "/" + names[0]
	for i, name := range names {
		how := unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
		if i == len(names)-1 {
			how = flags
		}
		if name == "" {
			name = "."
		}
		next, err := retry(func() (int, error) { return unix.Openat(dir, name, how|unix.O_NOFOLLOW, 0o600) })
		if dir != unix.AT_FDCWD {
			unix.Close(dir)
		}
		if err != nil {
			return -1, err
		}
		dir = next
	}
	return dir, nil
}

// Created returns when a file was made, or the zero time if that is not known.
func Created(path string) time.Time {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
