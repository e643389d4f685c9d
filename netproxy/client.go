package netproxy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/base/pump"
)

// client is a connection from the command.
type client struct {
	net.Conn
	proxy *Proxy
	// unread was taken from Conn too early. Read returns it first.
	unread []byte
	// reached, tunnel and inspection are guarded by proxy.mu.
	reached    [2]target
	tunnel     *pump.Tunnel
	inspection *inspection
}

// admit registers conn, or drops it and returns nil if there are too many.
func (p *Proxy) admit(conn net.Conn) *client {
	c := &client{Conn: conn, proxy: p}
	p.mu.Lock()
	full := len(p.clients) >= p.maxConnections
	if !full {
		p.clients[c] = struct{}{}
	}
	p.mu.Unlock()
	if full {
		p.fail(fmt.Errorf("the proxy refused a connection: the command already has %d open", p.maxConnections))
		c.reset()
		return nil
	}
	return c
}

func (p *Proxy) openClients() []*client {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.clients))
}

func (c *client) Read(buffer []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(buffer)
	}
	n := copy(buffer, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

// peek returns the first byte, and leaves it for Read.
func (c *client) peek() (byte, error) {
	var first [1]byte
	if _, err := io.ReadFull(c.Conn, first[:]); err != nil {
		return 0, err
	}
	c.unread = first[:]
	return first[0], nil
}

// CloseWrite lets net/http end a refusal gracefully.
func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close closes the connection, and the tunnel that it has become.
func (c *client) Close() error {
	if seen := c.inspected(); seen != nil {
		defer seen.closed()
	}
	if tunnel := c.forget(); tunnel != nil {
		tunnel.Close()
		return nil
	}
	return c.Conn.Close()
}

// forget takes the client off the proxy's list, and returns its tunnel or nil.
func (c *client) forget() *pump.Tunnel {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	delete(c.proxy.clients, c)
	return c.tunnel
}

// become makes Close close the tunnel too. It reports false if the client has
// been closed already.
func (c *client) become(tunnel *pump.Tunnel) bool {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	_, open := c.proxy.clients[c]
	if open {
		c.tunnel = tunnel
	}
	return open
}

// beInspected is become for a tunnel that ends in the proxy.
func (c *client) beInspected(seen *inspection) bool {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	_, open := c.proxy.clients[c]
	if open {
		c.inspection = seen
	}
	return open
}

func (c *client) inspected() *inspection {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	return c.inspection
}

// reset ends the connection so that the command sees an error, not an end.
func (c *client) reset() {
	pump.ResetOnClose(c.Conn)
	_ = c.Close()
}

// refuse sends a last reply and closes. It briefly reads on, since closing with
// bytes unread resets the connection, and that may overtake the reply.
func (c *client) refuse(reply string) {
	_ = c.SetDeadline(time.Now().Add(time.Second))
	if _, err := io.WriteString(c, reply); err == nil && c.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, c, maxHeaderBytes)
	}
	_ = c.Close()
}
