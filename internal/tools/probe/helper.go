package probe

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
)

// The roles in which the probes start sbx's own binary.
const (
	roleInside  = "inside"  // attempts, over the descriptors that follow
	roleControl = "control" // attempts, over standard input and output
	roleJanitor = "janitor"
)

// Helper is the body of the processes that Run starts through Options.Self.
func Helper(args []string) error {
	switch {
	case slices.Equal(args, []string{roleControl}):
		return attempt.Serve(os.Stdin, os.Stdout)
	case slices.Equal(args, []string{roleJanitor}):
		signal.Ignore(unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
		return janitor(os.Stdin)
	case len(args) != 4 || args[0] != roleInside:
		return errors.New("this is a part of sbx probe, and of no use by itself")
	}
	var files [3]*os.File
	for i, arg := range args[1:] {
		fd, err := strconv.Atoi(arg)
		if err != nil {
			return err
		}
		unix.CloseOnExec(fd) // a run probe's command must not be able to answer for itself
		files[i] = os.NewFile(uintptr(fd), arg)
	}
	defer files[2].Close() // the janitor waits while this is open
	return attempt.Serve(files[0], files[1])
}

func (s *suite) helperCommand(args ...string) []string {
	return slices.Concat([]string{s.program}, s.Self, args)
}
