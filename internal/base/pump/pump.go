// Package pump moves bytes both ways between connections inside a sandbox and
// connections outside it.
//
// A tunnel joins two connections, and a flow is one of its two directions. The
// package decides nothing about what may pass: its callers have done that.
//
// A flow would be one io.Copy, but that holds a goroutine and a pipe or buffer
// while it waits, and a command may keep thousands of tunnels open. So a flow
// between sockets uses io.Copy only while bytes come in bulk, and on Linux it
// is parked, with no goroutine, while none come.
//
// When the command has ended, stop each [Acceptor], then [Pump.Drain], then
// [Pump.Close]. What the command sent last then arrives, as it would have with
// nothing in between.
package pump

import (
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The limits that docs/network.md states.
const (
	// MaxConnections is how many connections a user of a Pump should admit.
	MaxConnections = 4096
	// DrainTimeout is how long the last bytes of a command may take.
	DrainTimeout = 2 * time.Second
)

// Pump holds its tunnels and what they share. The zero value is ready to use
// and holds nothing.
type Pump struct {
	idle idleFlows
	// undelivered counts the connections inside that may have sent bytes which
	// have yet to go outside.
	undelivered atomic.Int64
	// inBulk counts the flows that are in copyBulk.
	inBulk atomic.Int64 //nolint:unused,nolintlint // only Linux copies in bulk

	mu      sync.Mutex
	tunnels map[*Tunnel]struct{}
	closed  bool
}

// Expect makes Drain wait, until done is called, for a tunnel whose other end
// is still being connected.
func (p *Pump) Expect() (done func()) {
	p.undelivered.Add(1)
	return func() { p.undelivered.Add(-1) }
}

// Drain waits until nothing more will go outside, and reports whether that was
// so by the deadline.
func (p *Pump) Drain(deadline time.Time) bool {
	return waitUntil(deadline, func() bool { return p.undelivered.Load() == 0 })
}

// Close closes every tunnel, later ones too, and releases the Pump's descriptors.
func (p *Pump) Close() {
	p.mu.Lock()
	open := slices.Collect(maps.Keys(p.tunnels))
	p.closed = true
	p.mu.Unlock()
	for _, t := range open {
		if !t.delivered.Load() {
			ResetOnClose(t.ends.Outside) // it must not take a part for the whole
		}
		t.Close()
	}
	p.idle.close()
}

// waitUntil polls, which suits a condition that nearly always holds at once.
func waitUntil(deadline time.Time, done func() bool) bool {
	for pause := 50 * time.Microsecond; !done(); pause = min(2*pause, 10*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Ends are the two ends of a tunnel, and what its owner does along the way.
// Each function may be nil, and is called at most once.
type Ends struct {
	Inside, Outside io.ReadWriteCloser
	// Opening runs before anything goes outside, and returns bytes to send
	// first. An error closes the tunnel. Outside is heard meanwhile.
	Opening func() ([]byte, error)
	// Eager is set if Opening has work to do before Inside becomes readable.
	Eager bool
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
	delivered         atomic.Bool // nothing more will go outside
	closed            sync.Once
}

// Join returns a tunnel that owns both ends and has not started.
func (p *Pump) Join(ends Ends) *Tunnel {
	t := &Tunnel{pump: p, ends: ends}
	t.outbound = flow{tunnel: t, from: ends.Inside, to: ends.Outside, opening: ends.Opening}
	t.inbound = flow{tunnel: t, from: ends.Outside, to: ends.Inside}
	if inside, outside := rawSocket(ends.Inside), rawSocket(ends.Outside); inside != nil && outside != nil {
		t.outbound.source, t.outbound.sink = inside, outside
		t.inbound.source, t.inbound.sink = outside, inside
	}
	p.undelivered.Add(1)
	if !p.add(t) {
		t.Close()
	}
	return t
}

func (p *Pump) add(t *Tunnel) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tunnels == nil {
		p.tunnels = map[*Tunnel]struct{}{}
	}
	p.tunnels[t] = struct{}{}
	return !p.closed
}

func (p *Pump) remove(t *Tunnel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.tunnels, t)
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
		_ = t.ends.Inside.Close()
		_ = t.ends.Outside.Close()
		// A flow cannot park on a closed socket, so none comes back after this.
		t.pump.idle.forget(&t.outbound)
		t.pump.idle.forget(&t.inbound)
		t.pump.remove(t)
		t.markDelivered()
		if t.ends.Closed != nil {
			t.ends.Closed()
		}
	})
}

func (t *Tunnel) markDelivered() {
	if !t.delivered.Swap(true) {
		t.pump.undelivered.Add(-1)
	}
}
