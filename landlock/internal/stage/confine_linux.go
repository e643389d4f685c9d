package stage

import (
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/birth"
	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Without SPEC_ALLOW, older kernels slow all of the command down to guard it
// against its own speculation, which is no part of this boundary.
const filterFlags = unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW

func linkFilter(parts filter.Part) *unix.SockFprog {
	instructions := filter.Link(parts)
	return &unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
}

// confineEarly applies what is the same for every plan to this thread, from which
// the command inherits it.
func confineEarly() error {
	dropFromBoundingSet(^uint64(plan.ForOthersFiles))
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return sys.Wrap("setting no_new_privs", err)
	}
	return sys.Wrap("installing the seccomp filter",
		sys.Check(unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, filterFlags, uintptr(unsafe.Pointer(linkFilter(filter.Common))))))
}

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

// boundCapabilities leaves only the plan's capabilities in this thread's bounding
// set, and takes those that the stage lacks out of the plan.
func (s *stage) boundCapabilities() error {
	header, data := sys.Capabilities(0, 0)
	if err := unix.Capget(header, &data[0]); err != nil {
		return sys.Wrap("reading capabilities", err)
	}
	s.Plan.Capabilities &= data[0].Permitted & plan.ForOthersFiles
	dropFromBoundingSet(uint64(plan.ForOthersFiles &^ s.Plan.Capabilities))
	return nil
}

// dropFromBoundingSet stops at the first refusal: the kernel knows no further
// capability, or the thread may not change the set, which no_new_privs makes harmless.
func dropFromBoundingSet(set uint64) {
	for capability := range uintptr(64) {
		if set&(1<<capability) != 0 && unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) != nil {
			return
		}
	}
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
	return syscall.Exec(birth.Executable, args, []string{birth.Processors, birth.SmallHeap})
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
