package netproxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

const (
	readOnlyGit = "network: {allowedDomains: ['git.example.com:*', other.example.com], requests: {git.example.com: read-only}}"
	apiRules    = `network: {allowedDomains: api.example.com, requests: {api.example.com: {allow: ["GET /v1/**", "POST /v1/search"], deny: ["* /v1/admin/**"]}}}`
)

func TestRulesHoldOnEveryWay(t *testing.T) {
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			b := newBrokerRig(t, apiRules, hello)
			client := b.client(way) // one connection, so that later requests are judged too
			for range 2 {
				b.ask(client, "GET https://api.example.com/v1/a%2Fb//c;d?e=%2f").wantPassed(t, "GET api.example.com/v1/a%2Fb//c;d?e=%2f ")
				b.ask(client, "POST https://api.example.com/v1/search q").wantPassed(t)
				b.ask(client, "POST https://api.example.com/v1/items x").wantRefused(t, "not in allow", "policy.yaml:1")
				b.ask(client, "GET https://api.example.com/v1/admin").wantRefused(t, "deny * /v1/admin/**")
				b.ask(client, "GET https://api.example.com/v1/x/%2e%2e/admin").wantRefused(t, ".. segment")
				b.ask(client, "POST https://api.example.com/v1/search", "X-HTTP-Method-Override: DELETE").wantRefused(t, "override")
				b.ask(client, "POST https://api.example.com/v1/search?_method=DELETE").wantRefused(t, "override")
			}
		})
	}
}

func TestOneAuthorityServesAWholeTunnel(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI+"network: {allowedDomains: other.example.com}", hello)
	for _, way := range []string{"CONNECT", "CONNECT h2", "SOCKS5", "cleartext in a tunnel"} {
		client := b.client(way)
		b.ask(client, "GET https://api.example.com/", "Host: API.example.com.").wantPassed(t, "GET api.example.com/ ")
		for _, host := range []string{"other.example.com", "api.example.com:8443", "api.example.com.evil.example.org"} {
			b.ask(client, "GET https://api.example.com/", bearer, "Host: "+host).wantRefused(t, "not the tunnel's host")
		}
	}
	for _, line := range []string{
		"GET https://other.example.com/", "GET https://user@api.example.com/", "GET http://api.example.com/", "CONNECT api.example.com:443", "GET https:opaque",
	} {
		conn, err := b.secureWire("api.example.com:443", "api.example.com")
		must(t, err)
		b.locked(func() { b.heard = nil })
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: api.example.com\r\n\r\n", line)
		if status, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, " 403 ") || b.allHeard() != "" {
			t.Errorf("%s: %q, and the server heard %q", line, status, b.allHeard())
		}
	}
	if _, err := b.secureWire("api.example.com:443", "other.example.com"); err == nil || !strings.Contains(err.Error(), "remote error") {
		t.Errorf("a hello for another name: %v", err)
	}
}

func TestHostWithRulesIsNotReachedThroughAnothersTunnel(t *testing.T) {
	b := newBrokerRig(t, readOnlyGit, hello)
	b.clientRoots = b.serverRoots
	_, err := b.secureWire("other.example.com:443", "other.example.com")
	must(t, err)
	if _, err := b.secureWire("other.example.com:443", "git.example.com"); err == nil {
		t.Error("the handshake reached the server")
	}
	wantContains(t, b.onlyDenial().Rule, "request rules", "server name")
}

func TestOnlyHTTPReachesAHostWithRules(t *testing.T) {
	for _, opening := range []string{"SSH-2.0-OpenSSH\r\n", "\x00\x00\x00\x08", ""} {
		b := newBrokerRig(t, readOnlyGit, hello, briefTimeout)
		b.tunnelTo("git.example.com:22").send(opening).rest()
		b.wantDialled()
		wantContains(t, b.onlyDenial().Rule, "only HTTP")
	}
	b := newBrokerRig(t, readOnlyGit, hello)
	if tls.Client(b.tunnelTo("git.example.com:443").TCPConn, &tls.Config{RootCAs: b.clientRoots, ServerName: "git.example.com", NextProtos: []string{"postgresql"}}).Handshake() == nil {
		t.Error("another protocol was agreed")
	}
	b.tunnelTo("git.example.com:80").send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").rest()
	b.wantDialled()
}

