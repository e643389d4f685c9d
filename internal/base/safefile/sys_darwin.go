package safefile

import (
	"time"

	"golang.org/x/sys/unix"
)

func openWithoutLinks(path string, flags int) (int, error) {
	return retry(func() (int, error) { return unix.Open(path, flags|unix.O_NOFOLLOW_ANY, 0o600) })
}

// Created returns when a file was made, or the zero time if that is not known.
func Created(path string) time.Time {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return time.Time{}
	}
	return time.Unix(stat.Btim.Unix())
}
