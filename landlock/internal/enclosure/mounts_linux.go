package enclosure

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// The props are one small, read-only file system that holds the skeleton and
// the masks. Only an attached mount can be cloned, so it is attached where the
// plan's /proc will cover it.
const (
	propsPlace   = "/proc"
	skeletonRoot = "root"
	maskDir      = "dir"
	maskFile     = "file"
	hostsFile    = "hosts"
)

// Built is what remains of use once the mounts are in place.
type Built struct {
	// Masks are the mask directory and the mask file, for later mounts.
	Masks []int
	// Reopened maps an inherited descriptor's number to its replacement.
	Reopened map[int]Reopened
}

// Reopened is a file opened anew on a read-only mount, or why it could not be.
type Reopened struct {
	Handle int
	Err    error
}

// Build applies the plan. The order matters: writable trees are cloned while
// the host's tree is still writable, all other sources once it is read-only,
// and nothing is attached until every source has been taken, since a cover
// hides the sources below it.
func (e *Enclosure) Build(p *plan.Enclosure, keepsOverride bool) (*Built, error) {
	sources := make([]int, len(p.Mounts))
	if err := e.takeSources(p, sources, true); err != nil {
		return nil, err
	}
	if !p.WritableRoot {
		if err := makeReadOnly(unix.AT_FDCWD, "/"); err != nil {
			return nil, sys.Wrap("making the host's files read-only", err)
		}
	}
	built := &Built{Reopened: map[int]Reopened{}}
	for _, file := range p.Reopen {
		handle, err := sys.Handle(file.Path)
		built.Reopened[file.FD] = Reopened{handle, err}
	}
	if err := e.furnishProps(p, keepsOverride); err != nil {
		return nil, sys.Wrap("preparing mount points", err)
	}
	if err := e.takeSources(p, sources, false); err != nil {
		return nil, err
	}
	// A mount point cannot be renamed through any mount in the namespace. Pins
	// go in the host's tree, which writable mounts then cover: a pin in view
	// would make renames across it fail with EXDEV.
	for _, path := range p.Pins {
		source, err := cloneTree(path)
		if err == nil {
			err = attach(source, path)
		}
		if err != nil {
			return nil, sys.Wrap("pinning "+path, err)
		}
	}
	for i, mount := range p.Mounts {
		if err := place(sources[i], mount); err != nil {
			return nil, sys.Wrap("mounting "+mount.Path, err)
		}
	}
	for _, name := range []string{maskDir, maskFile} {
		fd, err := unix.Openat(e.props, name, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, sys.Wrap("opening a mask", err)
		}
		built.Masks = append(built.Masks, fd)
	}
	return built, nil
}

func (e *Enclosure) takeSources(p *plan.Enclosure, sources []int, writable bool) error {
	for i, mount := range p.Mounts {
		if (mount.Kind == plan.Writable) != writable {
			continue
		}
		var err error
		sources[i], err = e.source(mount)
		if err == nil && (mount.Kind == plan.ReadOnlyProc || mount.Kind == plan.ReadOnly && p.WritableRoot) {
			err = makeReadOnly(sources[i], "")
		}
		if err != nil {
			return sys.Wrap("preparing a mount for "+mount.Path, err)
		}
	}
	return nil
}

func (e *Enclosure) source(mount plan.Mount) (int, error) {
	prop := func(name string) (int, error) {
		return unix.OpenTree(e.props, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	}
	switch mount.Kind {
	case plan.ReadOnly, plan.Writable:
		return cloneTree(mount.Source)
	case plan.Cover:
		return prop(skeletonRoot + mount.Path)
	case plan.MaskDir:
		return prop(maskDir)
	case plan.MaskFile:
		return prop(maskFile)
	case plan.HostsFile:
		return prop(hostsFile)
	case plan.Scratch:
		fd := e.scratch[0]
		e.scratch = e.scratch[1:]
		return fd, nil
	case plan.Ptys:
		return e.ptys, nil
	case plan.Proc, plan.ReadOnlyProc:
		return e.proc, nil
	}
	return -1, unix.EINVAL
}

func (e *Enclosure) furnishProps(p *plan.Enclosure, keepsOverride bool) error {
	defer unix.Umask(unix.Umask(0))
	// Root with DAC_OVERRIDE could open a file of mode 0, but nobody can open a socket.
	maskType := uint32(unix.S_IFREG)
	if keepsOverride {
		maskType = unix.S_IFSOCK
	}
	err := errors.Join(
		e.makeSkeleton(p.Skeleton),
		unix.Mkdirat(e.props, maskDir, 0),
		unix.Mknodat(e.props, maskFile, maskType, 0))
	if p.Hosts != "" {
		err = errors.Join(err, sys.WriteFile(e.props, hostsFile, unix.O_CREAT, p.Hosts))
	}
	if err == nil {
		err = makeReadOnly(e.props, "")
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(e.props, "", unix.AT_FDCWD, propsPlace, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// place attaches source at the mount's path, making the mount point if asked.
func place(source int, mount plan.Mount) error {
	if mount.Create {
		var stat unix.Stat_t
		if err := unix.Fstat(source, &stat); err != nil {
			return err
		}
		parent, err := sys.Handle(access.Parent(mount.Path))
		if err != nil {
			return err
		}
		name := mount.Path[len(access.Parent(mount.Path))+1:]
		err = makeNode(parent, name, plan.Node{Dir: stat.Mode&unix.S_IFMT == unix.S_IFDIR})
		sys.Close(parent)
		if err != nil && !errors.Is(err, unix.EEXIST) { // a shared temp directory may have it already
			return err
		}
	}
	return attach(source, mount.Path)
}

func cloneTree(path string) (int, error) {
	handle, err := sys.Handle(path)
	if err != nil {
		return -1, err
	}
	defer sys.Close(handle)
	return unix.OpenTree(handle, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
}

// attach mounts source at path and closes it.
func attach(source int, path string) error {
	defer sys.Close(source)
	target, err := sys.Handle(path)
	if err != nil {
		return err
	}
	defer sys.Close(target)
	return unix.MoveMount(source, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func makeReadOnly(dirfd int, path string) error {
	return unix.MountSetattr(dirfd, path, unix.AT_RECURSIVE|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
