// Package enclosure builds the sandbox's view of the host from inside new user,
// mount, PID, IPC and network namespaces, whose mounts are already private.
package enclosure

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// Enclosure holds the file systems that every plan needs, not yet attached.
type Enclosure struct {
	proc, ptys, props int
	scratch           []int
	// anticipated are the nodes of the skeleton that exist before the plan does.
	anticipated []plan.Node
}

// Prepare does all the work that needs no plan, while sbx is still reading the
// policy. It doubles as the test of the host: if it fails there is no enclosure.
func Prepare() (*Enclosure, error) {
	e := &Enclosure{scratch: make([]int, 2)}
	const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	for _, fs := range []struct {
		fd                  *int
		kind, option, value string
		attributes          int
	}{
		{&e.proc, "proc", "", "", inert | unix.MOUNT_ATTR_NOEXEC},
		{&e.ptys, "devpts", "ptmxmode", "666", unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC},
		{&e.props, "tmpfs", "", "", inert},
		{&e.scratch[0], "tmpfs", "", "", inert},
		{&e.scratch[1], "tmpfs", "", "", inert},
	} {
		var err error
		if *fs.fd, err = newFileSystem(fs.kind, fs.option, fs.value, fs.attributes); err != nil {
			return nil, sys.Wrap("mounting "+fs.kind, err)
		}
	}
	return e, nil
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
// the ephemeral ports and away from those that servers like.
const ProxyPort = 61380

// OpenNetwork brings loopback up and returns the proxy's listener.
func OpenNetwork() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, sys.Wrap("making the proxy's socket", err)
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		err = unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: ProxyPort})
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	return fd, sys.Wrap("setting up loopback", err)
}
