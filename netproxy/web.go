package netproxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/elazarl/goproxy"

	"github.com/sbx-run/sbx/internal/base/text"
)

// webServer serves the clients that speak HTTP. It is also the net.Listener
// of its http.Server, to which it hands those clients.
type webServer struct {
	proxy   *Proxy
	clients chan net.Conn // each a *client, or a *tls.Conn around one
	goproxy *goproxy.ProxyHttpServer
	// direct dials checked addresses; chained talks to the upstream proxy.
	direct, chained *http.Transport
	// inspected serve the hosts with a secret or request rules.
	inspected func() inspectedTransports
}

func (p *Proxy) startWebServer() *webServer {
	// Standard error is the command's, and the client is told of every fault.
	quiet := log.New(io.Discard, "", 0)
	w := &webServer{proxy: p, clients: make(chan net.Conn)}
	w.direct, w.chained = p.newTransports()
	w.inspected = sync.OnceValue(func() inspectedTransports { return p.newInspectedTransports(w.direct) })

	// NewProxyHttpServer's defaults would dial without asking the policy. goproxy
	// also carries a certificate authority, whose key is public, for decrypting
	// tunnels. It is never used, because w.connect takes over every CONNECT.
	w.goproxy = &goproxy.ProxyHttpServer{
		Logger:             quiet,
		NonproxyHandler:    http.HandlerFunc(explainProxy),
		KeepAcceptEncoding: true,
	}
	takeOver := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: w.connect}
	w.goproxy.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return takeOver, host
	})
	w.goproxy.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = r.Context().Value(exchangeKey{}).(*exchange)
		return r, nil
	})

	const headerSlack = 4096 // what net/http adds to the limit
	server := &http.Server{
		Handler:           w,
		ReadHeaderTimeout: p.requestTimeout,
		IdleTimeout:       p.keepAliveIdle,
		MaxHeaderBytes:    maxHeaderBytes - headerSlack,
		ErrorLog:          quiet,
		ConnContext:       withInspection,
	}
	go func() {
		_ = server.Serve(w)
		w.direct.CloseIdleConnections()
		w.chained.CloseIdleConnections()
	}()
	return w
}

func (w *webServer) serve(c net.Conn) {
	select {
	case w.clients <- c:
	case <-w.proxy.ctx.Done():
		_ = c.Close()
	}
}

func (w *webServer) Accept() (net.Conn, error) {
	select {
	case c := <-w.clients:
		return c, nil
	case <-w.proxy.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (w *webServer) Close() error   { return nil }
func (w *webServer) Addr() net.Addr { return &net.TCPAddr{} }

func (w *webServer) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	config := w.proxy.config
	if seen, inTunnel := r.Context().Value(inspectionKey{}).(*inspection); inTunnel {
		if err := w.proxy.resolveInspected(r, seen); err != nil {
			writeError(reply, err)
			return
		}
	}
	if config.LocalHandler != nil && r.Method != http.MethodConnect && r.URL.IsAbs() && strings.EqualFold(r.URL.Hostname(), config.LocalHost) {
		config.LocalHandler.ServeHTTP(reply, r)
		return
	}
	ctx, cancel := context.WithCancel(w.proxy.ctx)
	defer cancel()
	if r.ProtoMajor == 2 { // it has no half-close that looks like leaving
		defer context.AfterFunc(r.Context(), cancel)()
	}
	e := &exchange{ResponseWriter: reply, web: w, upgrade: requestedUpgrade(r.Header), clientDone: r.Context(), cancel: cancel}
	dropHopHeaders(r.Header)
	w.goproxy.ServeHTTP(e, r.WithContext(context.WithValue(ctx, exchangeKey{}, e)))
	if e.truncated {
		// Otherwise net/http would end a broken body as if it were whole.
		panic(http.ErrAbortHandler)
	}
}

func explainProxy(reply http.ResponseWriter, _ *http.Request) {
	http.Error(reply, "sbx: this is a proxy; send an absolute URL, CONNECT or SOCKS5", http.StatusBadRequest)
}

// connect answers a CONNECT request.
func (w *webServer) connect(r *http.Request, conn net.Conn, _ *goproxy.ProxyCtx) {
	c := conn.(*client)
	name, port, err := splitAuthority(r.RequestURI, 0)
	var (
		asked  target
		server net.Conn
	)
	if err == nil {
		asked, server, err = w.proxy.connect(name, port)
	}
	if err != nil {
		response := errorResponse(err)
		defer response.Body.Close()
		response.Close = true
		var reply strings.Builder
		_ = response.Write(&reply)
		c.refuse(reply.String())
		return
	}
	w.proxy.join(c, server, []byte(r.Proto+" 200 Connection established\r\n\r\n"), asked)
}

// hijack takes the connection from net/http, with what it had read ahead.
func (p *Proxy) hijack(reply http.ResponseWriter) (*client, error) {
	conn, buffered, err := http.NewResponseController(reply).Hijack()
	if err != nil {
		return nil, err
	}
	c, isPlain := conn.(*client)
	if !isPlain { // the inside of a TLS connection
		if c = p.admit(conn); c == nil {
			return nil, net.ErrClosed
		}
	}
	ahead, _ := buffered.Peek(buffered.Reader.Buffered())
	c.unread = slices.Concat(ahead, c.unread)
	return c, nil
}

// Hijack leaves nothing in the buffer, since goproxy does not hand that on.
func (e *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c, err := e.web.proxy.hijack(e.ResponseWriter)
	if err != nil {
		return nil, nil, err
	}
	e.hijacked = true
	return c, &bufio.ReadWriter{}, nil
}

// badRequest is a request that names no target.
type badRequest string

func (b badRequest) Error() string { return string(b) }

// errorHeader repeats the body, for clients that show only a refused tunnel's head.
const errorHeader = "X-Sbx-Error"

func writeError(reply http.ResponseWriter, err error) {
	response := errorResponse(err)
	defer response.Body.Close()
	maps.Copy(reply.Header(), response.Header)
	reply.WriteHeader(response.StatusCode)
	_, _ = io.Copy(reply, response.Body)
}

func errorResponse(err error) *http.Response {
	status := http.StatusBadGateway
	if isDenial(err) {
		status = http.StatusForbidden
	} else if _, ok := errors.AsType[badRequest](err); ok {
		status = http.StatusBadRequest
	} else if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		status = http.StatusGatewayTimeout
	}
	message := text.Escape(err.Error())
	body := "sbx: " + message + "\n"
	return &http.Response{
		StatusCode: status,
		ProtoMajor: 1,
		ProtoMinor: 1,
		Header: http.Header{
			"Content-Type":           {"text/plain; charset=utf-8"},
			"Content-Length":         {fmt.Sprint(len(body))},
			"X-Content-Type-Options": {"nosniff"},
			errorHeader:              {message},
		},
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(strings.NewReader(body)),
	}
}
