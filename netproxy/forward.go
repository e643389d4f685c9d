package netproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http/httpguts"
)

// exchange is one plain HTTP request and its response. goproxy uses it both to
// fetch the response and to write it.
type exchange struct {
	http.ResponseWriter
	web *webServer
	// upgrade is the protocol that the client asked to switch to, if any.
	upgrade string
	// clientDone ends when the client has closed, or only half-closed.
	clientDone context.Context
	cancel     context.CancelFunc

	// target and via are set before the request is sent; via is nil without an
	// upstream proxy.
	target target
	via    *url.URL

	hijacked, truncated bool
	// streams is set if the response has a body of unknown length.
	streams bool
}

type exchangeKey struct{}

// newTransports returns transports that pass requests on unchanged. For the
// rare client that asks a proxy for an https URL, they verify the certificate.
func (p *Proxy) newTransports() (direct, chained *http.Transport) {
	direct = &http.Transport{
		DisableCompression:     true,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        90 * time.Second,
		TLSHandshakeTimeout:    p.dialTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
	chained = direct.Clone()
	direct.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return p.dial(ctx.Value(exchangeKey{}).(*exchange).target)
	}
	chained.Proxy = func(r *http.Request) (*url.URL, error) {
		return r.Context().Value(exchangeKey{}).(*exchange).via, nil
	}
	chained.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(p.ctx, p.dialTimeout)
		defer cancel()
		return p.config.Dialer.DialContext(ctx, "tcp", address)
	}
	return direct, chained
}

// RoundTrip turns errors into responses, where goproxy would answer 500.
func (e *exchange) RoundTrip(r *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	response, err := e.fetch(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		if err = e.switchProtocols(response); err == nil {
			return &http.Response{Body: http.NoBody}, nil
		}
	}
	if err != nil {
		if denial, ok := errors.AsType[*Denial](err); ok {
			err = denial
		}
		return errorResponse(err), nil
	}
	dropHopHeaders(response.Header)
	if _, typed := response.Header["Content-Type"]; !typed {
		response.Header["Content-Type"] = nil // or net/http guesses one
	}
	// A server may answer while the upload goes on.
	_ = http.NewResponseController(e.ResponseWriter).EnableFullDuplex()
	e.streams = response.ContentLength < 0
	response.Body = watchedBody{response.Body, e}
	return response, nil
}

func (e *exchange) fetch(r *http.Request) (*http.Response, error) {
	transport, err := e.route(r)
	if err != nil {
		return nil, err
	}
	defer e.limitWait()()
	send := transport.RoundTrip
	if e.web.proxy.inspects(e.target) {
		send = e.fetchInspected
	}
	response, err := send(e.outgoing(r))
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "proxyconnect" {
		return nil, e.web.proxy.failUpstream(e.via, failure.Err)
	}
	if err == nil && e.via != nil && response.StatusCode == http.StatusProxyAuthRequired {
		_ = response.Body.Close()
		return nil, e.web.proxy.failUpstream(e.via, errUpstreamCredentials)
	}
	return response, err
}

// limitWait bounds one wait for the server, until over is called, once the client
// has closed its side. A client that half-closes still wants its answer, and looks
// the same as one that has gone. Only writing to it tells them apart.
func (e *exchange) limitWait() (over func()) {
	answered := make(chan struct{})
	stop := context.AfterFunc(e.clientDone, func() {
		select {
		case <-answered:
		case <-time.After(e.web.proxy.requestTimeout):
			e.cancel()
		}
	})
	return func() {
		stop()
		close(answered)
	}
}

// route asks the policy, for every request on a connection, and picks the way.
func (e *exchange) route(r *http.Request) (*http.Transport, error) {
	defaultPort, known := map[string]uint16{"http": httpPort, "https": httpsPort}[r.URL.Scheme]
	if !known {
		return nil, badRequest("only http and https URLs are forwarded; use CONNECT or SOCKS5 for anything else")
	}
	name, port, err := splitAuthority(r.URL.Host, defaultPort)
	if err != nil {
		return nil, err
	}
	p := e.web.proxy
	if e.target, err = p.ownOrDecide(name, port); err != nil {
		return nil, err
	}
	if !e.clientDone.Value(clientKey{}).(*client).reaches(askedHost, e.target) {
		return nil, errWithdrawn
	}
	if e.via, err = p.upstreamFor(r.URL.Scheme, e.target); e.via != nil {
		return e.web.chained, nil
	}
	return e.web.direct, err
}

