package run

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// InheritedDescriptors returns the descriptors above 2 that a command is to
// inherit from sbx's caller: those asked for, and those that its arguments name
// as a shell does for <(...).
func InheritedDescriptors(asked []int, args []string) ([]int, error) {
	for _, fd := range asked {
		if !isInherited(fd) {
			return nil, fmt.Errorf("--keep-fd %d: sbx was not started with that descriptor open; redirect it, as in %d<file", fd, max(fd, 3))
		}
	}
	kept := slices.Clone(asked)
	for _, arg := range args {
		for _, prefix := range []string{"/dev/fd/", "/proc/self/fd/"} {
			for _, rest := range strings.Split(arg, prefix)[1:] {
				digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
				if fd, err := strconv.Atoi(digits); err == nil && isInherited(fd) {
					kept = append(kept, fd)
				}
			}
		}
	}
	slices.Sort(kept)
	return slices.DeleteFunc(slices.Compact(kept), func(fd int) bool { return fd <= unix.Stderr }), nil
}

// isInherited tells the caller's descriptors from sbx's own, which all close on
// exec. An argument must never be able to name one of those.
func isInherited(fd int) bool {
	if fd < 0 || fd != int(int32(fd)) {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}
