package supervisor

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
	"github.com/sbx-run/sbx/sandbox"
)

// refuse answers the calls that no policy allows, and returns nil for all others.
// The filter could refuse them itself, but then nobody would hear of it.
func (s *Supervisor) refuse(c *trap.Call) error {
	if filter.IsForeign(c.Arch()) {
		return s.endForeign(c)
	}
	name, errno := filter.Refusal(uint32(c.Number()), c.Args())
	if errno == 0 {
		return nil
	}
	s.log.Add(wire.Denied{Kind: string(sandbox.KindCall), Target: name, Rule: "built-in: system calls that lead out of a sandbox", Incidental: true})
	return errno
}

// endForeign ends a program for which the filter has no tables. If it survives
// the signal, none of its calls works.
func (s *Supervisor) endForeign(c *trap.Call) error {
	program, _ := os.Readlink(c.Proc("exe")) // it may be unreadable
	s.log.Add(wire.Denied{Kind: string(sandbox.KindCall), Target: sandbox.ForeignProgram + program, Rule: "built-in: only 64-bit system calls can be checked"})
	if pid, err := c.PID(); err == nil && c.Alive() == nil {
		_ = unix.Tgkill(pid, c.TID(), unix.SIGSYS) // it may have just ended
	}
	return unix.ENOSYS
}
