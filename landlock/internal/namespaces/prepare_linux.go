// Package namespaces builds the sandbox's view of the host, and keeps it intact.
// It runs in the helper, inside new user, mount, PID, IPC and network
// namespaces whose mounts are already private.
package namespaces

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// View is the mount namespace. Prepare, Build and Watch are called in that order.
type View struct {
	// These are new file systems, which Build attaches.
	proc, ptys, props int
	// maskedTexts names, by the path that it stands in for, the prop with a masked file's text.
	maskedTexts map[string]string

	renewing sync.Mutex
	watched  []plan.Watch
	failed   func(error)
}

const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// Prepare makes the file systems that every plan needs. Some hosts let
// namespaces be made but not used, and this is where that shows.
func Prepare() (*View, error) {
	v := &View{}
	for _, fs := range []struct {
		fd                  *int
		kind, option, value string
		attributes          int
	}{
		{&v.proc, "proc", "", "", inert | unix.MOUNT_ATTR_NOEXEC},
		{&v.ptys, "devpts", "ptmxmode", "666", unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC},
		{&v.props, "tmpfs", "", "", inert},
	} {
		var err error
		if *fs.fd, err = newFileSystem(fs.kind, fs.option, fs.value, fs.attributes); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", fs.kind, err)
		}
	}
	return v, nil
}

// GrantQueues opens the IPC namespace's POSIX message queues. To Landlock they are files,
// in a file system that needs no place among the mounts to get a rule.
func (v *View) GrantQueues(rulesets ruleset.Pair) error {
	root, err := newFileSystem("mqueue", "", "", inert)
	if errors.Is(err, unix.ENODEV) {
		return nil // the kernel has none
	} else if err != nil {
		return err
	}
	// It stays open, since the kernel takes milliseconds to get rid of a mount.
	return rulesets.GrantFile(root, plan.Read|plan.Overwrite, 0)
}

func newFileSystem(kind, option, value string, attributes int) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer sys.Close(context)
	if option != "" {
		if err := unix.FsconfigSetString(context, option, value); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
}

// ProxyPort is where the proxy listens in a network namespace. It lies above
// the ephemeral ports and away from those that servers like. In a group,
// each sandbox's proxy takes the first free port from here on.
const ProxyPort = 61380

// OpenNetwork brings loopback up and returns the proxy's listener.
func OpenNetwork() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, fmt.Errorf("making the proxy's socket: %w", err)
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		err = unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	}
	if err == nil {
		err = unix.EADDRINUSE
	}
	for port := ProxyPort; err == unix.EADDRINUSE && port <= math.MaxUint16; port++ {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return -1, fmt.Errorf("setting up loopback: %w", err)
	}
	return fd, nil
}
