package netproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx-run/sbx/profile"
)

// Broker is what the proxy needs for the hosts that the profile has it inspect.
type Broker interface {
	// Certificate returns one for host that the command trusts.
	Certificate(host profile.Host) (*tls.Certificate, error)
	// Roots vouch for the real servers.
	Roots() *x509.CertPool
	// Review returns the rule that a request breaks, if any, and anything else
	// that the user should be told about it.
	Review(r *http.Request, host profile.Host, port uint16) (refusal, notice string)
	// RoundTrip sends a request through next, with the secrets of its host.
	RoundTrip(next http.RoundTripper, r *http.Request, host profile.Host, port uint16) (*http.Response, error)
}

// inspection is a tunnel that ends in the proxy. No byte of it reaches a server:
// each request in it is parsed, judged and written anew.
type inspection struct {
	target target
	scheme string
	// requested is called when a request arrives, and closed when the client has gone.
	requested, closed func()
}

func (p *Proxy) inspects(to target) bool { return p.Profile().Inspects(to.host, to.port) }

// isSameAs allows for the three names of loopback.
func (t target) isSameAs(other target) bool {
	return t.port == other.port && slices.Contains(t.host.Spellings(), other.host)
}

// inspect sends reply to a client that asked for a tunnel to an allowed target,
// and then plays that server's part. Whatever is not HTTP is refused.
func (p *Proxy) inspect(c *client, to target, reply []byte) {
	// Close waits for this, so that the report has the cause of a command's failure.
	settled := sync.OnceFunc(p.pump.Expect())
	_ = c.SetDeadline(time.Now().Add(p.requestTimeout))
	_, _ = c.Write(reply)
	seen := &inspection{target: to, scheme: "http", requested: settled, closed: settled}
	conn, err := p.openInspected(c, seen)
	if err != nil {
		c.reset()
		settled()
		return
	}
	_ = c.SetDeadline(time.Time{})
	if !c.beInspected(seen) {
		settled()
		return
	}
	p.web().serve(conn)
}

func (p *Proxy) openInspected(c *client, seen *inspection) (net.Conn, error) {
	opening, err := readFirstWord(c)
	c.unread = slices.Concat(opening, c.unread)
	switch {
	case len(opening) > 0 && opening[0] == recordHandshake:
		seen.scheme = "https"
		return p.terminateTLS(c, seen)
	case err == nil && len(opening) > 1 && opening[len(opening)-1] == ' ':
		return c, nil
	case len(opening) == 0 && (!errors.Is(err, os.ErrDeadlineExceeded) || seen.target.port == httpPort || seen.target.port == httpsPort):
		return nil, err // clients open connections ahead of need
	}
	return nil, p.deny(Denial{
		Target: seen.target.String(),
		Rule:   "built-in: only HTTP can go to a host with a secret or request rules; give those a port, as in example.com:443, to leave its other ports alone",
	})
}

// readFirstWord reads up to the first byte that cannot be part of an HTTP method.
func readFirstWord(c *client) (word []byte, err error) {
	const longestMethod = 32
	for next := [1]byte{'A'}; len(word) < longestMethod && ('A' <= next[0] && next[0] <= 'Z' || 'a' <= next[0] && next[0] <= 'z'); word = append(word, next[0]) {
		if _, err := io.ReadFull(c, next[:]); err != nil {
			return word, err
		}
	}
	return word, nil
}

var errNoBroker = errors.New("the proxy has no certificate authority, and so cannot read the requests to a host with a secret or request rules")

func (p *Proxy) terminateTLS(c *client, seen *inspection) (net.Conn, error) {
	to, offered := seen.target, false
	batching := newBatchingClient(c)
	conn := tls.Server(batching, &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		// A resumed session would skip the check of the name below.
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (certificate *tls.Certificate, err error) {
			if named, err := parseTarget(hello.ServerName, to.port); hello.ServerName != "" && (err != nil || !to.isSameAs(named)) {
				return nil, p.deny(Denial{Target: to.String(), Rule: fmt.Sprintf("built-in: the TLS server name %.*q is not the tunnel's host", maxQuotedName, hello.ServerName)})
			}
			if err = errNoBroker; p.config.Broker != nil {
				certificate, err = p.config.Broker.Certificate(to.host)
			}
			if offered = err == nil; !offered {
				p.fail(err)
			}
			return certificate, err
		},
	})
	if err := conn.HandshakeContext(p.ctx); err != nil {
		batching.flush() // the alert
		if offered {
			p.suspectDistrust(to, isAlertOnCertificate(err))
		} else if !isDenial(err) && !errors.Is(err, errNoBroker) {
			_ = p.deny(Denial{Target: to.String(), Rule: "built-in: only HTTP over TLS 1.2 or later can go to a host with a secret or request rules"})
		}
		return nil, err
	}
	// Node and GnuTLS finish the handshake before they look at the certificate.
	settled, first := seen.closed, new(sync.Once)
	seen.requested = func() { first.Do(func() { p.trusted.Store(true); settled() }) }
	seen.closed = func() { first.Do(func() { p.suspectDistrust(to, false); settled() }) }
	return conn, nil
}

// isAlertOnCertificate goes by the text, as crypto/tls exports no type for an alert that it receives.
func isAlertOnCertificate(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}

// suspectDistrust reports a client that left after it saw the proxy's certificate.
// Unless it said why, it may only have had no use for the connection, which is the
// likelier cause once any client has sent a request.
func (p *Proxy) suspectDistrust(to target, certain bool) {
	if certain || !p.trusted.Load() {
		_ = p.deny(Denial{Kind: KindCertificate, Target: to.String(), Rule: "the client did not accept sbx's certificate", Uncertain: !certain})
	}
}

type (
	inspectionKey struct{}
	clientKey     struct{}
)

// withInspection lets the requests on a connection know their client, and which tunnel they came through.
func withInspection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn().(*batchingClient).client
	}
	ctx = context.WithValue(ctx, clientKey{}, conn)
	if seen := conn.(*client).inspected(); seen != nil {
		return context.WithValue(ctx, inspectionKey{}, seen)
	}
	return ctx
}

// resolveInspected gives a request from inside a tunnel the absolute URL of a request to a
// proxy. A request that names another host is refused, though that may be allowed
// too: the client verified the certificate for this one.
func (p *Proxy) resolveInspected(r *http.Request, seen *inspection) error {
	seen.requested()
	named := seen.target
	if r.Host != "" {
		name, port, err := splitAuthority(r.Host, named.port)
		if err == nil {
			named, err = parseTarget(name, port)
		}
		if err != nil || !seen.target.isSameAs(named) {
			return p.refuseRequest(r, seen.scheme, seen.target, fmt.Sprintf("built-in: the request is for %.*q, not the tunnel's host", maxQuotedName, r.Host))
		}
	}
	if r.Method == http.MethodConnect || r.URL.Scheme != "" && r.URL.Scheme != seen.scheme {
		return p.refuseRequest(r, seen.scheme, seen.target, "built-in: a host with a secret or request rules cannot be used as a proxy")
	}
	r.URL.Scheme, r.URL.Host = seen.scheme, named.authority(seen.scheme)
	return nil
}
