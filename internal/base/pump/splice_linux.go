package pump

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 1 << 20
	// maxPipes stays well below the 64 MiB of pipes after which the kernel
	// shrinks every new pipe of this user, the command's included.
	maxPipes = 8
)

// spliceBurst moves bytes within the kernel for as long as they keep coming.
// It leaves the end of the stream for read(2) to find, because splice also
// stops, as if at the end, before TCP urgent data.
func (f *flow) spliceBurst() error {
	pipes := &f.tunnel.pump.pipes
	through, ok := pipes.get()
	if !ok {
		return nil
	}
	if f == &f.tunnel.inbound {
		stopPacing(f.sink)
	}
	fill := func(fd int) (int, error) { return splice(fd, through.write, pipeSize) }
	held := 0
	drain := func(fd int) (int, error) { return splice(through.read, fd, held) }
	defer func() { pipes.put(through, held == 0) }()

	for {
		n, err := f.receive(time.Now().Add(linger), fill)
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, io.EOF) || isUnavailable(err) {
			return nil
		}
		if err != nil {
			return err
		}
		for held = n; held > 0; held -= n {
			if n, err = whenReady(f.sink.Write, drain); err != nil {
				return errSinkGone
			}
		}
	}
}

// stopPacing is for a socket on loopback, which has no congestion to avoid. Where
// the default is BBR, its timers take an eighth of a download's time. Every kernel
// has Reno and lets anyone choose it.
func stopPacing(socket syscall.RawConn) {
	_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
}

// isUnavailable recognises a kernel or an outer sandbox that offers no splice.
func isUnavailable(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM)
}

func splice(from, to, size int) (int, error) {
	n, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK|unix.SPLICE_F_MOVE)
	return int(n), err
}

type pipe struct{ read, write int }

func (p pipe) close() {
	_ = unix.Close(p.read)
	_ = unix.Close(p.write)
}

// pipePool lends a few pipes. A flow that gets none copies instead.
type pipePool struct {
	mu     sync.Mutex
	spare  []pipe
	lent   int
	closed bool
}

func (p *pipePool) get() (pipe, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.spare) - 1; last >= 0 {
		spare := p.spare[last]
		p.spare = p.spare[:last]
		p.lent++
		return spare, true
	}
	var fds [2]int
	if p.lent >= maxPipes || unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return pipe{}, false
	}
	// A pipe of the default size works too, with more calls.
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize)
	p.lent++
	return pipe{read: fds[0], write: fds[1]}, true
}

// put takes a pipe back. One that is not empty holds another tunnel's bytes and
// must never be lent again.
func (p *pipePool) put(returned pipe, empty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent--
	if p.closed || !empty {
		returned.close()
		return
	}
	p.spare = append(p.spare, returned)
}

func (p *pipePool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, spare := range p.spare {
		spare.close()
	}
	p.spare, p.closed = nil, true
}
