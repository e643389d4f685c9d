package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// maxFDs is how many descriptors one message can carry.
const maxFDs = 64

// envelope is what travels. It is encoded with gob, because paths and arguments
// need not be UTF-8, which JSON would repair.
type envelope struct {
	Message Message
	FDs     int
}

var register = sync.OnceFunc(func() {
	for _, message := range messages {
		gob.RegisterName("sbx."+reflect.TypeOf(message).Elem().Name(), message)
	}
})

// Conn is one end of a socket pair. Any goroutine may send or close; one receives.
type Conn struct {
	socket *net.UnixConn

	sending sync.Mutex
	encoder *gob.Encoder
	encoded bytes.Buffer

	decoder *gob.Decoder
	// arrived are descriptors whose messages have not been decoded yet.
	arrived []int
}

// Pair returns two connected sockets, each for Adopt.
func Pair() ([2]int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return pair, os.NewSyscallError("socketpair", err)
}

// Adopt takes over one socket of a Pair.
func Adopt(fd int) (*Conn, error) {
	file := os.NewFile(uintptr(fd), "connection")
	defer func() { _ = file.Close() }() // the connection has its own copy
	socket, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	c := &Conn{}
	if c.socket, _ = socket.(*net.UnixConn); c.socket == nil {
		return nil, errors.Join(unix.EPROTOTYPE, socket.Close())
	}
	register()
	c.encoder, c.decoder = gob.NewEncoder(&c.encoded), gob.NewDecoder(reader{c})
	return c, nil
}

// Send writes a message. The caller keeps the descriptors.
func (c *Conn) Send(m Message, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	defer c.encoded.Reset()
	if err := c.encoder.Encode(envelope{m, len(fds)}); err != nil {
		return err
	}
	sent, _, err := c.socket.WriteMsgUnix(c.encoded.Bytes(), rights, nil)
	if err == nil && sent < c.encoded.Len() {
		_, err = c.socket.Write(c.encoded.Bytes()[sent:])
	}
	return err
}

// Receive reads a message, with all the descriptors that were sent or an error.
// The caller owns those, and they are close-on-exec.
func (c *Conn) Receive() (Message, []int, error) {
	var e envelope
	err := c.decoder.Decode(&e)
	if err == nil && e.FDs > len(c.arrived) {
		err = fmt.Errorf("receiving descriptors: %w", unix.EMFILE)
	}
	if err != nil {
		sys.Close(c.arrived...)
		c.arrived = nil
		return nil, nil, err
	}
	fds := c.arrived[:e.FDs:e.FDs]
	c.arrived = c.arrived[e.FDs:]
	return e.Message, fds, nil
}

// Await receives a message that must be an M. It turns Failed into an error.
func Await[M Message](c *Conn) (wanted M, fds []int, err error) {
	message, fds, err := c.Receive()
	if err != nil {
		return wanted, nil, err
	}
	switch m := message.(type) {
	case M:
		return m, fds, nil
	case *Failed:
		return wanted, nil, errors.New(m.Reason)
	}
	sys.Close(fds...)
	return wanted, nil, fmt.Errorf("got %T instead of %T", message, wanted)
}

// reader gives the decoder the stream's bytes, and sets its descriptors aside.
type reader struct{ *Conn }

func (r reader) Read(data []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4*maxFDs))
	size, controlSize, _, _, err := r.socket.ReadMsgUnix(data, control)
	if err != nil {
		return 0, err
	}
	headers, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote it
	for i := range headers {
		fds, _ := unix.ParseUnixRights(&headers[i])
		r.arrived = append(r.arrived, fds...)
	}
	return size, nil
}

// CloseWrite hangs up: the other end reads to the end of the stream, and can still send.
func (c *Conn) CloseWrite() { _ = c.socket.CloseWrite() }

// Close releases the socket. What was sent can still be read.
func (c *Conn) Close() { _ = c.socket.Close() }

// IsClosed reports whether an error means that one of the ends has hung up.
func IsClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}
