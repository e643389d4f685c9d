package pump

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	bufferSize = 32 << 10
	// lastWords is how long a peer has to take what the other end sent before
	// it stopped accepting bytes.
	lastWords = 30 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// flow is one direction of a tunnel. One goroutine at a time runs it.
type flow struct {
	tunnel   *Tunnel
	from, to io.ReadWriteCloser
	// source and sink are the descriptors of from and to, if both are sockets.
	source, sink syscall.RawConn
	opening      func() ([]byte, error)
	// parkedOn is the source's descriptor, once the flow has been parked.
	parkedOn int32 //nolint:unused,nolintlint // only Linux parks flows
}

// park sets the flow aside, to be run anew when there is something to read. If
// it reports false, the caller has to wait for that itself.
func (f *flow) park() bool {
	return f.source != nil && f.tunnel.pump.idle.park(f)
}

var (
	errParked   = errors.New("flow is parked")
	errSinkGone = errors.New("peer accepts no more")
)

func (f *flow) run() {
	err := f.open()
	if err == nil {
		err = f.move()
	}
	if !errors.Is(err, errParked) {
		f.finish(err)
	}
}

// finish passes on the way in which the flow ended.
func (f *flow) finish(cause error) {
	if f == &f.tunnel.outbound {
		f.tunnel.markDelivered()
	}
	switch {
	case errors.Is(cause, io.EOF):
		if !closeWrite(f.to) {
			f.tunnel.Close()
		}
	case errors.Is(cause, errSinkGone):
		// A server may answer and hang up in the middle of an upload. The other
		// flow still delivers that answer, and then meets the end itself.
		if conn, ok := f.from.(net.Conn); ok {
			_ = conn.SetWriteDeadline(time.Now().Add(lastWords))
		}
	case errors.Is(cause, syscall.ECONNRESET), errors.Is(cause, syscall.ETIMEDOUT):
		// A stream that broke off must not look complete. A reset discards what
		// the peer has yet to take, so that goes first.
		if awaitTaken(f.to, time.Now().Add(lastWords)) {
			ResetOnClose(f.to)
		}
		f.tunnel.Close()
	default:
		f.tunnel.Close()
	}
	if f.tunnel.finished.Add(1) == 2 {
		f.tunnel.Close()
	}
}

// ResetOnClose makes the peer of a TCP connection see an error, not an end.
func ResetOnClose(end io.Closer) {
	if tcp, ok := end.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}

// closeWrite reports whether end is of a kind that can be half-closed. A
// failure to do so means that the peer is gone, which the other flow will see.
func closeWrite(end io.ReadWriteCloser) bool {
	half, ok := end.(interface{ CloseWrite() error })
	return ok && !errors.Is(half.CloseWrite(), errors.ErrUnsupported)
}

func (f *flow) open() error {
	opening := f.opening
	if opening == nil {
		return nil
	}
	f.opening = nil
	first, err := opening()
	if err == nil {
		_, err = f.Write(first)
	}
	return err
}

// Write passes data on. It fails only with errSinkGone, so that move can tell
// which end of an io.Copy has failed.
func (f *flow) Write(data []byte) (int, error) {
	if len(data) > 0 {
		if _, err := f.to.Write(data); err != nil {
			return 0, errSinkGone
		}
	}
	return len(data), nil
}

// move copies until the source ends, which gives io.EOF, or the flow is parked.
func (f *flow) move() error {
	if f.source == nil {
		_, err := io.Copy(f, f.from)
		return cmp.Or(err, io.EOF)
	}
	for {
		n, err := f.copyOnce()
		if n == bufferSize {
			err = f.copyBulk() // a full buffer suggests that much more is coming
		}
		if err != nil {
			return err
		}
	}
}

// copyOnce passes on what one read gives. It reads the descriptor itself because
// net.Conn's Read would hold a goroutine and a buffer while it waits.
func (f *flow) copyOnce() (n int, err error) {
	var buffer *[bufferSize]byte
	waitErr := f.source.Read(func(fd uintptr) (done bool) {
		buffer = buffers.Get().(*[bufferSize]byte)
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			n, err = syscall.Read(int(fd), buffer[:])
		}
		if n > 0 {
			return true
		}
		buffers.Put(buffer)
		if errors.Is(err, syscall.EAGAIN) && f.park() {
			err = errParked
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if n <= 0 {
		return 0, cmp.Or(waitErr, err, io.EOF)
	}
	defer buffers.Put(buffer)
	return f.Write(buffer[:n])
}
