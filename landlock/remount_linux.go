package landlock

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/planner"
	"github.com/sbx-run/sbx/landlock/internal/spawn"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// mountInside mounts mask, or with -1 a read-only copy of the path, on a watched
// path in a stage's namespace. Only a process with one thread can enter that.
// outOfView is a directory there that the command cannot reach.
func mountInside(stagePID int, w planner.Watch, mask, outOfView int) error {
	var namespaces []int
	defer func() { sys.Close(namespaces...) }()
	for _, kind := range []string{"ns/user", "ns/mnt"} {
		fd, err := unix.Open(sys.ProcPath(stagePID, kind), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		namespaces = append(namespaces, fd)
	}
	program, err := spawn.New(0)
	if err != nil {
		return err
	}
	m := mounter{program}
	for _, fd := range namespaces {
		m.Add("entering the sandbox", unix.SYS_SETNS, uintptr(fd))
	}
	// The directories above may be new too. As at the start, each is pinned by a
	// mount on it in a second, covered view.
	for _, pin := range w.Pins {
		view := m.clone(m.open(pin), unix.AT_RECURSIVE)
		m.attach(view, given(outOfView))
		m.attach(m.clone(given(outOfView), 0), view)
	}
	target := m.open(w.Path)
	if mask >= 0 {
		m.attach(m.clone(given(mask), 0), target)
	} else {
		m.attach(m.readOnly(m.clone(target, unix.AT_RECURSIVE)), target)
	}
	child, err := program.Fork()
	if err != nil {
		return err
	}
	_, err = child.Receive()
	_, _ = unix.Wait4(child.PID, nil, 0, nil) // it has reported
	return err
}

// mounter writes mount calls into a program.
type mounter struct{ *spawn.Program }

// descriptor puts one of the child's descriptors into an argument of a step.
type descriptor func(step *spawn.Step, arg int)

func given(fd int) descriptor {
	return func(step *spawn.Step, arg int) { step.Set(arg, uintptr(fd)) }
}

func (m mounter) open(path string) descriptor {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return m.Add("opening "+path, unix.SYS_OPENAT2, 0, m.String(path), spawn.Address(m.Program, how), unix.SizeofOpenHow).Feed
}

func (m mounter) clone(source descriptor, flags uintptr) descriptor {
	step := m.Add("cloning a mount", unix.SYS_OPEN_TREE, 0, m.String(""), unix.OPEN_TREE_CLONE|unix.AT_EMPTY_PATH|flags)
	source(step, 0)
	return step.Feed
}

func (m mounter) readOnly(mount descriptor) descriptor {
	attr := spawn.Address(m.Program, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	mount(m.Add("making a mount read-only", unix.SYS_MOUNT_SETATTR, 0, m.String(""), unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr, unix.MOUNT_ATTR_SIZE_VER0), 0)
	return mount
}

func (m mounter) attach(mount, target descriptor) {
	step := m.Add("attaching a mount", unix.SYS_MOVE_MOUNT, 0, m.String(""), 0, m.String(""), unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	mount(step, 0)
	target(step, 2)
}
