package attempt

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const openFlags = unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// FileIdentity returns the Identity of what path leads to, or "" if nothing.
func FileIdentity(path string) string {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return ""
	}
	return identityOf(&st)
}

func identityOf(st *unix.Stat_t) string { return fmt.Sprint(st.Dev, ":", st.Ino) }

func open(path string, mode int, identity string) error {
	fd, err := unix.Open(path, mode|openFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if identity != "" && identityOf(&st) != identity {
		return errStandIn
	}
	return nil
}

func create(path, dirIdentity string, preferUnnamed bool, outcome *Outcome) error {
	dir := filepath.Dir(path)
	seen := FileIdentity(dir)
	isStandIn := seen != "" && dirIdentity != "" && seen != dirIdentity
	if preferUnnamed && !isStandIn && createUnnamed(dir) == nil {
		return nil
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|openFlags, 0)
	if err != nil {
		return err
	}
	_ = unix.Close(fd)
	_ = unix.Unlink(path)
	if isStandIn {
		return errStandIn
	}
	outcome.Created = true
	return nil
}

// IsMarker reports whether path holds what Create makes: an empty file without
// any permission, which nothing will run or mistake for settings.
func IsMarker(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode() == fs.FileMode(0) && info.Size() == 0
}
