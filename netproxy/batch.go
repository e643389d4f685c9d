package netproxy

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"
)

// maxBatchBytes bounds what waits for a client, besides the batch that is being sent.
const maxBatchBytes = 256 << 10

// batchingClient sends in the background, and joins what is written meanwhile.
// crypto/tls makes a system call for each record of at most 16 KiB, and in a
// download those calls cost more than the encryption. Nothing waits for more bytes.
type batchingClient struct {
	*client

	mu      sync.Mutex
	changed sync.Cond
	waiting *[]byte // from batches, or nil
	sending bool
	err     error
}

var batches = sync.Pool{New: func() any { return new([]byte) }}

func newBatchingClient(c *client) *batchingClient {
	b := &batchingClient{client: c}
	b.changed.L = &b.mu
	return b
}

func (b *batchingClient) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil && b.waiting != nil && len(*b.waiting)+len(data) > maxBatchBytes {
		b.changed.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.waiting == nil {
		b.waiting = batches.Get().(*[]byte)
	}
	*b.waiting = append(*b.waiting, data...)
	if !b.sending {
		b.sending = true
		go b.send()
	}
	return len(data), nil
}

func (b *batchingClient) send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil && b.waiting != nil {
		batch := b.waiting
		b.waiting = nil
		b.changed.Broadcast()
		b.mu.Unlock()
		_, err := b.client.Write(*batch)
		*batch = (*batch)[:0]
		batches.Put(batch)
		b.mu.Lock()
		b.err = err
	}
	b.sending = false
	b.changed.Broadcast()
}

// SetWriteDeadline first lets earlier writes finish, as they would have done.
// crypto/tls sets one before and after its last record, so none is lost at Close.
func (b *batchingClient) SetWriteDeadline(deadline time.Time) error {
	if !deadline.IsZero() {
		b.flush()
	}
	return b.client.SetWriteDeadline(deadline)
}

func (b *batchingClient) flush() {
	defer context.AfterFunc(b.proxy.ctx, func() { _ = b.Conn.Close() })()
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.sending {
		b.changed.Wait()
	}
}

// readingAhead does the same for what a server sends: one read takes many records.
type readingAhead struct {
	net.Conn
	buffered *bufio.Reader
}

func readAhead(conn net.Conn) net.Conn {
	return readingAhead{conn, bufio.NewReaderSize(conn, maxBatchBytes/2)}
}

func (r readingAhead) Read(data []byte) (int, error) { return r.buffered.Read(data) }

// CloseWrite passes on the half-close of a connection that has switched protocols.
func (r readingAhead) CloseWrite() error { return closeWrite(r.Conn) }
