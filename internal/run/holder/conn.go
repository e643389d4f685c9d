package holder

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxFiles is how many files one message can carry.
	MaxFiles = 64
	// maxMessage has room for the longest arguments and environment.
	maxMessage = 16 << 20
)

// Conn carries messages, each with any open files. A message is its length and
// then a gob value, since arguments and paths need not be UTF-8.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
}

// Send writes a message. The caller keeps the descriptors.
func Send[M any](c *Conn, message M, fds ...int) error {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(message); err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, _, err := c.socket.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(body.Len())), rights, nil); err != nil {
		return err
	}
	_, err := c.socket.Write(body.Bytes())
	return err
}

// Receive reads a message. The caller owns the files, which are close-on-exec.
func Receive[M any](c *Conn) (message M, files []*os.File, err error) {
	length, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4*MaxFiles))
	size, controlSize, flags, _, err := c.socket.ReadMsgUnix(length, control)
	if err != nil {
		return message, nil, err
	}
	headers, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote it
	for i := range headers {
		fds, _ := unix.ParseUnixRights(&headers[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "the call's file"))
		}
	}
	if _, err = io.ReadFull(c.socket, length[size:]); err == nil && flags&unix.MSG_CTRUNC != 0 {
		err = fmt.Errorf("receiving descriptors: %w", unix.EMFILE)
	}
	if err == nil && binary.BigEndian.Uint32(length) > maxMessage {
		err = errors.New("the message is too long")
	}
	if err == nil {
		body := make([]byte, binary.BigEndian.Uint32(length))
		if _, err = io.ReadFull(c.socket, body); err == nil {
			err = gob.NewDecoder(bytes.NewReader(body)).Decode(&message)
		}
	}
	if err != nil {
		CloseAll(files)
		return message, nil, err
	}
	return message, files, nil
}

// CloseAll closes files that were received.
func CloseAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// SetDeadline is as for a net.Conn.
func (c *Conn) SetDeadline(t time.Time) { _ = c.socket.SetDeadline(t) }

// Close hangs up.
func (c *Conn) Close() { _ = c.socket.Close() }

// ownConfinement is read before this process has tried any sandbox out. That
// confines a thread for good, which may be the one that the kernel describes.
var ownConfinement = sync.OnceValues(func() (string, error) { return confinement(os.Getpid()) })

// Peer says whether the other end is a process of this user and, if so, whether
// it is confined exactly as this one is.
func (c *Conn) Peer() (sameUser, sameConfinement bool) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return false, false
	}
	uid, pid := -1, 0
	if raw.Control(func(fd uintptr) { uid, pid = peerOf(int(fd)) }) != nil || uid != os.Geteuid() {
		return false, false
	}
	theirs, errTheirs := confinement(pid)
	ours, errOurs := ownConfinement()
	return true, errTheirs == nil && errOurs == nil && theirs == ours
}