func TestRulesHoldForAnAllowedPort(t *testing.T) {
	b := newBrokerRig(t, "network: {allowPorts: [8080, 'db.example.com:80'], requests: {'localhost:8080': read-only, db.example.com: read-only}}", hello)
	b.route("127.0.0.1:8080", b.plain)
	for host, service := range map[string]profile.Service{"127.0.0.1:8080": {Port: 8080}, "db.example.com": {Host: "db.example.com", Port: 80}} {
		relay := listen(t)
		b.proxy.Relay(relay, service)
		for _, w := range []wire{dialWire(t, relay.Addr().String()), b.tunnelTo(host + map[uint16]string{80: ":80"}[service.Port])} {
			w.send("GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n").wantResponse(http.StatusOK)
			w.send("DELETE / HTTP/1.1\r\nHost: "+host+"\r\n\r\n").wantResponse(http.StatusForbidden, "read-only")
		}
	}
	wantLacks(t, b.allHeard(), "DELETE")
}

func TestUpgradesUnderRules(t *testing.T) {
	for _, way := range []string{"CONNECT", "plain HTTP"} {
		upgrade := func(policy, url, protocol string) (int, string) {
			b := newBrokerRig(t, policy, upgradeAndEcho)
			request, _ := http.NewRequest(http.MethodGet, url, nil)
			request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
			response, err := b.client(way).Do(request)
			must(t, err)
			response.Body.Close()
			return response.StatusCode, b.allHeard()
		}
		for _, c := range []struct {
			policy, url, protocol string
			want                  int
		}{
			{readOnlyGit, "https://git.example.com/live", "websocket", http.StatusForbidden},
			{apiRules, "https://api.example.com/v1/live", "websocket", http.StatusSwitchingProtocols},
			{apiRules, "https://api.example.com/v2/live", "websocket", http.StatusForbidden},
			{apiRules, "https://api.example.com/v1/live", "TLS/1.2", http.StatusForbidden},
			{apiRules, "https://api.example.com/v1/live", "h2c", http.StatusOK},
		} {
			if status, heard := upgrade(c.policy, c.url, c.protocol); status != c.want || strings.Contains(heard, "Upgrade") != (c.want == http.StatusSwitchingProtocols) {
				t.Errorf("%s, %s to %s: status %d, and the server heard %q", way, c.protocol, c.url, status, heard)
			}
		}
	}
}

func TestNoRequestHidesInAnother(t *testing.T) {
	const hidden = "DELETE /v1/admin HTTP/1.1\r\nHost: api.example.com\r\n\r\n"
	const post = "POST /v1/search HTTP/1.1\r\nHost: api.example.com\r\n"
	b := newBrokerRig(t, apiRules, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	for _, request := range []string{
		post + fmt.Sprintf("Content-Length: %d\r\nContent-Length: 0\r\n\r\n", len(hidden)) + hidden,
		post + fmt.Sprintf("Content-Length: %d\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", len(hidden)+5) + hidden,
		post + fmt.Sprintf("Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(hidden), hidden),
		post + "Transfer-Encoding: identity, chunked\r\n\r\n0\r\n\r\n" + hidden,
		post + fmt.Sprintf("Connection: Content-Length\r\nContent-Length: %d\r\n\r\n", len(hidden)) + hidden,
		fmt.Sprintf("GET /v1/x HTTP/1.1\r\nHost: api.example.com\r\nContent-Length: %d\r\n\r\n", len(hidden)) + hidden,
	} {
		w := b.tunnelTo("api.example.com:80").send(request)
		must(t, w.CloseWrite())
		wantContains(t, w.rest(), "HTTP/1.1 ")
	}
	wantContains(t, b.allHeard(), "POST api.example.com/v1/search ")
	wantLacks(t, b.allHeard(), "DELETE")
}

func TestReadOnlyReadsTheBodyOfAnLFSBatch(t *testing.T) {
	var body []byte
	b := newBrokerRig(t, readOnlyGit, func(_ http.ResponseWriter, r *http.Request) { body, _ = io.ReadAll(r.Body) })
	const batch, download = "POST https://git.example.com/r.git/info/lfs/objects/batch ", `{"objects": [], "operation": "download"}`
	client := b.client("CONNECT h2")
	if b.ask(client, batch+download).wantPassed(t); string(body) != download {
		t.Errorf("the body became %q", body)
	}
	b.ask(client, batch+`{"operation": "upload"}`).wantRefused(t, "read-only")
	b.ask(client, batch+download+strings.Repeat(" ", 1<<20)).wantRefused(t, "read-only")
	b.ask(client, "GET https://git.example.com/ a body").wantRefused(t, "read-only")
}
