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

// ErrKilled means that one of these processes ended without its last message.
var ErrKilled = errors.New("the sandbox's helper process was killed, and the command with it")

// Client is sbx's handle on a helper or a keeper. Its methods may be called concurrently.
type Client struct {
	// PID is 0 for a keeper's helper, which is not this process's child.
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
		// Asked for in this way, the new mounts are made private, so none reaches the host.
		attributes.Unshareflags = unix.CLONE_NEWNS
	}
	return start(helperRole, mode, files, attributes)
}

// StartKeeper starts a keeper, which runs until Stop is called.
func StartKeeper(mode Mode) (*Client, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	fd := int(null.Fd())
	c, err := start(keeperRole, mode, Files{0: fd, 1: fd, 2: fd}, &syscall.SysProcAttr{Setsid: true})
	if err != nil || mode == NoNamespaces {
		return c, err
	}
	if err := c.mapIDs(); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Spawn has a keeper start a detached helper, in the keeper's namespaces.
func (c *Client) Spawn(files Files, ownMounts, ownTerminal bool) (*Client, error) {
	request := &wire.Spawn{Numbers: files.Numbers(), OwnMounts: ownMounts, OwnTerminal: ownTerminal}
	var fds []int
	for _, number := range request.Numbers {
		fds = append(fds, files[number])
	}
	socket, err := c.call(request, fds...)
	if err != nil {
		return nil, err
	}
	return newClient(0, socket)
}

// detach starts a process in a new session. With ownTerminal, the first of its
// standard streams that is a terminal becomes that session's.
func detach(files Files, ownTerminal bool) *syscall.SysProcAttr {
	for number := range unix.Stderr + 1 {
		if _, err := unix.IoctlGetTermios(files[number], unix.TCGETS); ownTerminal && err == nil {
			return &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: number}
		}
	}
	return &syscall.SysProcAttr{Setsid: true}
}

// start adds the namespaces that a group shares.
func start(r role, mode Mode, files Files, attributes *syscall.SysProcAttr) (*Client, error) {
	if mode != NoNamespaces {
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWPID
		attributes.Unshareflags |= unix.CLONE_NEWIPC
		// Executing the helper takes away all capabilities but these.
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP}
		if os.Geteuid() == 0 {
			attributes.AmbientCaps = append(attributes.AmbientCaps, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER)
		}
	}
	if mode == AllNamespaces {
		attributes.Unshareflags |= unix.CLONE_NEWNET
	}
	pid, socket, err := spawn(r, files, attributes)
	if err != nil {
		return nil, err
	}
	return newClient(pid, socket)
}

func newClient(pid, socket int) (*Client, error) {
	conn, err := wire.Adopt(socket)
	if err != nil {
		reap(pid) // it finds its connection closed
		return nil, err
	}
	c := &Client{PID: pid, conn: conn, replies: make(chan reply, 1), gone: make(chan struct{})}
	go c.listen()
	return c, nil
}

// mapIDs gives the user its own IDs in the helper's user namespace. Root maps all
// that it has, if it may, so that other users' files keep their owners.
//
// SysProcAttr could do this, but it leaks a pipe whenever a host refuses the namespace.
func (c *Client) mapIDs() error {
	write := func(file, content string) error { return os.WriteFile(sys.ProcPath(c.PID, file), []byte(content), 0) }
	if err := write("setgroups", "deny"); err != nil {
		return err
	}
	for file, own := range map[string]int{"uid_map": os.Geteuid(), "gid_map": os.Getegid()} {
		if os.Geteuid() == 0 && write(file, identityMap(file)) == nil {
			continue
		}
		if err := write(file, fmt.Sprintln(own, own, 1)); err != nil {
			return err
		}
	}
	return nil
}

// identityMap maps each ID of this process's user namespace to itself.
func identityMap(file string) string {
	own, _ := os.ReadFile("/proc/self/" + file) // an empty map is refused
	var identity strings.Builder
	for line := range strings.Lines(string(own)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			fmt.Fprintln(&identity, fields[0], fields[0], fields[2])
		}
	}
	return identity.String()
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

// Prepare tries the namespaces out by making their file systems. With network it
// also brings loopback up and returns the proxy's listener, and otherwise -1.
func (c *Client) Prepare(network bool) (int, error) {
	if c.PID != 0 { // a keeper has mapped them already
		if err := c.mapIDs(); err != nil {
			return -1, err
		}
	}
	return c.call(&wire.Prepare{Network: network})
}

// OpenSocket returns a TCP socket in the sandbox's network.
func (c *Client) OpenSocket(family int) (int, error) { return c.call(&wire.OpenSocket{Family: family}) }

// OpenDatagramSocket returns a UDP socket there.
func (c *Client) OpenDatagramSocket(family int) (int, error) {
	return c.call(&wire.OpenSocket{Family: family, Datagrams: true})
}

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

// Gone is closed when Wait would return.
func (c *Client) Gone() chan struct{} { return c.gone }

// Stop has the helper end whatever runs in the sandbox, and waits for it.
func (c *Client) Stop() {
	c.conn.CloseWrite()
	<-c.gone
}

// reap waits until a child has ended. It takes 0 for no child.
func reap(pid int) {
	for pid != 0 {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
