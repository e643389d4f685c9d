package checkpoint

import "golang.org/x/sys/unix"

// canMakeFIFO is false because x/sys has no mkfifoat for macOS, and mkfifo
// would follow links.
const canMakeFIFO = false

func (dirFD) mkfifo(string) error { return unix.ENOTSUP }

// chmod changes the name's own mode.
func (d dirFD) chmod(name string, mode uint16) error {
	return unix.Fchmodat(int(d), name, uint32(mode), unix.AT_SYMLINK_NOFOLLOW)
}

// stampsShowWrites is false on file systems that keep no ctime.
func (d dirFD) stampsShowWrites() bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(d), &fs) != nil {
		return false
	}
	name := unix.ByteSliceToString(fs.Fstypename[:])
	return name != "msdos" && name != "exfat"
}

func flushFileSystem(string) error { return unix.Sync() }

// born returns when a file was made, or 0 if its file system does not say.
func (d dirFD) born(name string) int64 {
	var st unix.Stat_t
	if d.lstat(name, &st) != nil {
		return 0
	}
	return max(st.Btim.Nano(), 0)
}
