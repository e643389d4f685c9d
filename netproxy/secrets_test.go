package netproxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile"
)

const bearer = "Authorization: Bearer PH"

func TestSecretIsSwappedOnlyOverVerifiedTLS(t *testing.T) {
	for _, way := range ways {
		t.Run(way, func(t *testing.T) {
			b := newBrokerRig(t, secretAtAPI, hello)
			got := b.ask(b.client(way), "GET https://api.example.com/", bearer)
			if isEncrypted(way) {
				got.wantPassed(t, "Bearer "+realSecret)
				return
			}
			got.wantPassed(t, "Bearer "+b.placeholder)
			b.wantFailure("only over https")
		})
	}
}

func TestUnverifiedServerHearsNothing(t *testing.T) {
	b := newBrokerRig(t, "secrets: {TOKEN: {hosts: [impostor.example.com]}}", hello)
	for _, way := range []string{"CONNECT", "CONNECT h2", "https URL"} {
		if got := b.ask(b.client(way), "GET https://impostor.example.com/", bearer); got.StatusCode != http.StatusBadGateway || got.heard != "" {
			t.Errorf("%s: status %d, and the server heard %q", way, got.StatusCode, got.heard)
		}
	}
	wantLacks(t, b.wantFailure("cannot verify", "SSL_CERT_FILE"), realSecret)
}

func TestSecretGoesOnlyToItsOwnHostAndPort(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI+`network: {allowedDomains: ["*.example.com", "api.example.com:8443"], requests: {"*": {deny: [PUT /**]}}}`, hello)
	b.route(publicIPv4+":8443", b.secure)
	for _, url := range []string{"https://other.example.com/", "https://sub.api.example.com/", "https://api.example.com:8443/"} {
		b.ask(b.client("CONNECT"), "GET "+url, bearer).wantPassed(t, b.placeholder)
	}
	b.ask(b.client("CONNECT"), "PUT https://api.example.com/", bearer).wantRefused(t, "deny PUT /**")
}

func TestOtherTunnelsAreNotTerminated(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI+"network: {allowedDomains: [other.example.com]}", hello)
	b.clientRoots = b.serverRoots // so only the server's own certificate will do
	b.ask(b.client("CONNECT"), "GET https://other.example.com/", bearer).wantPassed(t, b.placeholder)
}

func TestWhereAPlaceholderIsSwapped(t *testing.T) {
	var body []byte
	b := newBrokerRig(t, secretAtAPI, func(_ http.ResponseWriter, r *http.Request) { body, _ = io.ReadAll(r.Body) })
	client := b.client("CONNECT")
	for _, header := range []string{"Authorization: token PH", "Authorization: PH", "X-Api-Key: PH", "Private-Token: PH", "X-Goog-Api-Key: PH", "Api-Key: PH"} {
		b.ask(client, "GET https://api.example.com/", header).wantPassed(t, strings.Replace(header, "PH", realSecret, 1))
	}
	for _, login := range []string{"user:PH", "PH:", "PH:x-oauth-basic"} {
		encode := func(token string) string {
			return "Basic " + base64.StdEncoding.EncodeToString([]byte(strings.Replace(login, "PH", token, 1)))
		}
		request, _ := http.NewRequest(http.MethodGet, "https://api.example.com/", nil)
		request.Header.Set("Authorization", encode(b.placeholder))
		response, err := client.Do(request)
		must(t, err)
		response.Body.Close()
		wantContains(t, b.allHeard(), encode(realSecret))
	}
	got := b.ask(client, "POST https://api.example.com/PH?key=PH my token is PH",
		"Cookie: a=PH", "Referer: PH", "User-Agent: PH", "Idempotency-Key: PH", "X-Amz-Meta-Token: PH", "X-Note: PH")
	got.wantPassed(t)
	wantLacks(t, got.heard, realSecret)
	if string(body) != "my token is "+b.placeholder {
		t.Errorf("the body became %q", body)
	}
	b.wantFailure("list that under the secret's")
	b.ask(client, "TRACE https://api.example.com/", bearer).wantPassed(t, b.placeholder)
}

// Without the placeholder, whoever else reaches the proxy's port gains nothing.
func TestNoSecretIsAddedUnasked(t *testing.T) {
	b, otherRun := newBrokerRig(t, secretAtAPI, hello), newBrokerRig(t, secretAtAPI, hello)
	for _, headers := range [][]string{nil, {"Authorization: Bearer " + otherRun.placeholder}} {
		got := b.ask(b.client("CONNECT"), "GET https://api.example.com/", headers...)
		got.wantPassed(t)
		wantLacks(t, got.heard, realSecret)
	}
}

