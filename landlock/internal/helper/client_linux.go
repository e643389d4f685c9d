package helper

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/ruleset"
	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Mode says which namespaces a helper starts in.
type Mode uint8

// The modes.
const (
	NoNamespaces  Mode = iota
	HostNetwork        // user, mount, PID and IPC namespaces
	AllNamespaces      // those, and a network namespace
)

// ErrKilled means that a helper or a supervisor ended without its last message.
var ErrKilled = errors.New("the sandbox's helper process was killed, and the command with it")

// Client is sbx's handle on a helper. Its methods may be called concurrently.
type Client struct {
	PID  int
	conn *wire.Conn

	// calling lets one request be open at a time.
	calling sync.Mutex
	replies chan reply
	// gone is closed once the helper has been reaped. done is set before that, unless it was killed.
	gone chan struct{}
	done *wire.Done
}

type reply struct {
	*wire.Reply
	fds []int
}

// Start starts a helper, which runs until the command ends or Stop is called.
// Nothing in this process changes, and the helper does not depend on the calling
// thread. A detached one starts a session, and so has no controlling terminal.
func Start(mode Mode, files Files, detached bool) (*Client, error) {
	// In a process group of its own the helper misses the signals meant for sbx's job.
	attributes := &syscall.SysProcAttr{Setpgid: !detached, Setsid: detached}
	if mode != NoNamespaces {
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWPID
		// Asked for in this way, the new mounts are made private, so none reaches the host.
		attributes.Unshareflags = unix.CLONE_NEWNS | unix.CLONE_NEWIPC
		attributes.UidMappings, attributes.GidMappings = idMap("uid_map", os.Geteuid()), idMap("gid_map", os.Getegid())
		// Executing a program takes all other capabilities from a user who is not root.
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP}
	}
	if mode == AllNamespaces {
		attributes.Unshareflags |= unix.CLONE_NEWNET
	}
	pid, socket, err := spawn(helperRole, files, attributes)
	if err != nil {
		return nil, err
	}
	conn, err := wire.Adopt(socket)
	if err != nil {
		reap(pid) // it finds its connection closed
		return nil, err
	}
	c := &Client{PID: pid, conn: conn, replies: make(chan reply, 1), gone: make(chan struct{})}
	go c.listen()
	return c, nil
}

// idMap gives the user its own ID in the namespace. Root maps every ID that it
// has, so that other users' files keep their owners.
func idMap(file string, own int) []syscall.SysProcIDMap {
	const mayMapOthers = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var ids []syscall.SysProcIDMap
	if os.Geteuid() == 0 && sys.HeldCapabilities()&mayMapOthers == mayMapOthers {
		current, _ := os.ReadFile("/proc/self/" + file) // without it, root's own ID will do
		for line := range strings.Lines(string(current)) {
			var first, outside, size int
			if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
				ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
			}
		}
	}
	if ids == nil {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	return ids
}

func (c *Client) listen() {
	for {
		message, fds, _ := c.conn.Receive()
		m, isReply := message.(*wire.Reply)
		if !isReply {
			c.done, _ = message.(*wire.Done)
			break
		}
		c.replies <- reply{m, fds}
	}
	c.conn.Close()
	reap(c.PID)
	close(c.replies)
	close(c.gone)
}

// call returns the descriptor that came with the reply, or -1.
func (c *Client) call(request wire.Message, fds ...int) (int, error) {
	c.calling.Lock()
	defer c.calling.Unlock()
	if err := c.conn.Send(request, fds...); err != nil {
		c.Stop()
		if !wire.IsClosed(err) {
			return -1, err
		}
	}
	switch r, alive := <-c.replies; {
	case !alive:
		return -1, ErrKilled
	case r.Failure != "":
		return -1, errors.New(r.Failure)
	default:
		return append(r.fds, -1)[0], nil
	}
}

// Prepare tests the namespaces by making their file systems. With network it also
// brings loopback up and returns the proxy's listener, and otherwise -1.
func (c *Client) Prepare(network bool) (int, error) { return c.call(&wire.Prepare{Network: network}) }

// OpenSocket returns a TCP socket in the sandbox's network.
func (c *Client) OpenSocket(family int) (int, error) { return c.call(&wire.OpenSocket{Family: family}) }

// SetUp builds the sandbox, and returns the connection on which to start the command.
func (c *Client) SetUp(setup *wire.SetUp, rulesets *ruleset.Pair) (*wire.Conn, error) {
	socket, err := c.call(setup, rulesets.Descriptors()...)
	if err != nil {
		return nil, err
	}
	return wire.Adopt(socket)
}

// Renew returns once each watched path has its mount again, or the sandbox has ended.
func (c *Client) Renew() error {
	_, err := c.call(&wire.Remount{})
	return err
}

// Wait returns once the helper has ended and been reaped.
func (c *Client) Wait() (*wire.Done, error) {
	if <-c.gone; c.done == nil {
		return nil, ErrKilled
	}
	return c.done, nil
}

// Stop has the helper end whatever runs in the sandbox, and waits for it.
func (c *Client) Stop() {
	c.conn.CloseWrite()
	<-c.gone
}
