package netproxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

var errUpstreamCredentials = errors.New("it wants credentials (407); put them in its URL, as in http://user:password@host:port (only Basic authentication is supported)")

// upstream is the next proxy, as an environment names it.
type upstream struct {
	dialer Dialer
	// byScheme has an entry for "http" and for "https", which stands for all tunnels.
	byScheme map[string]upstreamSetting
	// unlessExempt yields nil for a URL that NO_PROXY covers or that is on loopback.
	unlessExempt func(*url.URL) (*url.URL, error)
}

// upstreamSetting is a proxy, or why a variable does not name one, or neither.
type upstreamSetting struct {
	url *url.URL
	err error
}

func newUpstream(environ []string, dialer Dialer) *upstream {
	// httpproxy is asked only about exemptions: it takes a proxy URL that it
	// cannot parse to mean none, and going direct instead would be a surprise.
	_, exempt := lookupProxyVariable(environ, "no_proxy")
	exemptions := httpproxy.Config{HTTPProxy: "proxy.invalid", NoProxy: exempt}
	return &upstream{
		dialer: dialer,
		byScheme: map[string]upstreamSetting{
			"http":  parseUpstream(lookupProxyVariable(environ, "http_proxy", "all_proxy")),
			"https": parseUpstream(lookupProxyVariable(environ, "https_proxy", "all_proxy")),
		},
		unlessExempt: exemptions.ProxyFunc(),
	}
}

// lookupProxyVariable returns the first of names that is set, in lower case or else in upper.
func lookupProxyVariable(environ []string, names ...string) (name, value string) {
	for _, lower := range names {
		for _, name := range []string{lower, strings.ToUpper(lower)} {
			for _, entry := range slices.Backward(environ) {
				if value, ok := strings.CutPrefix(entry, name+"="); ok {
					if value = strings.TrimSpace(value); value != "" {
						return name, value
					}
					break
				}
			}
		}
	}
	return "", ""
}

// parseUpstream never quotes the value, which may hold a password.
func parseUpstream(variable, value string) upstreamSetting {
	if value == "" {
		return upstreamSetting{}
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return upstreamSetting{err: fmt.Errorf("%s is not a proxy URL; write http://user:password@host:port, with special characters in the password percent-encoded", variable)}
	}
	defaultPort, known := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[parsed.Scheme]
	if !known {
		return upstreamSetting{err: fmt.Errorf("%s names a kind of proxy that sbx cannot use; it speaks http, https and socks5", variable)}
	}
	if parsed.Port() == "" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), defaultPort)
	}
	return upstreamSetting{url: parsed}
}

// proxyFor returns the proxy that leads to address, or nil if the way is direct.
func (u *upstream) proxyFor(scheme, address string) (*url.URL, error) {
	setting := u.byScheme[scheme]
	if setting == (upstreamSetting{}) {
		return nil, nil
	}
	destination := &url.URL{Scheme: "http", Host: address}
	// To another proxy, a name under localhost would be its own machine.
	if needed, _ := u.unlessExempt(destination); needed == nil || strings.HasSuffix(destination.Hostname(), ".localhost") {
		return nil, nil
	}
	return setting.url, setting.err
}

// tunnel returns a connection to address through the proxy at via.
func (u *upstream) tunnel(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	conn, err := u.dialer.DialContext(ctx, "tcp", via.Host)
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), MinVersion: tls.VersionTLS12})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	if strings.HasPrefix(via.Scheme, "socks5") {
		err = askSOCKS(conn, via.User, address)
	} else {
		err = askCONNECT(conn, via.User, address)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// tunnelRefusal is a proxy's answer to CONNECT, other than success.
type tunnelRefusal struct {
	status string
	// explanation is present if that proxy is sbx's own.
	explanation string
}

func (r *tunnelRefusal) Error() string {
	if r.explanation != "" {
		return r.explanation
	}
	return "it answered " + r.status
}

func askCONNECT(conn net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{"User-Agent": {"sbx"}}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	head, err := readHead(conn)
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	switch {
	case response.StatusCode == http.StatusProxyAuthRequired:
		return errUpstreamCredentials
	case response.StatusCode/100 != 2:
		return &tunnelRefusal{status: response.Status, explanation: response.Header.Get(errorHeader)}
	}
	return nil
}

// readHead reads a response's head a byte at a time. What follows it is the
// server's, and a buffer around the connection would rule out splicing.
func readHead(conn io.Reader) ([]byte, error) {
	var head []byte
	var next [1]byte
	for !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")) {
		if len(head) >= maxHeaderBytes {
			return nil, errors.New("its answer to CONNECT is too long")
		}
		if _, err := io.ReadFull(conn, next[:]); err != nil {
			return nil, fmt.Errorf("reading its answer to CONNECT: %w", err)
		}
		head = append(head, next[0])
	}
	return head, nil
}

func askSOCKS(conn net.Conn, user *url.Userinfo, address string) error {
	var auth *proxy.Auth
	if user != nil {
		password, _ := user.Password()
		auth = &proxy.Auth{User: user.Username(), Password: password}
	}
	socks, err := proxy.SOCKS5("tcp", conn.RemoteAddr().String(), auth, alreadyConnected{conn})
	if err == nil {
		_, err = socks.Dial("tcp", address)
	}
	return err
}

type alreadyConnected struct{ conn net.Conn }

func (a alreadyConnected) Dial(_, _ string) (net.Conn, error) { return a.conn, nil }
