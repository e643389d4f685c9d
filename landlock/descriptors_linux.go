package landlock

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/helper"
	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// exposedDescriptors finds the inherited descriptors through which a command
// could change a file's metadata. A regular file that is open for writing is not
// among them: it has been handed over.
func exposedDescriptors(files helper.Files) ([]planner.Descriptor, error) {
	var exposed []planner.Descriptor
	for _, number := range files.Numbers() {
		fd := files[number]
		var stat unix.Stat_t
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil {
			err = unix.Fstat(fd, &stat)
		}
		if err != nil {
			return nil, fmt.Errorf("descriptor %d: %w", number, err)
		}
		kind, owned := stat.Mode&unix.S_IFMT, int(stat.Uid) == os.Geteuid() || os.Geteuid() == 0
		if kind == unix.S_IFDIR || flags&unix.O_PATH != 0 {
			return nil, fmt.Errorf("descriptor %d is a directory or a path handle, which would lead around the sandbox's view of the files\n"+
				"grant the path with --allow-read or --allow-write instead", number)
		}
		if kind == unix.S_IFREG && flags&unix.O_ACCMODE != unix.O_RDONLY || kind == unix.S_IFSOCK || stat.Nlink == 0 {
			continue
		}
		path, _ := os.Readlink(sys.FDPath(fd))
		if !strings.HasPrefix(path, "/") || !owned && (kind != unix.S_IFREG || unix.Access(path, unix.W_OK) != nil) {
			continue
		}
		if !canReopen(path, &stat) {
			path = ""
		}
		exposed = append(exposed, planner.Descriptor{FD: number, Path: path})
	}
	return exposed, nil
}

// canReopen reports whether opening path gives the same stream as the
// descriptor has. That is not so for a FIFO or for most devices.
func canReopen(path string, stat *unix.Stat_t) bool {
	const memoryDevices, consoles, firstPty, lastPty = 1, 4, 136, 143
	major := unix.Major(stat.Rdev)
	plainDevice := stat.Mode&unix.S_IFMT == unix.S_IFCHR && (major == memoryDevices || major == consoles || major >= firstPty && major <= lastPty)
	var there unix.Stat_t
	return (plainDevice || stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&unix.S_IRUSR != 0 && !strings.HasPrefix(path, "/proc/")) &&
		unix.Lstat(path, &there) == nil && there.Dev == stat.Dev && there.Ino == stat.Ino && unix.Access(path, unix.R_OK) == nil
}

// sharesTerminal reports whether the command gets a terminal of the caller's.
func sharesTerminal(files helper.Files) bool {
	self, _ := sys.ReadProcess(os.Getpid())
	return self.Terminal != 0 || slices.ContainsFunc(slices.Collect(maps.Values(files)), func(fd int) bool {
		_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err == nil
	})
}
