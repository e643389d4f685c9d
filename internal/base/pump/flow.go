package pump

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	bufferSize = 32 << 10
	// linger is how long a direction waits for more before it counts as idle.
	linger = 10 * time.Millisecond
	// maxLingering is how many may wait so at once, each with a goroutine's stack.
	maxLingering = 64
	// lastWords is how long a peer has to take what the other end sent before
	// it stopped accepting bytes.
	lastWords = 30 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// flow is one direction of a tunnel. One goroutine at a time runs it.
type flow struct {
	tunnel   *Tunnel
	from, to io.ReadWriteCloser
	// source and sink are set if both ends are sockets.
	source, sink syscall.RawConn
	opening      func() ([]byte, error)
}

// park reports whether the flow will be run anew when there is something to read.
func (f *flow) park() bool {
	return f.source != nil && f.tunnel.pump.idle.park(f)
}

// parkIfCrowded is park for a flow that has done some work, and would otherwise linger.
func (f *flow) parkIfCrowded() bool {
	return f.tunnel.pump.running.Load() > maxLingering && f.park()
}

var (
	errParked   = errors.New("flow is parked")
	errSinkGone = errors.New("peer accepts no more")
)

func (f *flow) run() {
	f.tunnel.pump.running.Add(1)
	defer f.tunnel.pump.running.Add(-1)
	opens := f.opening != nil
	err := f.open()
	if err == nil && opens && f.parkIfCrowded() {
		return
	}
	if err == nil && f.source != nil {
		err = f.moveBetweenSockets()
	} else if err == nil {
		err = f.moveBetweenStreams()
	}
	if errors.Is(err, errParked) {
		return
	}
	f.finish(err)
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
	if err != nil {
		return err
	}
	return f.write(first)
}

func (f *flow) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if _, err := f.to.Write(data); err != nil {
		return errSinkGone
	}
	return nil
}

func (f *flow) moveBetweenStreams() error {
	buffer := make([]byte, bufferSize)
	for {
		n, readErr := f.from.Read(buffer)
		if err := f.write(buffer[:n]); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (f *flow) moveBetweenSockets() error {
	deadline := time.Now().Add(linger)
	for {
		n, err := f.copyOnce(deadline)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			if f.park() {
				return errParked
			}
			deadline = time.Time{}
			continue
		}
		if err == nil && n == bufferSize {
			err = f.spliceBurst()
		}
		if err != nil {
			return err
		}
		if f.parkIfCrowded() {
			return errParked
		}
		deadline = time.Now().Add(linger)
	}
}

// copyOnce waits for bytes, holding no buffer meanwhile, and passes them on.
func (f *flow) copyOnce(deadline time.Time) (int, error) {
	var buffer *[bufferSize]byte
	n, err := f.receive(deadline, func(fd int) (int, error) {
		buffer = buffers.Get().(*[bufferSize]byte)
		n, err := syscall.Read(fd, buffer[:])
		if n <= 0 {
			buffers.Put(buffer)
		}
		return n, err
	})
	if err != nil {
		return 0, err
	}
	defer buffers.Put(buffer)
	return n, f.write(buffer[:n])
}

// receive calls read on the source until it yields bytes, the end or an error.
func (f *flow) receive(deadline time.Time, read func(fd int) (int, error)) (int, error) {
	if err := f.from.(net.Conn).SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := whenReady(f.source.Read, read)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// whenReady repeats a non-blocking call under the Read or Write method of a
// syscall.RawConn until the call has a result.
func whenReady(wait func(func(uintptr) bool) error, call func(fd int) (int, error)) (n int, err error) {
	waitErr := wait(func(fd uintptr) bool {
		for n, err = call(int(fd)); errors.Is(err, syscall.EINTR); {
			n, err = call(int(fd))
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return n, err
}
