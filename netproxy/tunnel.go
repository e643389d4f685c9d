package netproxy

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/sbx-run/sbx/internal/base/pump"
)

// tlsAccessDenied is a fatal alert, which TLS clients report as "access denied".
const tlsAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"

// join answers a client with reply, and gives it what connect returned.
func (p *Proxy) join(c *client, server net.Conn, reply []byte, asked target) {
	switch allowed := c.reaches(askedHost, asked); {
	case !allowed:
		c.reset()
		if server != nil {
			_ = server.Close()
		}
	case server == nil:
		p.inspect(c, asked, reply)
	default:
		p.tunnel(c, server, reply, &asked)
	}
}

// tunnel sends reply to the client, and then copies bytes between it and server.
// If asked is set, the client's first bytes are held back until they are checked:
// if they are a TLS hello, it must name an allowed host.
func (p *Proxy) tunnel(c *client, server io.ReadWriteCloser, reply []byte, asked *target) {
	t := p.pump.Join(pump.Ends{
		// The bare connection, so that the pump can use its descriptor.
		Inside:  c.Conn,
		Outside: server,
		Eager:   len(c.unread) > 0,
		Opening: func() ([]byte, error) { return p.opening(c, asked) },
		Closed:  func() { c.forget() },
	})
	_ = c.SetDeadline(time.Time{})
	if !c.become(t) {
		t.Close()
		return
	}
	if len(reply) > 0 {
		// If the client has gone, what it sent ahead is still delivered.
		_, _ = c.Write(reply)
	}
	t.Start()
}

// opening returns the client's first bytes once they have been checked, along
// with any that it sent without waiting for the reply.
func (p *Proxy) opening(c *client, asked *target) ([]byte, error) {
	var checked []byte
	if asked != nil {
		var err error
		if checked, err = p.checkHello(c, *asked); err != nil {
			if isDenial(err) {
				_, _ = io.WriteString(c, tlsAccessDenied)
			}
			return nil, err
		}
	}
	checked, c.unread = append(checked, c.unread...), nil
	return checked, nil
}

func (p *Proxy) checkHello(c *client, asked target) ([]byte, error) {
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	opening, name, err := readOpening(&patientReader{client: c, timeout: p.requestTimeout}, asked.port == httpsPort)
	switch {
	case errors.Is(err, errMalformedHello) || errors.Is(err, errOversizedHello):
		return nil, p.deny(Denial{Target: asked.String(), Rule: err.Error()})
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, p.deny(Denial{Target: asked.String(), Rule: "unfinished TLS hello"})
	case err != nil || name == "" || asked.own:
		return opening, err
	}
	return opening, p.decideServerName(c, name, asked)
}

// patientReader waits without limit for a client's first bytes, since its
// protocol may have the server speak first, and then limits the time for the rest.
type patientReader struct {
	client  *client
	timeout time.Duration
	started bool
}

func (r *patientReader) Read(buffer []byte) (int, error) {
	n, err := r.client.Read(buffer)
	if !r.started {
		r.started = true
		_ = r.client.SetReadDeadline(time.Now().Add(r.timeout))
	}
	return n, err
}
