package namespaces

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// makeClosed makes a node that stat can see and nobody can open. It holds no data.
func makeClosed(dirfd int, name string, node plan.Node, maskType uint32) (err error) {
	switch like := node.Like; {
	case node.Dir:
		return unix.Mkdirat(dirfd, name, 0o311) // writable for the nodes in it; the mount will not be
	case like.Link:
		err = unix.Symlinkat(strings.Repeat("-", int(min(max(like.Size, 1), unix.PathMax-1))), dirfd, name)
	case maskType != unix.S_IFREG:
		return unix.Mknodat(dirfd, name, maskType, 0)
	default:
		var mode uint32
		if like.Executable {
			mode = unix.S_IXUSR
		}
		var fd int
		if fd, err = unix.Openat(dirfd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode); err == nil {
			err = unix.Ftruncate(fd, like.Size)
			sys.Close(fd)
		}
	}
	if err != nil {
		return err
	}
	modified := unix.NsecToTimespec(node.Like.Modified)
	return unix.UtimesNanoAt(dirfd, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}
