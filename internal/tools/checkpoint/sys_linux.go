package checkpoint

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const canMakeFIFO = true

func (d dirFD) mkfifo(name string) error { return unix.Mkfifoat(int(d), name, 0o600) }

// chmod changes the name's own mode. fchmodat would follow a link, and
// fchmodat2 needs Linux 6.6.
func (d dirFD) chmod(name string, mode uint16) error {
	fd, err := d.open(name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if isType(&st, unix.S_IFLNK) {
		return errReplaced
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), uint32(mode))
}

// stampsShowWrites is false on file systems where content can change under an
// unchanged ctime: FAT has none, and tmpfs misses writes through mmap.
func (d dirFD) stampsShowWrites() bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(d), &fs) != nil {
		return false
	}
	switch fs.Type {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC:
		return false
	}
	return true
}

func flushFileSystem(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// born returns when a file was made, or 0 if its file system does not say.
func (d dirFD) born(name string) int64 {
	var st unix.Statx_t
	if unix.Statx(int(d), name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}