func TestNamedHeadersAndParameters(t *testing.T) {
	b := newBrokerRig(t, "secrets: {ODD: {hosts: api.example.com, headers: [X-Note], query: [key]}}\nnetwork: {requests: {api.example.com: read-only}}", hello)
	client := b.client("CONNECT")
	b.ask(client, "GET https://api.example.com/?q=PH&key=PH&z=%2f", "X-Note: PH", bearer).
		wantPassed(t, "/?q="+b.placeholder+"&key=a+b%26c%2Fd%3De%2B0123&z=%2f ", "X-Note: a b&c/d=e+0123", "Bearer "+b.placeholder)
	b.ask(client, "DELETE https://api.example.com/x?key=PH").wantRefused(t)
	if got := b.onlyDenial(); got.Target != "DELETE https://api.example.com/x" || got.Kind != KindRequest {
		t.Errorf("the denial is %+v", got)
	}
}

func TestResponsesLoseTheSecret(t *testing.T) {
	for _, way := range []string{"CONNECT", "CONNECT h2"} {
		b := newBrokerRig(t, secretAtAPI, func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Authorization")
			w.Header().Set("X-Echo", sent)
			w.Header().Set("Set-Cookie", "login=1")
			w.Header().Set("Www-Authenticate", "Basic realm=x")
			w.Header().Set("Trailer", "X-Last")
			fmt.Fprint(w, "bad token ", sent)
			w.Header().Set("X-Last", sent)
		})
		got := b.ask(b.client(way), "GET https://api.example.com/", bearer)
		want := "Bearer " + b.placeholder
		if got.body != "bad token "+want || got.Header.Get("X-Echo") != want || got.Trailer.Get("X-Last") != want ||
			got.Header.Get("Set-Cookie") != "" || got.Header.Get("Www-Authenticate") == "" {
			t.Errorf("%s: %q with %v and %v", way, got.body, got.Header, got.Trailer)
		}
		if got := b.ask(b.client(way), "GET https://api.example.com/"); got.Header.Get("Set-Cookie") == "" {
			t.Error("a cookie that no secret earned was dropped")
		}
	}
}

func TestAnErrorDoesNotQuoteTheSecret(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "%s\r\n\r\n", r.Header.Get("X-Api-Key"))
		conn.Close()
	})
	got := b.ask(b.client("CONNECT"), "GET https://api.example.com/", "X-Api-Key: PH")
	wantContains(t, got.body, "malformed", b.placeholder)
	wantLacks(t, got.body+fmt.Sprint(got.Header), realSecret)
}

func TestExclusiveSecretRefusesOtherCredentials(t *testing.T) {
	b := newBrokerRig(t, "secrets: {TOKEN: {hosts: api.example.com, exclusive: true}}", hello)
	client := b.client("CONNECT")
	b.ask(client, "GET https://api.example.com/?pageToken=2", bearer).wantPassed(t, realSecret)
	b.ask(client, "GET https://api.example.com/").wantPassed(t)
	theirs := "Basic " + base64.StdEncoding.EncodeToString([]byte(b.placeholder+":their-token"))
	for _, headers := range [][]string{
		{"Authorization: Bearer theirs"}, {bearer, "X-Api-Key: theirs"}, {bearer, "Authorization: Bearer theirs"},
		{"Authorization: Bearer theirs, Bearer PH"}, {"Cookie: session=theirs"}, {"Authorization: " + theirs},
	} {
		b.ask(client, "POST https://api.example.com/", headers...).wantRefused(t, "exclusive")
	}
	for _, query := range []string{"access_token=theirs", "a=1;%6bey=theirs", "X-Amz-Signature=1"} {
		b.ask(client, "POST https://api.example.com/?"+query, bearer).wantRefused(t, "exclusive")
	}
}

