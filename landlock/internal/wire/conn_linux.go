package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// MaxFDs is how many descriptors one message can carry.
const MaxFDs = 253

// A frame is the payload's length, the message's kind, and the payload.
const headerSize = 5

var errDamaged = errors.New("damaged message between sbx and its second stage")

// Encode returns a message as one frame.
func Encode(m Message) []byte {
	usual := 64
	switch m.(type) {
	case *Setup, *Start:
		usual = 16 << 10
	}
	c := codec{data: make([]byte, headerSize, usual)}
	k := m.code(&c)
	binary.LittleEndian.PutUint32(c.data, uint32(len(c.data)-headerSize))
	c.data[headerSize-1] = byte(k)
	return c.data
}

// Decode is the inverse of Encode. The message shares the frame, which must not change.
func Decode(frame []byte) (Message, error) {
	if len(frame) < headerSize {
		return nil, errDamaged
	}
	m := blank(kind(frame[headerSize-1]))
	if m == nil {
		return nil, errDamaged
	}
	c := codec{data: frame[headerSize:], reading: true}
	if m.code(&c); c.damaged || len(c.data) > 0 {
		return nil, errDamaged
	}
	return m, nil
}

// Conn is one end of a stream socket pair. Any goroutine may send; one receives.
type Conn struct {
	FD      int
	sending sync.Mutex
}

// Send writes a message. The caller keeps the descriptors.
func (c *Conn) Send(m Message, fds ...int) error {
	frame := Encode(m)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for len(frame) > 0 {
		n, err := unix.SendmsgN(c.FD, frame, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		frame, rights = frame[n:], nil
	}
	return nil
}

// Receive reads a message. The caller owns the descriptors, which are
// close-on-exec. At the end of the stream the error is io.EOF.
func (c *Conn) Receive() (Message, []int, error) {
	header := make([]byte, headerSize)
	fds, err := ReadFull(c.FD, header)
	if err != nil {
		return nil, nil, err
	}
	frame := append(header, make([]byte, binary.LittleEndian.Uint32(header))...)
	var m Message
	if _, err = ReadFull(c.FD, frame[headerSize:]); err == nil {
		m, err = Decode(frame)
	}
	if err != nil {
		sys.Close(fds...)
		return nil, nil, err
	}
	return m, fds, nil
}

// ReadFull fills buf from a socket and returns the descriptors that came with it.
func ReadFull(socket int, buf []byte) (fds []int, err error) {
	var control [unix.SizeofCmsghdr + 4*MaxFDs + 8]byte
	for len(buf) > 0 {
		n, controlSize, _, _, err := unix.Recvmsg(socket, buf, control[:], unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if errors.Is(err, unix.ECONNRESET) || err == nil && n == 0 {
			err = io.EOF
		}
		if err != nil {
			sys.Close(fds...)
			return nil, err
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote it
		for i := range messages {
			more, _ := unix.ParseUnixRights(&messages[i])
			fds = append(fds, more...)
		}
		buf = buf[n:]
	}
	return fds, nil
}
