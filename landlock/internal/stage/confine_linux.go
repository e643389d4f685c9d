package stage

import (
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// capabilities returns capset's arguments.
func capabilities(held, inheritable uint32) (*unix.CapUserHeader, *[2]unix.CapUserData) {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: held, Permitted: held, Inheritable: inheritable}}
}

// confineSelf leaves the stage no more privilege than the command will have,
// and puts a supervisor in its own Landlock domain, so that what it performs
// for the command is bounded by the kernel too.
//
// All threads must share that one domain: in sibling domains they could not
// read a caller's memory. Where Landlock cannot do that, the stage confines
// this thread and executes itself from it.
func (s *stage) confineSelf(supervisorRuleset int) error {
	kept, err := dropBoundingSet(s.Plan.Capabilities)
	if err != nil {
		return err
	}
	s.Plan.Capabilities &= kept
	if !s.Plan.Supervised {
		return nil // the stage acts for nobody, and the command drops its own
	}
	defer sys.Close(supervisorRuleset)
	header, data := capabilities(s.Plan.Capabilities, 0)
	if s.Plan.LandlockABI >= plan.ABIAllThreads {
		// This is refused, with no effect, in a binary that was built with cgo.
		if kept == 0 || sys.Check(syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(data)), 0)) == nil {
			return ruleset.Enforce(supervisorRuleset, ruleset.AllThreads)
		}
	}
	if err := unix.Capset(header, &data[0]); err != nil {
		return sys.Wrap("dropping capabilities", err)
	}
	if err := ruleset.Enforce(supervisorRuleset, 0); err != nil {
		return err
	}
	return sys.Wrap("restarting the supervisor", s.executeAgain())
}

// dropBoundingSet empties this thread's bounding set but for keep, if it may,
// and returns the capabilities that it holds, with bit 31 standing for all those
// above. Where it may not, no_new_privs makes the set harmless.
func dropBoundingSet(keep uint32) (held uint32, err error) {
	header, data := capabilities(0, 0)
	if err := unix.Capget(header, &data[0]); err != nil {
		return 0, sys.Wrap("reading capabilities", err)
	}
	if data[0].Effective&(1<<unix.CAP_SETPCAP) != 0 {
		for capability := uintptr(0); ; capability++ {
			// The kernel refuses the first number that it does not know.
			if keep&(1<<capability) == 0 && unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) != nil {
				break
			}
		}
	}
	held = data[0].Permitted
	if data[1].Permitted != 0 {
		held |= 1 << 31
	}
	return held, nil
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
	return syscall.Exec(selfPath, arguments(resumed, s.conn.FD, state), environment())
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
