package pump

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func awaitParked(t *testing.T, p *Pump, want int) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		p.idle.mu.Lock()
		flows, sources := len(p.idle.sources), len(p.idle.bySource)
		p.idle.mu.Unlock()
		if flows == want && sources == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d flows are parked on %d sources, want %d", flows, sources, want)
		}
	}
}

func TestIdleTunnelHoldsNothingAndWakes(t *testing.T) {
	p := newPump(t)
	r := newRig(t, p, nil)
	for _, size := range []int{1, 2 << 20, 1} {
		go func() { _, _ = r.client.Write(make([]byte, size)) }()
		if _, err := io.CopyN(io.Discard, r.server, int64(size)); err != nil {
			t.Fatal(err)
		}
		awaitParked(t, p, 2)
		p.pipes.mu.Lock()
		lent := p.pipes.lent
		p.pipes.mu.Unlock()
		if lent != 0 {
			t.Errorf("an idle tunnel holds %d pipes", lent)
		}
	}
	r.tunnel.Close()
	awaitParked(t, p, 0)
}

func TestResetComesAfterTheBytesBeforeIt(t *testing.T) {
	const size = 64 << 10
	r := newRig(t, newPump(t), func(e *Ends) { _ = e.Inside.(*net.TCPConn).SetWriteBuffer(1 << 20) })
	// More than the client's socket holds, so that the rest waits in the pump's.
	for range 4 {
		_, _ = r.server.Write(make([]byte, size))
	}
	awaitTaken(r.server, time.Now().Add(patience))
	ResetOnClose(r.server)
	r.server.Close()
	select {
	case <-r.closed:
	case <-time.After(100 * time.Millisecond): // time enough to do it wrong
	}
	if got, err := io.ReadAll(r.client); len(got) != 4*size || !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("got %d bytes and %v, want %d and a reset", len(got), err, 4*size)
	}
}

func TestOnlyTheInsideStopsPacing(t *testing.T) {
	control := func(end io.ReadWriteCloser) (name string) {
		_ = rawSocket(end).Control(func(fd uintptr) { name, _ = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) })
		return name
	}
	r := newRig(t, newPump(t), nil)
	for _, way := range [][2]*net.TCPConn{{r.client, r.server}, {r.server, r.client}} {
		go func() { _, _ = way[0].Write(make([]byte, 8<<20)) }()
		if _, err := io.CopyN(io.Discard, way[1], 8<<20); err != nil {
			t.Fatal(err)
		}
	}
	if inside, outside := control(r.tunnel.ends.Inside), control(r.tunnel.ends.Outside); inside != "reno" || outside != control(r.server) {
		t.Errorf("congestion control is %q inside and %q outside", inside, outside)
	}
}

func TestUrgentDataDoesNotStallABurst(t *testing.T) {
	r := newRig(t, newPump(t), nil)
	const size = 1 << 20
	go func() {
		_, _ = r.client.Write(make([]byte, size))
		raw, _ := r.client.SyscallConn()
		_ = raw.Write(func(fd uintptr) bool { return unix.Send(int(fd), []byte{1}, unix.MSG_OOB) == nil })
		_, _ = r.client.Write(make([]byte, size))
		_ = r.client.CloseWrite()
	}()
	if n, err := io.Copy(io.Discard, r.server); n != 2*size || err != nil {
		t.Errorf("got %d bytes, %v; want %d", n, err, 2*size)
	}
}
