// Package pump moves bytes both ways between pairs of connections.
//
// A command may hold thousands of tunnels open and move gigabytes through one.
// So a direction between two sockets takes only what it needs at the moment: a
// buffer while bytes are in hand, a pipe for splice(2) while they come in bulk,
// and on Linux not even a goroutine while it is idle.
package pump

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	bufferSize = 32 << 10
	// linger is how long a direction waits for more before it counts as idle.
	linger = 10 * time.Millisecond
	// lastWords is how long a peer has to take what the other end sent before
	// it stopped accepting bytes.
	lastWords = 30 * time.Second
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Pump holds what its tunnels share. The zero value is ready to use and holds
// nothing.
type Pump struct {
	idle  idleFlows
	pipes pipePool
}

// Close releases the Pump's descriptors. Close its tunnels first.
func (p *Pump) Close() {
	p.idle.close()
	p.pipes.close()
}

// Ends are the two ends of a tunnel, and what its owner does along the way.
// Each function may be nil, and is called at most once.
type Ends struct {
	Client, Server io.ReadWriteCloser
	// Opening runs before anything goes to the server, and returns bytes to
	// send first. An error closes the tunnel. The server is heard meanwhile.
	Opening func() ([]byte, error)
	// Eager is set if Opening has work to do before Client becomes readable.
	Eager bool
	// Sent runs when nothing more will go to the server.
	Sent func()
	// Closed runs when both ends have been closed.
	Closed func()
}

// Tunnel joins two connections. When one end finishes sending, the other sees
// a half-close; when both have, or reading fails, both are closed.
type Tunnel struct {
	pump              *Pump
	ends              Ends
	outbound, inbound flow
	finished          atomic.Int32
	sent, closed      sync.Once
}

// flow is one direction of a tunnel. One goroutine at a time runs it.
type flow struct {
	tunnel   *Tunnel
	from, to io.ReadWriteCloser
	// source and sink are set if both ends are sockets.
	source, sink syscall.RawConn
	opening      func() ([]byte, error)
}

// Join returns a tunnel that owns both ends and has not started.
func (p *Pump) Join(ends Ends) *Tunnel {
	t := &Tunnel{pump: p, ends: ends}
	t.outbound = flow{tunnel: t, from: ends.Client, to: ends.Server, opening: ends.Opening}
	t.inbound = flow{tunnel: t, from: ends.Server, to: ends.Client}
	if client, server := rawSocket(ends.Client), rawSocket(ends.Server); client != nil && server != nil {
		t.outbound.source, t.outbound.sink = client, server
		t.inbound.source, t.inbound.sink = server, client
	}
	return t
}

// rawSocket knows the types by name: a wrapper that merely exposes a descriptor
// may hold bytes of its own, which going around it would lose.
func rawSocket(end io.ReadWriteCloser) syscall.RawConn {
	var raw syscall.RawConn
	switch socket := end.(type) {
	case *net.TCPConn:
		raw, _ = socket.SyscallConn()
	case *net.UnixConn:
		raw, _ = socket.SyscallConn()
	}
	return raw
}

// Start begins to move bytes, and returns at once.
func (t *Tunnel) Start() {
	if !t.inbound.park() {
		go t.inbound.run()
	}
	if t.ends.Eager || !t.outbound.park() {
		go t.outbound.run()
	}
}

// Close closes both ends, whatever is under way.
func (t *Tunnel) Close() {
	t.closed.Do(func() {
		_ = t.ends.Client.Close()
		_ = t.ends.Server.Close()
		// A flow cannot park on a closed socket, so none comes back after this.
		t.pump.idle.forget(&t.outbound)
		t.pump.idle.forget(&t.inbound)
		t.markSent()
		if t.ends.Closed != nil {
			t.ends.Closed()
		}
	})
}

func (t *Tunnel) markSent() {
	if t.ends.Sent != nil {
		t.sent.Do(t.ends.Sent)
	}
}

// park reports whether the flow will be run anew when there is something to read.
func (f *flow) park() bool {
	return f.source != nil && f.tunnel.pump.idle.park(f)
}

var (
	errParked   = errors.New("flow is parked")
	errSinkGone = errors.New("peer accepts no more")
)

func (f *flow) run() {
	err := f.open()
	if err == nil && f.source != nil {
		err = f.moveBetweenSockets()
	} else if err == nil {
		err = f.moveBetweenStreams()
	}
	switch {
	case errors.Is(err, errParked):
		return
	case errors.Is(err, io.EOF):
		if !closeWrite(f.to) {
			f.tunnel.Close()
		}
	case errors.Is(err, errSinkGone):
		// A server may answer and hang up in the middle of an upload. The other
		// flow still delivers that answer, and then meets the end itself.
		if conn, ok := f.from.(net.Conn); ok {
			_ = conn.SetWriteDeadline(time.Now().Add(lastWords))
		}
	default:
		f.tunnel.Close()
	}
	if f == &f.tunnel.outbound {
		f.tunnel.markSent()
	}
	if f.tunnel.finished.Add(1) == 2 {
		f.tunnel.Close()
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
