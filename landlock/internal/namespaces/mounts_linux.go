package namespaces

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/profile/access"
)

// The props are one small, read-only file system with all that is mounted over
// hidden paths: the skeleton and the masks. Only an attached mount can be cloned,
// so it is attached where the plan's /proc will cover it.
const (
	propsPlace   = "/proc"
	skeletonRoot = "root"
	maskDir      = "dir"
	emptyDir     = "empty"
	maskFile     = "file"
	hostsFile    = "hosts"
)

// Build applies the plan. The order matters: writable trees are cloned while
// the host's tree is still writable, all other sources once it is read-only,
// and nothing is attached until every source has been taken, since a cover
// hides the sources below it.
//
// For each descriptor in p.Reopen it returns a handle on the same file, on a
// read-only mount. keepsOverride says that the command has CAP_DAC_OVERRIDE.
func (v *View) Build(p *plan.FileView, keepsOverride bool) (readOnly map[int]int, err error) {
	sources, dirs := make([]source, len(p.Mounts)), map[string]int{}
	defer func() { sys.Close(slices.Collect(maps.Values(dirs))...) }()
	if err := v.takeSources(p, sources, dirs, true); err != nil {
		return nil, err
	}
	if !p.WritableRoot {
		if err := makeReadOnly(unix.AT_FDCWD, "/"); err != nil {
			return nil, fmt.Errorf("making the host's files read-only: %w", err)
		}
	}
	readOnly = map[int]int{}
	for _, file := range p.Reopen {
		if readOnly[file.FD], err = sys.Handle(file.Path); err != nil {
			return nil, fmt.Errorf("passing on descriptor %d: %w", file.FD, err)
		}
	}
	if err := v.furnishProps(p, keepsOverride); err != nil {
		return nil, fmt.Errorf("preparing mount points: %w", err)
	}
	if err := v.takeSources(p, sources, dirs, false); err != nil {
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
			return nil, fmt.Errorf("pinning %s: %w", path, err)
		}
	}
	for i, mount := range p.Mounts {
		if err := v.place(sources[i], mount); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", mount.Path, err)
		}
	}
	return readOnly, nil
}

// source is a mount that is not attached yet. For a copy of a host's file, dir is
// the directory that holds it, which a cover may soon hide.
type source struct{ fd, dir int }

func (v *View) takeSources(p *plan.FileView, sources []source, dirs map[string]int, writable bool) error {
	for i, mount := range p.Mounts {
		if (mount.Kind == plan.Writable) != writable {
			continue
		}
		s, err := &sources[i], error(nil)
		if s.dir = -1; mount.Source != "" && !mount.Dir {
			parent := access.Parent(mount.Source)
			if _, open := dirs[parent]; !open {
				dirs[parent], err = sys.Handle(parent)
			}
			s.dir = dirs[parent]
		}
		if err == nil {
			s.fd, err = v.source(mount, s.dir)
		}
		if err == nil && (mount.Kind == plan.ReadOnlyProc || mount.Kind == plan.ReadOnly && p.WritableRoot) {
			err = makeReadOnly(s.fd, "")
		}
		if errors.Is(err, unix.ENOENT) {
			s.fd, err = -1, nil // place looks again
		}
		if err != nil {
			return fmt.Errorf("preparing a mount for %s: %w", mount.Path, err)
		}
	}
	return nil
}

func (v *View) source(mount plan.Mount, dir int) (int, error) {
	switch mount.Kind {
	case plan.ReadOnly, plan.Writable:
		if dir >= 0 {
			return cloneEntry(dir, path.Base(mount.Source))
		}
		return cloneTree(mount.Source)
	case plan.Cover:
		return v.prop(skeletonRoot + mount.Path)
	case plan.MaskDir:
		return v.prop(maskDir)
	case plan.EmptyDir:
		return v.prop(emptyDir)
	case plan.MaskFile:
		return v.fileMask(mount.Path)
	case plan.HostsFile:
		return v.prop(hostsFile)
	case plan.Scratch:
		return newFileSystem("tmpfs", "", "", inert)
	case plan.Ptys:
		return v.ptys, nil
	case plan.Proc, plan.ReadOnlyProc:
		return v.proc, nil
	}
	return -1, unix.EINVAL
}

