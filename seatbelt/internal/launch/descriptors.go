package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// sealDescriptors keeps whatever sbx inherited from reaching the programs that
// it starts. Those that the command may keep are passed on purpose.
func sealDescriptors() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return fmt.Errorf("cannot list open descriptors: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return fmt.Errorf("cannot list open descriptors: %w", err)
	}
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return nil
}

// inheritedFiles returns the paths behind fds, and those that are terminals.
func inheritedFiles(fds []int) (files, terminals []string) {
	for _, fd := range fds {
		path := descriptorPath(fd)
		if !strings.HasPrefix(path, "/") {
			continue
		}
		files = append(files, path)
		if term.IsTerminal(fd) {
			terminals = append(terminals, path)
		}
	}
	return files, terminals
}