func TestRedirectIsLeftToTheClient(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI+"network: {requests: {storage.example.com: read-only}, allowedDomains: storage.example.com}", func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "api.example.com" {
			http.Redirect(w, r, "https://storage.example.com/x?sig=1", http.StatusFound)
		}
	})
	got := b.ask(b.client("CONNECT"), "GET https://api.example.com/", bearer)
	if got.StatusCode != http.StatusFound || strings.Contains(got.heard, "storage") {
		t.Fatalf("status %d, and the server heard %q", got.StatusCode, got.heard)
	}
	b.ask(b.client("CONNECT"), "GET "+got.Header.Get("Location"), bearer).wantPassed(t, "/x?sig=1 ", b.placeholder)
}

func TestSecretGoesThroughTheCompanyProxy(t *testing.T) {
	var b *brokerRig
	asked := make(chan string, 1)
	company := serveTCP(t, func(conn *net.TCPConn) {
		head, _ := readHead(conn)
		asked <- string(head)
		server, err := net.Dial("tcp", b.secure)
		if err != nil {
			return
		}
		defer server.Close()
		fmt.Fprint(conn, established)
		go func() { _, _ = io.Copy(conn, server) }()
		_, _ = io.Copy(server, conn)
	})
	b = newBrokerRig(t, secretAtAPI, hello, withEnviron("https_proxy=http://proxy.example.com:3128"))
	b.route("proxy.example.com:3128", company)
	b.ask(b.client("CONNECT"), "GET https://api.example.com/", bearer).wantPassed(t, realSecret)
	head := receive(t, asked)
	wantContains(t, head, "CONNECT api.example.com:443 ")
	wantLacks(t, head, realSecret)
	b.wantLookedUp()
}

func TestAddressRulesHoldForASecretsHost(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI, hello)
	b.resolve("api.example.com", "127.0.0.1")
	b.ask(b.client("CONNECT"), "GET https://api.example.com/", bearer).wantRefused(t, "--allow-address")
	b.wantDialled()
}

func TestCleartextOnLoopbackTakesAWrittenScheme(t *testing.T) {
	for hosts, swapped := range map[string]bool{"'http://127.0.0.1:8080'": true, "'127.0.0.1:8080'": false, "'http://localhost:8080'": false} {
		b := newBrokerRig(t, "secrets: {TOKEN: {hosts: "+hosts+"}}\nnetwork: {allowPorts: 8080}", hello)
		b.route("127.0.0.1:8080", b.plain)
		relay := listen(t)
		b.proxy.Relay(relay, profile.Service{Port: 8080})
		dialWire(t, relay.Addr().String()).send("GET / HTTP/1.1\r\nHost: 127.0.0.1:8080\r\nX-Api-Key: " + b.placeholder + "\r\n\r\n").wantResponse(http.StatusOK)
		if strings.Contains(b.allHeard(), realSecret) != swapped {
			t.Errorf("with %s the server heard %q", hosts, b.allHeard())
		}
	}
}

func TestStreamsAreNotHeldBack(t *testing.T) {
	for _, way := range []string{"CONNECT", "CONNECT h2"} {
		// Each side waits for the other, so that any buffering ends in a timeout.
		b := newBrokerRig(t, secretAtAPI, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			w.Header().Set("Content-Type", "application/grpc")
			_ = control.Flush()
			for next := make([]byte, 4); ; _ = control.Flush() {
				if _, err := io.ReadFull(r.Body, next); err != nil {
					break
				}
				_, _ = w.Write(next)
			}
			w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		})
		in, out := io.Pipe()
		response, err := b.client(way).Post("https://api.example.com/", "application/grpc", in)
		must(t, err)
		for _, event := range []string{"one\n", "ghp_", "end."} {
			fmt.Fprint(out, event)
			got := make([]byte, len(event))
			if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != event {
				t.Fatalf("%s: read %q, %v", way, got, err)
			}
		}
		out.Close()
		_, err = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if err != nil || response.Trailer.Get("Grpc-Status") != "0" {
			t.Errorf("%s: trailers %v, %v", way, response.Trailer, err)
		}
		if want := way == "CONNECT h2"; (response.ProtoMajor == 2) != want || strings.Contains(b.allHeard(), "HTTP/2") != want {
			t.Errorf("%s: the client spoke %s, and the server heard %q", way, response.Proto, b.allHeard())
		}
	}
}