// prop returns a new mount of one of the props.
func (v *View) prop(name string) (int, error) {
	return unix.OpenTree(v.props, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
}

func (v *View) furnishProps(p *plan.FileView, keepsOverride bool) error {
	defer unix.Umask(unix.Umask(0)) // the command inherits the old one
	// Root with DAC_OVERRIDE could open a file of mode 0, but nobody can open a socket.
	maskType := uint32(unix.S_IFREG)
	if keepsOverride {
		maskType = unix.S_IFSOCK
	}
	err := errors.Join(
		unix.Mkdirat(v.props, skeletonRoot, 0o755),
		unix.Mkdirat(v.props, maskDir, 0),
		unix.Mkdirat(v.props, emptyDir, 0o111),
		unix.Mknodat(v.props, maskFile, maskType, 0))
	for _, node := range p.Skeleton {
		if node.Closed {
			err = cmp.Or(err, makeClosed(v.props, skeletonRoot+node.Path, node, maskType))
		} else {
			err = cmp.Or(err, makeNode(v.props, skeletonRoot+node.Path, node))
		}
	}
	if p.Hosts != "" {
		err = errors.Join(err, os.WriteFile(sys.FDPath(v.props)+"/"+hostsFile, []byte(p.Hosts), 0o644))
	}
	if err = errors.Join(err, v.furnishMaskedTexts(p)); err == nil {
		err = makeReadOnly(v.props, "")
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(v.props, "", unix.AT_FDCWD, propsPlace, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeNode(dirfd int, name string, node plan.Node) error {
	switch {
	case node.Dir:
		return unix.Mkdirat(dirfd, name, 0o755)
	case node.Target != "":
		return unix.Symlinkat(node.Target, dirfd, name)
	default:
		return unix.Mknodat(dirfd, name, unix.S_IFREG|0o444, 0)
	}
}

// maxAttempts bounds how often a mount is made again for a file that keeps being replaced.
const maxAttempts = 100

// place attaches a source. Editors and git save by replacing a file, and the kernel
// then refuses a mount both of the old file and on it. So it tries the new one.
func (v *View) place(s source, mount plan.Mount) (err error) {
	if err = unix.ENOENT; s.fd >= 0 {
		err = placeOnce(s.fd, mount)
	}
	for attempt := 0; errors.Is(err, unix.ENOENT) && attempt < maxAttempts && (mount.Kind == plan.MaskFile || s.dir >= 0); attempt++ {
		if s.fd, err = v.source(mount, s.dir); err == nil && s.dir >= 0 {
			// The kernel does not let this make writable what is read-only on the host.
			change := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
			if mount.Kind == plan.Writable {
				change = unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
			}
			err = unix.MountSetattr(s.fd, "", unix.AT_EMPTY_PATH, &change)
		}
		if err == nil {
			err = placeOnce(s.fd, mount)
		}
	}
	return err
}

// placeOnce attaches source at the mount's path, making the mount point if asked.
func placeOnce(source int, mount plan.Mount) error {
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

// cloneEntry is cloneTree for a name in a directory.
func cloneEntry(dir int, name string) (int, error) {
	return unix.OpenTree(dir, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
}

// attach mounts source at path and closes it.
func attach(source int, path string) error {
	defer sys.Close(source)
	target, err := sys.Handle(path)
	if err != nil {
		return err
	}
	defer sys.Close(target)
	return move(source, target)
}

func move(source, target int) error {
	return unix.MoveMount(source, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func makeReadOnly(dirfd int, path string) error {
	return unix.MountSetattr(dirfd, path, unix.AT_RECURSIVE|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
