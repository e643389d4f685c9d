package netproxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/profile"
)

const (
	patience = time.Minute
	// These two count as public. They are only ever written down: see fakeNetwork.
	publicIPv4 = "11.0.0.1"
	publicIPv6 = "2a00::1"
)

// fakeNetwork is the resolver and the dialer of a proxy under test. It connects
// only to the loopback servers that a test has routed an address to.
type fakeNetwork struct {
	mu       sync.Mutex
	answers  map[string][]string // names not listed resolve to publicIPv4
	routes   map[string]string
	lookedUp []string
	dialled  []string
}

// blackHole is a route on which connecting takes for ever.
const blackHole = "black hole"

func (n *fakeNetwork) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookedUp = append(n.lookedUp, host)
	answers, listed := n.answers[host]
	if !listed {
		answers = []string{publicIPv4}
	}
	if len(answers) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	var addresses []netip.Addr
	for _, answer := range answers {
		addresses = append(addresses, netip.MustParseAddr(answer))
	}
	return addresses, nil
}

func (n *fakeNetwork) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, address)
	server := n.routes[address]
	n.mu.Unlock()
	switch server {
	case "":
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	case blackHole:
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return (&net.Dialer{}).DialContext(ctx, network, server)
}

// rig is a proxy on loopback, with a record of what it did.
type rig struct {
	*fakeNetwork
	t        testing.TB
	proxy    *Proxy
	address  string
	denials  []Denial
	failures []string
}

// newRig takes the content of a policy's network section, in flow style.
func newRig(t testing.TB, network string, adjust ...func(*Proxy)) *rig {
	t.Helper()
	r := &rig{t: t, fakeNetwork: &fakeNetwork{answers: map[string][]string{}, routes: map[string]string{}}}
	r.proxy = New(Config{
		Profile:   loadProfile(t, "network: {"+network+"}\n"),
		Resolver:  r.fakeNetwork,
		Dialer:    r.fakeNetwork,
		OnDenial:  func(d Denial) { r.locked(func() { r.denials = append(r.denials, d) }) },
		OnFailure: func(err error) { r.locked(func() { r.failures = append(r.failures, err.Error()) }) },
	})
	r.proxy.ownAddresses = func() ([]netip.Addr, error) { return nil, nil }
	for _, change := range adjust {
		change(r.proxy)
	}
	listener := listen(t)
	r.address = listener.Addr().String()
	r.proxy.Serve(listener)
	t.Cleanup(r.proxy.Close)
	return r
}

