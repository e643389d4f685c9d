package netproxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func webRig(t *testing.T, server string, adjust ...func(*Proxy)) *rig {
	r := newRig(t, `allowedDomains: [a.example.com]`, adjust...)
	r.route(publicIPv4+":80", server)
	return r
}

// answerWith starts a server that reads a request's head and then acts.
func answerWith(t *testing.T, act func(*net.TCPConn, *http.Request, *bufio.Reader)) string {
	return serveTCP(t, func(conn *net.TCPConn) {
		in := bufio.NewReader(conn)
		if request, err := http.ReadRequest(in); err == nil {
			act(conn, request, in)
		}
	})
}

func TestForwardingChangesOnlyWhatConcernsTheHop(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r := webRig(t, answerWith(t, func(conn *net.TCPConn, request *http.Request, _ *bufio.Reader) {
		seen <- request
		fmt.Fprint(conn, "HTTP/1.1 302 Found\r\nLocation: http://example.org/\r\nContent-Encoding: gzip\r\nConnection: X-Hop\r\nX-Hop: 1\r\nContent-Length: 6\r\n\r\n<html>")
	}))
	status, header, body := r.send("GET http://A.example.com./a%2Fb//c?q=1;2 HTTP/1.1\r\nHost: example.org\r\nAccept-Encoding: br\r\nAuthorization: kept\r\n" +
		"Proxy-Authorization: Basic eDp5\r\nProxy-Connection: keep-alive\r\nConnection: X-Hop, Upgrade\r\nUpgrade: h2c\r\nX-Hop: 1\r\n\r\n").response()

	request := <-seen
	if request.Host != "a.example.com" || request.RequestURI != "/a%2Fb//c?q=1;2" || fmt.Sprint(request.Header) != "map[Accept-Encoding:[br] Authorization:[kept]]" {
		t.Errorf("the server got %s %s %v", request.Host, request.RequestURI, request.Header)
	}
	names := slices.Sorted(maps.Keys(header))
	if status != http.StatusFound || body != "<html>" || !slices.Equal(names, []string{"Content-Encoding", "Content-Length", "Date", "Location"}) {
		t.Errorf("the client got %d %v %q", status, header, body)
	}
}

func TestEveryRequestOnAConnectionIsJudged(t *testing.T) {
	r := webRig(t, serveHTTP(t, hello))
	r.send(getRequest("a.example.com")).wantResponse(http.StatusOK, "hello").
		send(getRequest("example.org")).wantResponse(http.StatusForbidden).
		send(getRequest("a.example.com@example.org")).wantResponse(http.StatusForbidden, "example.org:80").
		send(getRequest("a.example.com")).wantResponse(http.StatusOK, "hello")
	r.wantLookedUp("a.example.com")
}

func TestLargeUploadAfterExpectContinue(t *testing.T) {
	r := webRig(t, serveHTTP(t, func(w http.ResponseWriter, request *http.Request) {
		n, _ := io.Copy(io.Discard, request.Body)
		fmt.Fprint(w, n)
	}))
	for _, body := range []io.Reader{bytes.NewReader(make([]byte, 8<<20)), io.LimitReader(zeros{}, 8<<20)} {
		request, _ := http.NewRequest(http.MethodPut, "http://a.example.com/", body)
		request.Header.Set("Expect", "100-continue")
		response, err := r.httpClient().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if string(got) != fmt.Sprint(8<<20) {
			t.Errorf("the server counted %q", got)
		}
	}
}

func TestResponsesStreamAndABrokenOneLooksBroken(t *testing.T) {
	proceed := make(chan struct{})
	r := webRig(t, answerWith(t, func(conn *net.TCPConn, _ *http.Request, _ *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
		<-proceed
		fmt.Fprint(conn, "5\r\nfirst\r\n")
		<-proceed
	}))
	response, err := r.httpClient().Get("http://a.example.com/")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	proceed <- struct{}{}
	if first, err := readExactly(response.Body, 5); string(first) != "first" {
		t.Fatalf("got %q, %v", first, err)
	}
	close(proceed)
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("a body that broke off looks complete")
	}
}

func TestClientThatHalfClosesGetsItsAnswer(t *testing.T) {
	w := webRig(t, serveHTTP(t, hello)).send("GET http://a.example.com/ HTTP/1.0\r\n\r\n")
	_ = w.CloseWrite()
	w.wantResponse(http.StatusOK, "hello")
}

