package ipc

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// Landlock lets nobody in the sandbox open a POSIX message queue, not even the
// supervisor, and no path leads to the host's to make a rule for. So sbx keeps the
// command's queues. The calls on an open one need no check.

// Keeper puts a question about a queue to sbx.
type Keeper func(*wire.Question) (fd int, err error)

// queueName reads a name, which the C library has stripped of its first slash.
func queueName(c *trap.Call, address uint64) (string, error) {
	name, err := c.ReadString(address)
	switch {
	case err != nil:
	case name == "":
		err = unix.ENOENT
	case name == "." || name == ".." || strings.Contains(name, "/"):
		err = unix.EACCES
	case len(name) > unix.NAME_MAX:
		err = unix.ENAMETOOLONG
	}
	return name, err
}

// OpenQueue handles mq_open.
func OpenQueue(c *trap.Call, ask Keeper, nameAddress uint64, flags int, mode uint32, attributes uint64) error {
	name, err := queueName(c, nameAddress)
	if err != nil {
		return err
	}
	mask, err := c.UmaskFor(mode)
	if err != nil {
		return err
	}
	queue := wire.Queue{Flags: flags, Mode: mode &^ uint32(mask)}
	if attributes != 0 {
		queue.Attributes = make([]byte, wire.QueueAttributesSize)
		if err := c.Read(attributes, queue.Attributes); err != nil {
			return err
		}
	}
	if err := c.NeedRoom(1); err != nil {
		return err
	}
	fd, err := c.Hold(ask(&wire.Question{Topic: wire.OpenQueue, Path: name, Queue: queue}))
	if err != nil {
		return err
	}
	return c.Install(fd, true)
}

// UnlinkQueue handles mq_unlink.
func UnlinkQueue(c *trap.Call, ask Keeper, nameAddress uint64) error {
	name, err := queueName(c, nameAddress)
	if err == nil {
		_, err = ask(&wire.Question{Topic: wire.UnlinkQueue, Path: name})
	}
	return err
}