func TestBodiesArriveUnchanged(t *testing.T) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = io.CopyN(zip, rand.NewChaCha8([32]byte{}), 8<<20)
	zip.Close()
	sum := sha256.Sum256(packed.Bytes())
	b := newBrokerRig(t, secretAtAPI, func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		if sha256.Sum256(got) != sum || r.ContentLength != int64(packed.Len()) || r.Header.Get("Content-Encoding") != "gzip" {
			t.Errorf("the server got %d bytes of %d, with %v", len(got), r.ContentLength, r.Header)
		}
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", fmt.Sprint(len(got)))
		_, _ = w.Write(got)
	})
	for _, way := range []string{"CONNECT", "CONNECT h2"} {
		request, _ := http.NewRequest(http.MethodPost, "https://api.example.com/", bytes.NewReader(packed.Bytes()))
		request.Header.Set("Content-Encoding", "gzip")
		response, err := b.client(way).Do(request)
		must(t, err)
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || sha256.Sum256(got) != sum || response.ContentLength != int64(packed.Len()) || response.Header.Get("Content-Encoding") != "gzip" {
			t.Errorf("%s: %d bytes with %v, %v", way, len(got), response.Header, err)
		}
	}
}

func upgradeAndEcho(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		return
	}
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
	_, _ = io.Copy(conn, buffered)
}

func TestWebSocketGetsTheSecretInItsHandshake(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI, upgradeAndEcho)
	conn, err := b.secureWire("api.example.com:443", "api.example.com")
	must(t, err)
	fmt.Fprintf(conn, "GET /live HTTP/1.1\r\nHost: api.example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nX-Api-Key: %s\r\n\r\nearly ", b.placeholder)
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, nil) //nolint:bodyclose // the body is the connection
	if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(response, err)
	}
	fmt.Fprint(conn, b.placeholder)
	must(t, conn.CloseWrite())
	if got, _ := io.ReadAll(in); string(got) != "early "+b.placeholder {
		t.Errorf("the frames came back as %q", got)
	}
	wantContains(t, b.allHeard(), realSecret)
}

func TestRejectedCertificateIsReported(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI, hello)
	if tls.Client(b.tunnelTo("api.example.com:443").TCPConn, &tls.Config{RootCAs: b.serverRoots, ServerName: "api.example.com"}).Handshake() == nil {
		t.Fatal("a client that pins the server's authority was satisfied")
	}
	b.proxy.Close()
	if got := b.onlyDenial(); got.Kind != KindCertificate || got.Uncertain || got.Target != "api.example.com:443" {
		t.Errorf("the denial is %+v", got)
	}

	b = newBrokerRig(t, secretAtAPI, hello)
	conn, err := b.secureWire("api.example.com:443", "api.example.com")
	must(t, err)
	conn.Close()
	b.proxy.Close()
	if got := b.onlyDenial(); got.Kind != KindCertificate || !got.Uncertain {
		t.Errorf("for a client that left without a word, the denial is %+v", got)
	}
}

func TestWithoutABrokerNoTunnelTakesItsPlace(t *testing.T) {
	b := newBrokerRig(t, secretAtAPI, hello, func(p *Proxy) { p.config.Broker = nil })
	b.clientRoots = b.serverRoots
	if _, err := b.secureWire("api.example.com:443", "api.example.com"); err == nil {
		t.Error("the handshake succeeded")
	}
	b.wantDialled()
	b.wantFailure("no certificate authority")
}

func TestSlowClientGetsTheEndOfAClosingResponse(t *testing.T) {
	const size = 32 << 20 // more than the kernel's buffers hold
	b := newBrokerRig(t, secretAtAPI, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, zeros{}, size) })
	conn, err := b.secureWire("api.example.com:443", "api.example.com")
	must(t, err)
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 16), nil)
	must(t, err)
	defer response.Body.Close()
	if n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 64)); n != size || err != nil {
		t.Errorf("%d of %d bytes, %v", n, size, err)
	}
}

func TestExclusiveSecretHoldsUnderOtherNames(t *testing.T) {
	b := newBrokerRig(t, `secrets: {TOKEN: {hosts: [api.example.com, "localhost:8443"], exclusive: true}}
network: {allowedDomains: [other.example.com], allowPorts: [8443]}`, hello)
	b.ask(b.client("plain HTTP"), "POST http://127.0.0.1:8443/", "Authorization: Bearer another").wantRefused(t, "exclusive")
	b.clientRoots = b.serverRoots
	_, err := b.secureWire("other.example.com:443", "other.example.com")
	must(t, err)
	if _, err := b.secureWire("other.example.com:443", "api.example.com"); err == nil {
		t.Error("the handshake reached the server")
	}
}