func TestAbandonedRequestIsDropped(t *testing.T) {
	t.Parallel()
	asked, dropped := make(chan struct{}), make(chan struct{})
	r := webRig(t, answerWith(t, func(_ *net.TCPConn, _ *http.Request, in *bufio.Reader) {
		close(asked)
		_, _ = in.ReadByte()
		close(dropped)
	}), briefTimeout)
	w := r.send(getRequest("a.example.com"))
	await(t, "asked", asked)
	w.Close()
	await(t, "dropped", dropped)
}

func TestAbandonedStreamIsDropped(t *testing.T) {
	t.Parallel()
	dropped := make(chan struct{})
	r := webRig(t, answerWith(t, func(conn *net.TCPConn, _ *http.Request, in *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
		_, _ = in.ReadByte()
		close(dropped)
	}), briefTimeout)
	w := r.send(getRequest("a.example.com")).expect("HTTP/1.1 200")
	_ = w.CloseWrite()
	await(t, "dropped", dropped)
	if rest := w.rest(); strings.HasSuffix(rest, "\r\n0\r\n\r\n") {
		t.Errorf("the dropped stream looks complete: %q", rest)
	}
}

func TestClientThatWaitsToUploadIsToldOfAFailure(t *testing.T) {
	r := newRig(t, `allowedDomains: [a.example.com, b.example.com]`)
	r.resolve("b.example.com", "127.0.0.1")
	for name, status := range map[string]int{"a": http.StatusBadGateway, "b": http.StatusForbidden, "c": http.StatusForbidden} {
		r.send("PUT http://" + name + ".example.com/ HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n").wantResponse(status)
	}
}

func TestWebSocket(t *testing.T) {
	r := webRig(t, answerWith(t, func(conn *net.TCPConn, request *http.Request, in *bufio.Reader) {
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: %s\r\nUpgrade: %s\r\n\r\nwelcome", request.Header.Get("Connection"), request.Header.Get("Upgrade"))
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{in})
		fmt.Fprint(conn, "goodbye")
	}))
	w := r.send("GET http://a.example.com/ HTTP/1.1\r\nHost: a.example.com\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\nearly").
		expect("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nwelcomeearly").
		send("frame").expect("frame")
	_ = w.CloseWrite()
	if got := w.rest(); got != "goodbye" {
		t.Errorf("after the half-close: %q", got)
	}
}

func TestLocalHostIsAnsweredWithoutTheNetwork(t *testing.T) {
	r := newRig(t, "", func(p *Proxy) { p.config.LocalHost, p.config.LocalHandler = "sbx.invalid", http.HandlerFunc(hello) })
	r.send(getRequest("sbx.invalid")).wantResponse(http.StatusOK, "hello")
	r.send(getRequest("a.sbx.invalid")).wantResponse(http.StatusForbidden)
	r.wantLookedUp()
}

func TestStressMalformedRequests(t *testing.T) {
	r := newRig(t, `allowedDomains: ["*:*"]`)
	for _, request := range []string{
		"nonsense\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.example.com\r\n\r\n",
		"GET ftp://a.example.com/ HTTP/1.1\r\nHost: a.example.com\r\n\r\n",
		"POST http://a.example.com/ HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		getRequest("a.example.com:65616"),
		connectRequest("a.example.com"),
		connectRequest("a.example.com:https"),
		connectRequest("a.example.com:443/path"),
		connectRequest("a.example.com:+443"),
		connectRequest("/rpc"),
	} {
		if status, _, body := r.send(request).response(); status != http.StatusBadRequest {
			t.Errorf("%q: got %d %q", request, status, body)
		}
	}
	r.wantLookedUp()
}

func TestStressHeaderLimit(t *testing.T) {
	r := webRig(t, serveHTTP(t, hello))
	for size, status := range map[int]int{maxHeaderBytes - 100: http.StatusOK, maxHeaderBytes: http.StatusRequestHeaderFieldsTooLarge} {
		r.send("GET http://a.example.com/ HTTP/1.1\r\nHost: a\r\nX: " + strings.Repeat("x", size) + "\r\n\r\n").wantResponse(status)
	}
}
