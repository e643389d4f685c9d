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
		flows := len(p.idle.bySource)
		p.idle.mu.Unlock()
		if flows == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d flows are parked, want %d", flows, want)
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
		if lent := p.inBulk.Load(); lent != 0 {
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

// io.Copy gives one error for both ends, so each is broken in turn.
func TestAResetInTheMiddleOfBulkIsToldApart(t *testing.T) {
	t.Run("the sender's reaches the receiver", func(t *testing.T) {
		r := newRig(t, newPump(t), nil)
		go func() {
			_, _ = r.server.Write(make([]byte, 8<<20))
			ResetOnClose(r.server)
			r.server.Close()
		}()
		if _, err := io.Copy(io.Discard, r.client); !errors.Is(err, unix.ECONNRESET) {
			t.Errorf("the client read %v, want a reset", err)
		}
	})
	t.Run("the receiver's answer still arrives", func(t *testing.T) {
		r := newRig(t, newPump(t), nil)
		go func() { _, _ = r.client.Write(make([]byte, 64<<20)) }()
		if _, err := io.CopyN(io.Discard, r.server, 4<<20); err != nil {
			t.Fatal(err)
		}
		_, _ = r.server.Write([]byte("too large"))
		awaitTaken(r.server, time.Now().Add(patience))
		r.server.Close()
		if got, _ := io.ReadAll(r.client); string(got) != "too large" {
			t.Errorf("the client got %q", got)
		}
	})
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
