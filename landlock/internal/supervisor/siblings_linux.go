package supervisor

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// In a group of sandboxes, a sibling is a process of another one's command.
// Landlock keeps the command from signalling it, so the supervisor does that.
// It never signals a helper process for the command, nor anything outside the group.

func (s *Supervisor) isSibling(process sys.Process) bool {
	owner := sys.SupervisorOf(process, s.keeper)
	return owner != 0 && owner != os.Getpid()
}

// siblings returns those that kill's first argument names. Each sandbox has a
// session of its own, so a process group that has a sibling has nothing else.
func (s *Supervisor) siblings(pid int) (found []sys.Process) {
	if s.keeper == 0 || pid == 0 || pid == -1 {
		return nil
	}
	if pid > 0 {
		if process, ok := sys.ReadProcess(pid); ok && s.isSibling(process) {
			found = append(found, process)
		}
		return found
	}
	for _, process := range sys.Commands(s.keeper) {
		if process.Group == -pid && s.isSibling(process) {
			found = append(found, process)
		}
	}
	return found
}

// signal handles a call that sends sig to pid. If that names no sibling, check
// decides, unless the kernel's own rules give the right verdict.
func (s *Supervisor) signal(pid int, sig unix.Signal, check func() error) error {
	siblings := s.siblings(pid)
	switch {
	case len(siblings) > 0:
	case s.signalsScoped:
		return trap.Continue
	default:
		return check()
	}
	var err error = unix.ESRCH
	// Children first: one whose parent has just died would not be recognised.
	for _, process := range slices.Backward(siblings) {
		if failure := sys.Signal(process, sig); err != nil { // one success is enough
			err = failure
		}
	}
	return err
}

// Owns reports whether the command has an open socket of that name.
func (s *Supervisor) Owns(name wire.SocketName) bool { return s.sockets.Owns(name) }

// Flush sends the reports so far, and goes on serving.
func (s *Supervisor) Flush() { s.log.Flush() }
