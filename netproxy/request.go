package netproxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// maxQuotedPath keeps a denial small whatever the client asked for.
const maxQuotedPath = 1000

// fetchInspected is the one way to a host with a secret or request rules. It judges
// out, the very request that is then sent, and only then has secrets put in.
func (e *exchange) fetchInspected(out *http.Request) (*http.Response, error) {
	p, to := e.web.proxy, e.target
	if out.URL.User != nil || out.URL.Opaque != "" {
		return nil, p.refuseRequest(out, out.URL.Scheme, to, "built-in: the URL holds a user name, or has no path")
	}
	request := profile.Request{
		Host: to.host, Port: to.port, Method: out.Method, Path: cmp.Or(out.URL.EscapedPath(), "/"), Query: out.URL.RawQuery,
		Header: out.Header, Upgrade: e.upgrade,
	}
	if out.ContentLength != 0 {
		request.Body = func(limit int) ([]byte, bool) { return peekBody(out, limit) }
	} else {
		out.Body = http.NoBody
	}
	if verdict := p.Profile().DecideRequest(request); !verdict.Allowed {
		return nil, p.deny(RequestDenial(describeRequest(out, out.URL.Scheme, to), verdict))
	}
	transport, broker := e.inspectedTransport(out), p.config.Broker
	if broker == nil {
		return transport.RoundTrip(out)
	}
	refusal, notice := broker.Review(out, to.host, to.port)
	if refusal != "" {
		return nil, p.refuseRequest(out, out.URL.Scheme, to, refusal)
	}
	if notice != "" {
		p.fail(errors.New(notice))
	}
	response, err := broker.RoundTrip(transport, out, to.host, to.port)
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = fmt.Errorf("sent nothing to %s, whose certificate sbx cannot verify: %w; if its authority is your company's, name that in SSL_CERT_FILE outside the sandbox", to, failure.Err)
		p.fail(err)
	}
	return response, err
}

// peekBody reads a body, and leaves it to be sent.
func peekBody(r *http.Request, limit int) (body []byte, whole bool) {
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(limit)+1))
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	return body, err == nil && len(body) <= limit
}

// describeRequest leaves out the query, where tokens travel.
func describeRequest(r *http.Request, scheme string, to target) string {
	return fmt.Sprintf("%.32s %s://%s%.*s", r.Method, scheme, to.authority(scheme), maxQuotedPath, cmp.Or(r.URL.EscapedPath(), "/"))
}

func (p *Proxy) refuseRequest(r *http.Request, scheme string, to target, rule string) error {
	return p.deny(Denial{Kind: KindRequest, Target: describeRequest(r, scheme, to), Rule: rule})
}

// authority is the target as a URL names it, without the scheme's own port.
func (t target) authority(scheme string) string {
	return strings.TrimSuffix(t.String(), map[string]string{"http": ":80", "https": ":443"}[scheme])
}

// inspectedTransports reach a server as a tunnel would, and verify it themselves.
type inspectedTransports struct{ http1, http2 *http.Transport }

func (p *Proxy) newInspectedTransports(like *http.Transport) (t inspectedTransports) {
	t.http1 = like.Clone()
	t.http1.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := p.open(ctx.Value(exchangeKey{}).(*exchange).target)
		if err != nil {
			return nil, err
		}
		return readAhead(conn), nil
	}
	t.http1.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	if p.config.Broker != nil {
		t.http1.TLSClientConfig.RootCAs = p.config.Broker.Roots()
	}
	t.http2 = t.http1.Clone()
	t.http2.ForceAttemptHTTP2 = true
	context.AfterFunc(p.ctx, func() {
		t.http1.CloseIdleConnections()
		t.http2.CloseIdleConnections()
	})
	return t
}

// inspectedTransport offers the server HTTP/2 if the client speaks it. Others keep
// to HTTP/1.1, which alone can switch protocols.
func (e *exchange) inspectedTransport(r *http.Request) *http.Transport {
	switch {
	case e.via != nil && r.URL.Scheme == "http":
		return e.web.chained
	case r.ProtoMajor == 2:
		return e.web.inspected().http2
	default:
		return e.web.inspected().http1
	}
}
