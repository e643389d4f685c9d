package netproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/secrets"
	"github.com/sbx-run/sbx/internal/secrets/authority"
	"github.com/sbx-run/sbx/profile"
)

const (
	realSecret  = "ghp_TheRealOne0123456789abcdefghijklmnopq"
	secretAtAPI = "secrets: {TOKEN: {hosts: [api.example.com]}}\n"
)

// brokerRig is a proxy with a real broker. Every name leads to one server, on
// port 443 with TLS and on port 80 without.
type brokerRig struct {
	*rig
	placeholder string
	// clientRoots are what a sandboxed client is given; serverRoots vouch for the server.
	clientRoots, serverRoots *x509.CertPool
	secure, plain            string
	// heard has the head of each request that reached the server.
	heard []string
}

func newBrokerRig(t testing.TB, policy string, handle http.HandlerFunc, adjust ...func(*Proxy)) *brokerRig {
	t.Helper()
	b := &brokerRig{clientRoots: x509.NewCertPool(), serverRoots: x509.NewCertPool()}
	issuer, err := authority.New()
	must(t, err)
	rootFile := filepath.Join(t.TempDir(), "root.pem")
	must(t, os.WriteFile(rootFile, authority.PEM([][]byte{issuer.Certificate()}), 0o600))
	b.serverRoots.AppendCertsFromPEM(authority.PEM([][]byte{issuer.Certificate()}))

	loaded := loadProfile(t, policy)
	broker, err := secrets.Open(secrets.Options{
		Profile: loaded, Paths: safefile.NewResolver(t.TempDir()),
		Environ: []string{"TOKEN=" + realSecret, "ODD=a b&c/d=e+0123", "SSL_CERT_FILE=" + rootFile},
	})
	must(t, err)
	env, err := broker.Configure(nil, secrets.Clients{
		MakeDir: func() (string, error) { return filepath.EvalSymlinks(t.TempDir()) }, AuthorityFiles: func() []string { return nil },
	})
	must(t, err)
	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "TOKEN", "ODD":
			b.placeholder = value
		case "NODE_EXTRA_CA_CERTS":
			content, err := os.ReadFile(value)
			must(t, err)
			b.clientRoots.AppendCertsFromPEM(content)
		}
	}
	b.rig = newRig(t, "", append([]func(*Proxy){func(p *Proxy) { p.SetProfile(loaded); p.config.Broker = broker }}, adjust...)...)

	record := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var head strings.Builder
		fmt.Fprintf(&head, "%s %s%s %s\n", r.Method, r.Host, r.RequestURI, r.Proto)
		_ = r.Header.Write(&head)
		b.locked(func() { b.heard = append(b.heard[max(len(b.heard)-100, 0):], head.String()) })
		handle(w, r)
	})
	server := httptest.NewUnstartedServer(record)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Listener = tls.NewListener(server.Listener, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" || hello.ServerName == "impostor.example.com" {
				return issuer.Issue(profile.Host{Name: "localhost"})
			}
			return issuer.Issue(profile.Host{Name: hello.ServerName})
		},
	})
	server.Start()
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	b.secure, b.plain = server.Listener.Addr().String(), serveHTTP(t, record)
	b.route(publicIPv4+":443", b.secure)
	b.route(publicIPv4+":80", b.plain)
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ways are the routes by which a request can pass through the proxy.
var ways = []string{"CONNECT", "CONNECT h2", "SOCKS5", "plain HTTP", "cleartext in a tunnel", "https URL"}

func isEncrypted(way string) bool { return way != "plain HTTP" && way != "cleartext in a tunnel" }

// client asks for https URLs, and sends them in the given way.
func (b *brokerRig) client(way string) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: b.clientRoots}, ForceAttemptHTTP2: way == "CONNECT h2", DisableCompression: true,
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: b.address}),
	}
	switch way {
	case "SOCKS5":
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "socks5", Host: b.address})
	case "cleartext in a tunnel":
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			return Dial(ctx, []string{"https_proxy=" + b.address}, address)
		}
	}
	b.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Timeout:       patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if way == "https URL" {
				w := dialWire(b.t, b.address)
				must(b.t, r.WriteProxy(w))
				return http.ReadResponse(w.in, r)
			}
			if !isEncrypted(way) {
				r.URL.Scheme = "http"
			}
			return transport.RoundTrip(r)
		}),
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// answer is a response, and what the server heard of its request.
type answer struct {
	*http.Response
	body, heard string
}

// ask sends "METHOD URL [BODY]" with "Name: value" headers. PH stands for the placeholder.
func (b *brokerRig) ask(client *http.Client, line string, headers ...string) answer {
	b.t.Helper()
	words := append(strings.SplitN(strings.ReplaceAll(line, "PH", b.placeholder), " ", 3), "")
	request, err := http.NewRequest(words[0], words[1], strings.NewReader(words[2]))
	must(b.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(strings.ReplaceAll(header, "PH", b.placeholder), ": ")
		if request.Header[name] = append(request.Header[name], value); name == "Host" {
			request.Host = value
		}
	}
	b.locked(func() { b.heard = nil })
	response, err := client.Do(request)
	must(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(b.t, err)
	return answer{response, string(body), b.allHeard()}
}

func (b *brokerRig) allHeard() (all string) {
	b.locked(func() { all = strings.Join(b.heard, "") })
	return all
}

// secureWire returns the inside of a TLS connection through a tunnel.
func (b *brokerRig) secureWire(address, serverName string) (*tls.Conn, error) {
	conn := tls.Client(b.tunnelTo(address).TCPConn, &tls.Config{RootCAs: b.clientRoots, ServerName: serverName})
	return conn, conn.Handshake()
}

func wantLacks(t testing.TB, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(got, text) {
			t.Errorf("%q is in %q", text, got)
		}
	}
}

func (a answer) wantRefused(t testing.TB, texts ...string) {
	t.Helper()
	if a.StatusCode != http.StatusForbidden || a.heard != "" {
		t.Errorf("%s %s: status %d, and the server heard %q", a.Request.Method, a.Request.URL, a.StatusCode, a.heard)
	}
	wantContains(t, a.body, texts...)
}

func (a answer) wantPassed(t testing.TB, heard ...string) {
	t.Helper()
	if a.StatusCode != http.StatusOK || a.heard == "" {
		t.Errorf("%s %s: status %d with %q", a.Request.Method, a.Request.URL, a.StatusCode, a.body)
	}
	wantContains(t, a.heard, heard...)
}
