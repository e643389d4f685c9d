package stage

import (
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/birth"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// confineSelf puts a supervisor in its own Landlock domain, so that what it
// performs for the command is bounded by the kernel too.
//
// All threads must share that one domain: in sibling domains they could not
// read a caller's memory. Where Landlock cannot do that, the stage confines
// this thread and executes itself from it.
func (s *stage) confineSelf(supervisorRuleset int) error {
	if !s.Plan.Supervised {
		return nil // the stage acts for nobody
	}
	defer sys.Close(supervisorRuleset)
	if s.Plan.LandlockABI >= plan.ABIAllThreads {
		return ruleset.Enforce(supervisorRuleset, ruleset.AllThreads)
	}
	if err := sys.SetCapabilities(s.Plan.Capabilities); err != nil {
		return sys.Wrap("dropping capabilities", err)
	}
	if err := ruleset.Enforce(supervisorRuleset, 0); err != nil {
		return err
	}
	return sys.Wrap("restarting the supervisor", s.executeAgain())
}

// boundCapabilities empties this thread's bounding set but for the plan's
// capabilities, and takes those that the stage lacks out of the plan. Where it may
// not change the set, no_new_privs makes it harmless.
func (s *stage) boundCapabilities() error {
	header, data := sys.Capabilities(0, 0)
	if err := unix.Capget(header, &data[0]); err != nil {
		return sys.Wrap("reading capabilities", err)
	}
	s.Plan.Capabilities &= data[0].Permitted
	for capability := uintptr(0); data[0].Effective&(1<<unix.CAP_SETPCAP) != 0; capability++ {
		// The kernel refuses the first number that it does not know.
		if s.Plan.Capabilities&(1<<capability) == 0 && unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) != nil {
			break
		}
	}
	return nil
}

func (s *stage) executeAgain() error {
	state, err := sys.MemoryFile("sbx", wire.Encode(&s.Resume))
	if err != nil {
		return err
	}
	needed := []int{state, s.conn.FD, s.Ruleset, s.Cgroup}
	for _, file := range s.Files {
		needed = append(needed, file.Source, file.Original)
	}
	for _, fd := range needed {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil && fd >= 0 {
			return err
		}
	}
	args := []string{birth.Name, strconv.Itoa(int(resumed)), strconv.Itoa(s.conn.FD), strconv.Itoa(state)}
	return syscall.Exec(birth.Executable, args, []string{birth.Environment})
}

func (s *stage) resume(state string) error {
	fd, err := strconv.Atoi(state)
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	frame, err := sys.ReadAll(fd, 1<<30)
	if err != nil {
		return err
	}
	message, err := wire.Decode(frame)
	resume, ok := message.(*wire.Resume)
	if !ok {
		return sys.Wrap("resuming the supervisor", sys.Errno(err))
	}
	s.Resume = *resume
	return nil
}