// outgoing returns the request to send. It names the host as the policy read
// it, so that nobody further on can read another.
func (e *exchange) outgoing(r *http.Request) *http.Request {
	out := r.Clone(r.Context())
	out.URL.Host = e.target.String()
	if r.URL.Port() == "" {
		out.URL.Host = strings.TrimSuffix(out.URL.Host, ":"+strconv.Itoa(int(e.target.port)))
	}
	out.Host, out.Close, out.Trailer = out.URL.Host, false, r.Trailer
	if r.Body != http.NoBody {
		// Closing it would wait for the rest, which a client that expects
		// "100 Continue" never sends. The server closes it after the answer.
		out.Body = io.NopCloser(r.Body)
	}
	if _, named := out.Header["User-Agent"]; !named {
		out.Header.Set("User-Agent", "") // or net/http adds its own
	}
	if e.upgrade != "" {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", e.upgrade)
	}
	return out
}

// switchProtocols turns the connection into a tunnel. goproxy's own relay knows
// only WebSockets, and ends both directions when one ends.
func (e *exchange) switchProtocols(response *http.Response) error {
	server, ok := response.Body.(io.ReadWriteCloser)
	if !ok || e.upgrade == "" {
		_ = response.Body.Close()
		return errors.New("the server switched protocols unasked")
	}
	if e.web.proxy.inspects(e.target) && !strings.EqualFold(response.Header.Get("Upgrade"), e.upgrade) {
		_ = server.Close()
		return errors.New("the server switched to a protocol other than the one that was judged")
	}
	c, err := e.web.proxy.hijack(e.ResponseWriter)
	if err != nil {
		_ = server.Close()
		return err
	}
	e.hijacked = true
	var head bytes.Buffer
	fmt.Fprintf(&head, "HTTP/1.1 %d %s\r\n", response.StatusCode, http.StatusText(response.StatusCode))
	_ = response.Header.Write(&head)
	head.WriteString("\r\n")
	e.web.proxy.tunnel(c, server, head.Bytes(), nil)
	return nil
}

func (e *exchange) WriteHeader(status int) {
	if e.hijacked {
		return
	}
	e.ResponseWriter.WriteHeader(status)
	if e.streams {
		// A stream's first bytes may be long in coming.
		_ = http.NewResponseController(e.ResponseWriter).Flush()
	}
}

// Write holds nothing back, so that streamed responses stream.
func (e *exchange) Write(data []byte) (int, error) {
	n, err := e.ResponseWriter.Write(data)
	if err == nil {
		err = http.NewResponseController(e.ResponseWriter).Flush()
	}
	return n, err
}

// Unwrap serves http.ResponseController.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// watchedBody notes whether a body broke off, and gives up one that has stalled
// and lost its client.
type watchedBody struct {
	io.ReadCloser
	exchange *exchange
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	defer b.exchange.limitWait()()
	n, err := b.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		b.exchange.truncated = true
	}
	return n, err
}

func requestedUpgrade(header http.Header) string {
	if !httpguts.HeaderValuesContainsToken(header["Connection"], "Upgrade") {
		return ""
	}
	// After a switch to HTTP/2 the client could name other hosts, unseen. A
	// client that offers it carries on in HTTP/1.1.
	if httpguts.HeaderValuesContainsToken(header["Upgrade"], "h2c") {
		return ""
	}
	return header.Get("Upgrade")
}

// dropHopHeaders removes what concerns only one connection (RFC 9110, 7.6.1).
func dropHopHeaders(header http.Header) {
	for _, listed := range header["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Upgrade"} {
		header.Del(name)
	}
}
