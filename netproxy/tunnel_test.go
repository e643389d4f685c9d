package netproxy

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const anyPortOfA = `allowedDomains: ["a.example.com:*", b.example.com]`

// eachTunnel gives the request for a tunnel to a.example.com:443 in each
// protocol, and the answer that it must get.
func eachTunnel(t *testing.T, test func(t *testing.T, request, answer string)) {
	t.Run("CONNECT", func(t *testing.T) { test(t, connectRequest("a.example.com:443"), established) })
	t.Run("SOCKS5", func(t *testing.T) {
		test(t, socksHello+socksRequest("a.example.com", 443), socksChosen+string(socksSucceeded.reply()))
	})
}

// collect starts a server that delivers all that each client sent.
func collect(t *testing.T) (address string, received <-chan string) {
	all := make(chan string, 1)
	return serveTCP(t, func(conn *net.TCPConn) {
		_ = conn.SetDeadline(time.Now().Add(patience))
		got, _ := io.ReadAll(conn)
		all <- string(got)
	}), all
}

func TestServerMaySpeakFirstAndAnswerAfterAHalfClose(t *testing.T) {
	eachTunnel(t, func(t *testing.T, request, answer string) {
		r := newRig(t, anyPortOfA)
		r.route(publicIPv4+":443", serveTCP(t, func(conn *net.TCPConn) {
			_, _ = conn.Write([]byte("banner"))
			got, _ := io.ReadAll(conn)
			_, _ = conn.Write(bytes.ToUpper(got))
		}))
		w := r.send(request).expect(answer).expect("banner").send("question")
		_ = w.CloseWrite()
		if got := w.rest(); got != "QUESTION" {
			t.Errorf("got %q", got)
		}
	})
}

func TestBytesSentAheadOfTheAnswerArrive(t *testing.T) {
	eachTunnel(t, func(t *testing.T, request, answer string) {
		for _, ahead := range []string{"x", strings.Repeat("early ", 2000), string(clientHello("a.example.com")) + "more"} {
			r := newRig(t, anyPortOfA)
			r.route(publicIPv4+":443", serveTCP(t, echo))
			r.send(request + ahead).expect(answer).expect(ahead)
		}
	})
}

func TestIdleTunnelOutlivesTheRequestTimeout(t *testing.T) {
	t.Parallel()
	eachTunnel(t, func(t *testing.T, request, answer string) {
		t.Parallel()
		r := newRig(t, anyPortOfA, briefTimeout)
		r.route(publicIPv4+":443", serveTCP(t, echo))
		w := r.send(request).expect(answer)
		for _, data := range []string{string(clientHello("a.example.com")), "later"} {
			r.send("G").rest() // returns once a whole timeout has passed
			w.send(data).expect(data)
		}
	})
}

func TestTLSServerNameMustBeAllowed(t *testing.T) {
	eachTunnel(t, func(t *testing.T, request, answer string) {
		for name, allowed := range map[string]bool{
			"a.example.com": true, "A.example.com.": true, "b.example.com": true,
			"c.example.com": false, "a.example.com\x00": false,
		} {
			r := newRig(t, anyPortOfA)
			server, received := collect(t)
			r.route(publicIPv4+":443", server)
			hello := string(inRecordsOf(11, helloWith(nameExtension(name))[recordHeaderSize:]))

			w := r.send(request + hello[:3]).expect(answer)
			for _, b := range []byte(hello[3:]) {
				w.send(string([]byte{b}))
			}
			_ = w.CloseWrite()
			reply, got := w.rest(), receive(t, received)
			if allowed {
				if got != hello {
					t.Errorf("%q: the server got %q", name, got)
				}
				continue
			}
			if got != "" || reply != tlsAccessDenied {
				t.Errorf("%q: the server got %q and the client %q", name, got, reply)
			}
			denial := r.onlyDenial()
			wantContains(t, denial.Target, name)
			wantContains(t, denial.Rule, "TLS", "a.example.com:443")
		}
	})
}

func TestBadHelloNeverReachesTheServer(t *testing.T) {
	t.Parallel()
	for rule, hello := range map[string][]byte{
		"malformed TLS hello":  helloWith(nameExtension("a.example.com", "c.example.com")),
		"oversized TLS hello":  inRecordsOf(9, []byte{1, 255, 255, 255}),
		"unfinished TLS hello": clientHello("a.example.com")[:50],
	} {
		r := newRig(t, anyPortOfA, briefTimeout)
		server, received := collect(t)
		r.route(publicIPv4+":443", server)
		r.tunnelTo("a.example.com:443").send(string(hello)).rest()
		if got := receive(t, received); got != "" || r.onlyDenial().Rule != rule {
			t.Errorf("%s: the server got %q, and the denial is %+v", rule, got, r.onlyDenial())
		}
	}
}

func TestTLSIsEndToEnd(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(hello))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r := newRig(t, `allowedDomains: [example.com]`)
	r.route(publicIPv4+":443", server.Listener.Addr().String())

	client := r.httpClient()
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	response, err := client.Get("https://example.com/")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "hello" {
		t.Errorf("got %q", body)
	}

	// Asked to speak TLS itself, the proxy does not trust that certificate.
	r.send("GET https://example.com/ HTTP/1.1\r\nHost: example.com\r\n\r\n").wantResponse(http.StatusBadGateway, "certificate")
}
