package pump

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"
)

const patience = time.Minute

func socketPair(t *testing.T) (near, far *net.TCPConn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if far, err = net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		t.Fatal(err)
	}
	if near, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	_ = far.SetDeadline(time.Now().Add(patience))
	return near, far
}

// stream is a connection that the pump cannot treat as a socket.
type stream struct{ *net.TCPConn }

// rig is a tunnel, seen from its far ends.
type rig struct {
	client, server *net.TCPConn
	tunnel         *Tunnel
	closed         chan struct{}
}

func newPump(t *testing.T) *Pump {
	p := &Pump{}
	t.Cleanup(p.Close)
	return p
}

func newRig(t *testing.T, p *Pump, adjust func(*Ends)) rig {
	t.Helper()
	r := rig{closed: make(chan struct{})}
	ends := Ends{Closed: func() { close(r.closed) }}
	ends.Inside, r.client = socketPair(t)
	ends.Outside, r.server = socketPair(t)
	if adjust != nil {
		adjust(&ends)
	}
	r.tunnel = p.Join(ends)
	r.tunnel.Start()
	t.Cleanup(r.tunnel.Close)
	return r
}

func eachKind(t *testing.T, test func(*testing.T, rig)) {
	t.Run("sockets", func(t *testing.T) { test(t, newRig(t, newPump(t), nil)) })
	t.Run("streams", func(t *testing.T) {
		test(t, newRig(t, newPump(t), func(e *Ends) { e.Outside = stream{e.Outside.(*net.TCPConn)} }))
	})
}

func await(t *testing.T, what string, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		t.Fatalf("never %s", what)
	}
}

func (r rig) wantDrained(t *testing.T) {
	t.Helper()
	if !r.tunnel.pump.Drain(time.Now().Add(patience)) {
		t.Fatal("never drained")
	}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// transfer sends data and a half-close, and wants exactly that to arrive.
func transfer(t *testing.T, from, to *net.TCPConn, data []byte) {
	t.Helper()
	go func() {
		_, _ = from.Write(data)
		_ = from.CloseWrite()
	}()
	if got, err := io.ReadAll(to); err != nil || !bytes.Equal(got, data) {
		t.Errorf("sent %d bytes, got %d that differ, %v", len(data), len(got), err)
	}
}

func TestEitherEndMayHalfClose(t *testing.T) {
	t.Run("client first", func(t *testing.T) {
		eachKind(t, func(t *testing.T, r rig) {
			transfer(t, r.client, r.server, noise(1, 4<<20))
			r.wantDrained(t)
			transfer(t, r.server, r.client, noise(2, 4<<20))
			await(t, "closed", r.closed)
		})
	})
	t.Run("server first", func(t *testing.T) {
		eachKind(t, func(t *testing.T, r rig) {
			transfer(t, r.server, r.client, []byte("bye"))
			transfer(t, r.client, r.server, []byte("wait"))
			await(t, "closed", r.closed)
		})
	})
}

func TestMoreBulkTunnelsThanPipesKeepTheirBytesApart(t *testing.T) {
	p := newPump(t)
	var all sync.WaitGroup
	for i := range byte(24) {
		r := newRig(t, p, nil)
		all.Go(func() { transfer(t, r.client, r.server, noise(i, 1<<20)) })
		all.Go(func() { transfer(t, r.server, r.client, noise(100+i, 1<<20)) })
	}
	all.Wait()
}

func TestBytesOfABrokenTunnelReachNoOther(t *testing.T) {
	p := newPump(t)
	broken := newRig(t, p, nil)
	// The server does not read, so this ends with bytes held in the pump.
	chunk := make([]byte, 1<<20)
	for err := error(nil); err == nil; {
		_ = broken.client.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		_, err = broken.client.Write(chunk)
	}
	broken.server.Close()
	broken.client.Close()
	broken.wantDrained(t)

	next := newRig(t, p, nil)
	transfer(t, next.client, next.server, noise(1, 4<<20))
}

func TestResetClosesBothEnds(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		_ = r.server.SetLinger(0)
		r.server.Close()
		await(t, "closed", r.closed)
		r.wantDrained(t)
		want := error(syscall.ECONNRESET)
		if runtime.GOOS != "linux" {
			want = io.EOF
		}
		if _, err := r.client.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("the client read %v, want %v", err, want)
		}
	})
}

func TestCloseResetsWhatIsUndelivered(t *testing.T) {
	p := newPump(t)
	whole, cut := newRig(t, p, nil), newRig(t, p, nil)
	transfer(t, whole.client, whole.server, []byte("all"))
	if p.Drain(time.Now()) {
		t.Error("drained, while a client may still send")
	}
	p.Close()
	if _, err := io.ReadAll(cut.server); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server read %v, want a reset", err)
	}
	await(t, "closed", whole.closed)
	await(t, "closed a late tunnel", newRig(t, p, nil).closed)
}

func TestServerIsHeardWhileOpeningWaits(t *testing.T) {
	proceed := make(chan struct{})
	r := newRig(t, newPump(t), func(e *Ends) {
		e.Eager = true
		e.Opening = func() ([]byte, error) { <-proceed; return []byte("first "), nil }
	})
	_, _ = r.client.Write([]byte("second"))
	_ = r.client.CloseWrite()
	transfer(t, r.server, r.client, []byte("banner"))
	close(proceed)
	if got, _ := io.ReadAll(r.server); string(got) != "first second" {
		t.Errorf("the server got %q", got)
	}
}

func TestFailedOpeningSendsNothing(t *testing.T) {
	r := newRig(t, newPump(t), func(e *Ends) {
		e.Opening = func() ([]byte, error) { return []byte("no"), errors.New("refused") }
	})
	_, _ = r.client.Write([]byte("secret"))
	if got, err := io.ReadAll(r.server); len(got) > 0 || err != nil {
		t.Errorf("the server got %q, %v", got, err)
	}
	await(t, "closed", r.closed)
}
