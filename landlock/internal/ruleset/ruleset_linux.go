// Package ruleset fills and enforces Landlock rulesets. Rules are added by
// descriptor, so that each one binds to the very file that was checked.
package ruleset

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Pair is the command's ruleset and the supervisor's, which is -1 if there is none.
type Pair struct {
	Command, Supervisor int
	ABI                 int
}

// Descriptors returns the command's ruleset and, if there is one, the supervisor's.
func (p Pair) Descriptors() []int {
	if p.Supervisor < 0 {
		return []int{p.Command}
	}
	return []int{p.Command, p.Supervisor}
}

// Grant adds the rules. A path that has gone or is out of the user's reach, or
// that has itself become a link, grants nothing.
func (p Pair) Grant(grants []plan.Grant) error {
	for _, grant := range grants {
		fd, err := sys.Handle(grant.Path)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
			continue
		}
		if err == nil {
			err = p.GrantFile(fd, grant.Command, grant.Supervisor)
			sys.Close(fd)
		}
		if err != nil {
			return fmt.Errorf("granting %s: %w", grant.Path, err)
		}
	}
	return nil
}

// GrantFile adds a rule for an open file or directory.
func (p Pair) GrantFile(fd int, command, supervisor plan.Rights) error {
	// Landlock refuses a directory's rights for a file. Asking the file system which
	// it is would fail or hang on a mount that has lost its server.
	err := p.addRules(fd, command, supervisor, plan.KnownRights(p.ABI))
	if errors.Is(err, unix.EINVAL) {
		err = p.addRules(fd, command, supervisor, plan.KnownRights(p.ABI)&plan.FileRights)
	}
	return err
}

func (p Pair) addRules(fd int, command, supervisor, possible plan.Rights) error {
	if err := addRule(p.Command, fd, command&possible); err != nil || p.Supervisor < 0 {
		return err
	}
	return addRule(p.Supervisor, fd, (command|supervisor)&possible)
}

// GrantInherited lets the command reopen an inherited file, as in
// "> /dev/stdout", with no more rights than the descriptor has.
func (p Pair) GrantInherited(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return err
	}
	rights := plan.Ioctl
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		rights |= plan.Read &^ plan.List
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		rights |= plan.Overwrite
	}
	if err := p.GrantFile(fd, rights, 0); !errors.Is(err, unix.EBADFD) {
		return err
	}
	return nil // pipes and sockets need no rule
}

func addRule(ruleset, fd int, rights plan.Rights) error {
	if rights == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: uint64(rights), Parent_fd: int32(fd)}
	return sys.Check(unix.Syscall(unix.SYS_LANDLOCK_ADD_RULE, uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule))))
}

// Enforce confines the calling thread, which must be locked, for good.
func Enforce(ruleset int) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("setting no_new_privs: %w", err)
	}
	if err := sys.Check(unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0)); err != nil {
		return fmt.Errorf("enforcing Landlock: %w", err)
	}
	return nil
}

// ConfineSockets lets the calling thread, which must be locked and then thrown
// away, make sockets only below one directory.
func ConfineSockets(dir int) error {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: uint64(plan.MakeSocket)}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr.Handled_access_fs), 0)
	if errno != 0 {
		return errno
	}
	defer sys.Close(int(fd))
	if err := addRule(int(fd), dir, plan.MakeSocket); err != nil {
		return err
	}
	return Enforce(int(fd))
}
