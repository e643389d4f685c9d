package execute

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/run/warden"
)

// InheritedDescriptors returns the descriptors above 2 that a command is to
// inherit from sbx's caller: those asked for, and those that its arguments name
// as a shell does for <(...). An argument can never name one of sbx's own.
func InheritedDescriptors(asked []int, args []string) ([]int, error) {
	for _, fd := range asked {
		if !warden.Inheritable(fd) {
			return nil, fmt.Errorf("--keep-fd %d: sbx was not started with that descriptor open; redirect it, as in %d<file", fd, max(fd, 3))
		}
	}
	kept := slices.Clone(asked)
	for _, arg := range args {
		for _, prefix := range []string{"/dev/fd/", "/proc/self/fd/"} {
			for _, rest := range strings.Split(arg, prefix)[1:] {
				digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
				if fd, err := strconv.Atoi(digits); err == nil && warden.Inheritable(fd) {
					kept = append(kept, fd)
				}
			}
		}
	}
	slices.Sort(kept)
	return slices.DeleteFunc(slices.Compact(kept), func(fd int) bool { return fd <= unix.Stderr }), nil
}
