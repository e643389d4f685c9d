package supervisor

import (
	"errors"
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

// isSiblingGroup reports whether a process group holds siblings and nothing else.
// Each sandbox has a session of its own, which no outside process can join. The one
// group in it that has sbx's processes is led by the helper.
func (s *Supervisor) isSiblingGroup(group int) bool {
	if leader, alive := sys.ReadProcess(group); alive {
		return s.isSibling(leader)
	}
	return slices.ContainsFunc(sys.Commands(s.keeper), func(p sys.Process) bool { return p.Group == group && s.isSibling(p) })
}

// signal handles a call that sends sig to pid, as kill takes it. If that names no
// sibling, check decides, unless the kernel's own rules give the right verdict.
func (s *Supervisor) signal(pid int, sig unix.Signal, check func() error) error {
	switch {
	case s.keeper == 0:
	case pid < -1 && s.isSiblingGroup(-pid):
		return unix.Kill(pid, sig) // at one stroke, which no fork outruns
	case pid > 0:
		// A second look is for a process whose parent ended during the first.
		for range 2 {
			if process, ok := sys.ReadProcess(pid); ok && s.isSibling(process) {
				if err := sys.Signal(process, sig); !errors.Is(err, unix.ESRCH) {
					return err
				}
			}
		}
	}
	if s.signalsScoped {
		return trap.Continue
	}
	return check()
}

// Owns reports whether the command has an open socket of that name.
func (s *Supervisor) Owns(name wire.SocketName) bool { return s.sockets.Owns(name) }

// Flush sends the reports so far, and goes on serving.
func (s *Supervisor) Flush() { s.log.Flush() }