func loadProfile(t testing.TB, policy string) *profile.Profile {
	t.Helper()
	home, workspace := t.TempDir(), t.TempDir()
	file := filepath.Join(home, "policy.yaml")
	if err := os.WriteFile(file, []byte(policy), 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := profile.Load(profile.Options{
		Flags:        profile.Flags{Policies: []string{file}, Workspace: workspace},
		Dir:          workspace,
		Environ:      []string{"HOME=" + home},
		SystemPolicy: filepath.Join(home, "absent.yaml"),
	})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func withEnviron(environ ...string) func(*Proxy) {
	return func(p *Proxy) { p.config.Environ = environ }
}

func (r *rig) locked(action func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	action()
}

func (r *rig) resolve(name string, answers ...string) {
	r.locked(func() { r.answers[name] = answers })
}

func (r *rig) route(address, server string) { r.locked(func() { r.routes[address] = server }) }

func (r *rig) want(what string, got *[]string, want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(*got, want) {
		r.t.Errorf("%s %q, want %q", what, *got, want)
	}
}

func (r *rig) wantDialled(want ...string)  { r.t.Helper(); r.want("dialled", &r.dialled, want...) }
func (r *rig) wantLookedUp(want ...string) { r.t.Helper(); r.want("looked up", &r.lookedUp, want...) }

// onlyDenial returns the one denial that there must have been.
func (r *rig) onlyDenial() Denial {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.denials) != 1 {
		r.t.Fatalf("denials: %+v, want one", r.denials)
	}
	return r.denials[0]
}

func (r *rig) wantFailure(texts ...string) string {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	all := strings.Join(r.failures, "\n")
	wantContains(r.t, all, texts...)
	return all
}

func wantContains(t testing.TB, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q is missing from %q", text, got)
		}
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveTCP starts a server and returns its address.
func serveTCP(t testing.TB, handle func(*net.TCPConn)) string {
	listener := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return listener.Addr().String()
}

func echo(conn *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func serveHTTP(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// wire is a test's own end of a connection.
type wire struct {
	*net.TCPConn
	t  testing.TB
	in *bufio.Reader
}

func dialWire(t testing.TB, address string) wire {
	t.Helper()
	conn, err := net.Dial("tcp4", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return wire{conn.(*net.TCPConn), t, bufio.NewReaderSize(conn, 256)}
}

// send opens a connection to the proxy and writes to it.
func (r *rig) send(data string) wire {
	r.t.Helper()
	return dialWire(r.t, r.address).send(data)
}

func (w wire) send(data string) wire {
	w.t.Helper()
	if _, err := io.WriteString(w.TCPConn, data); err != nil {
		w.t.Fatal(err)
	}
	return w
}

func (w wire) expect(want string) wire {
	w.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(w.in, got); err != nil || string(got) != want {
		w.t.Fatalf("read %q, %v; want %q", got[:n], err, want)
	}
	return w
}

// rest reads until the connection is closed or reset.
func (w wire) rest() string {
	w.t.Helper()
	got, err := io.ReadAll(w.in)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // ReadAll does not wrap
		w.t.Fatalf("the connection is still open after %q", got)
	}
	return string(got)
}

// response reads an HTTP response.
func (w wire) response() (status int, header http.Header, body string) {
	w.t.Helper()
	response, err := http.ReadResponse(w.in, nil)
	if err != nil {
		w.t.Fatal(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		w.t.Fatal(err)
	}
	return response.StatusCode, response.Header, string(content)
}

func (w wire) wantResponse(status int, texts ...string) wire {
	w.t.Helper()
	got, _, body := w.response()
	if got != status {
		w.t.Errorf("status %d with %q, want %d", got, body, status)
	}
	wantContains(w.t, body, texts...)
	return w
}

const (
	established = "HTTP/1.1 200 Connection established\r\n\r\n"
	socksHello  = "\x05\x01\x00"
	socksChosen = "\x05\x00"
)

func connectRequest(address string) string {
	return "CONNECT " + address + " HTTP/1.1\r\nHost: ignored.example.com\r\n\r\n"
}

func getRequest(address string) string {
	return "GET http://" + address + "/ HTTP/1.1\r\nHost: ignored.example.com\r\n\r\n"
}

func socksRequest(name string, port uint16) string {
	return "\x05\x01\x00\x03" + string(counted(1, []byte(name))) + string([]byte{byte(port >> 8), byte(port)})
}

func (r *rig) tunnelTo(address string) wire {
	r.t.Helper()
	return r.send(connectRequest(address)).expect(established)
}

// protocols ask for a name and a port in each way, and report whether the proxy
// connected. The server must speak HTTP.
var protocols = map[string]func(r *rig, name string, port uint16) bool{
	"HTTP": func(r *rig, name string, port uint16) bool {
		w := r.send(getRequest(net.JoinHostPort(name, fmt.Sprint(port))))
		defer w.Close()
		status, _, _ := w.response()
		return status == http.StatusOK
	},
	"CONNECT": func(r *rig, name string, port uint16) bool {
		w := r.send(connectRequest(net.JoinHostPort(name, fmt.Sprint(port))))
		defer w.Close()
		line, _ := w.in.ReadString('\n')
		return strings.Contains(line, " 200 ")
	},
	"SOCKS5": func(r *rig, name string, port uint16) bool {
		w := r.send(socksHello + socksRequest(name, port)).expect(socksChosen + "\x05")
		defer w.Close()
		status, _ := w.in.ReadByte()
		return socksStatus(status) == socksSucceeded
	},
}

func eachProtocol(t *testing.T, test func(t *testing.T, reaches func(*rig, string, uint16) bool)) {
	for name, reaches := range protocols {
		t.Run(name, func(t *testing.T) { test(t, reaches) })
	}
}

func (r *rig) httpClient() *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}), ExpectContinueTimeout: patience}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

func await(t testing.TB, what string, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		t.Fatalf("never %s", what)
	}
}

// briefTimeout is still long enough for a request that is sent at once.
func briefTimeout(p *Proxy) { p.requestTimeout = time.Second }

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

func receive(t testing.TB, from <-chan string) string {
	t.Helper()
	select {
	case got := <-from:
		return got
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		return ""
	}
}
