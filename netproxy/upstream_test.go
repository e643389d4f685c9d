package netproxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

const (
	upstreamAddress = "proxy.example.net:3128"
	upstreamURL     = "http://dev:p%40ss@" + upstreamAddress
	allowExample    = `allowedDomains: ["*.example.com", "*.example.com:22"]`
)

// addUpstream starts a proxy that wants dev's password, answers every request
// itself and echoes in tunnels. It returns the request lines that it has seen.
func addUpstream(r *rig) *[]string {
	var seen []string
	r.route(upstreamAddress, serveTCP(r.t, func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		r.locked(func() { seen = append(seen, request.Method+" "+request.RequestURI) })
		switch {
		case request.Header.Get("Proxy-Authorization") != "Basic ZGV2OnBAc3M=":
			fmt.Fprint(conn, "HTTP/1.1 407 Proxy Authentication Required\r\nConnection: close\r\n\r\n")
		case strings.HasPrefix(request.Host, "blocked."):
			fmt.Fprint(conn, "HTTP/1.1 403 Company Policy\r\nConnection: close\r\n\r\n")
		case request.Method == http.MethodConnect:
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\nVia: mock\r\n\r\nbanner")
			echo(conn)
		default:
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nfrom upstream")
		}
	}))
	return &seen
}

func TestUpstreamSeesOnlyWhatThePolicyAllows(t *testing.T) {
	for _, environ := range [][]string{
		{"HTTP_PROXY=" + upstreamURL, "HTTPS_PROXY=" + upstreamURL + "/"},
		{"http_proxy=" + upstreamURL, "https_proxy=" + upstreamURL, "HTTPS_PROXY=http://other.example.net"},
		{"ALL_PROXY=" + strings.TrimPrefix(upstreamURL, "http://"), "https_proxy="},
	} {
		r := newRig(t, allowExample, withEnviron(environ...))
		seen := addUpstream(r)
		r.send(getRequest("A.example.com")).wantResponse(http.StatusOK, "from upstream")
		r.tunnelTo("b.example.com:22").expect("banner").send("ping").expect("ping")
		for protocol, reaches := range protocols {
			if reaches(r, "example.org", 80) {
				t.Errorf("%s reached a denied name", protocol)
			}
		}
		r.want("the upstream saw", seen, "GET http://a.example.com/", "CONNECT b.example.com:22")
		r.wantLookedUp()
	}
}

func TestNoProxyChoosesTheWayAndNeverSkipsThePolicy(t *testing.T) {
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		r := newRig(t, allowExample, withEnviron("all_proxy="+upstreamURL, "NO_PROXY=example.org, .corp.example.com"))
		seen := addUpstream(r)
		r.route(publicIPv4+":80", serveHTTP(t, hello))
		r.resolve("local.corp.example.com", "127.0.0.1")
		for name, want := range map[string]bool{"a.corp.example.com": true, "example.org": false, "local.corp.example.com": false} {
			if got := reaches(r, name, 80); got != want {
				t.Errorf("%s: reached is %v", name, got)
			}
		}
		r.want("the upstream saw", seen)
		r.wantDialled(publicIPv4 + ":80")
	})
}

func TestLoopbackNamesAreNotLeftToTheUpstream(t *testing.T) {
	r := newRig(t, `allowedDomains: ["*"]`, withEnviron("all_proxy="+upstreamURL))
	for _, name := range []string{"localhost", "a.localhost"} {
		r.resolve(name, "127.0.0.1")
		r.send(connectRequest(name + ":443")).wantResponse(http.StatusForbidden)
	}
	r.wantDialled()
}

func TestServerNameIsCheckedBehindAnUpstream(t *testing.T) {
	r := newRig(t, allowExample, withEnviron("https_proxy="+upstreamURL))
	addUpstream(r)
	r.tunnelTo("a.example.com:443").expect("banner").send(string(clientHello("example.org"))).expect(tlsAccessDenied)
}

func TestUpstreamFaultsAreExplainedWithoutThePassword(t *testing.T) {
	for value, want := range map[string]string{
		"http://dev:hunter2@" + upstreamAddress:    "wants credentials",
		"http://dev:hunter2@down.example.net":      "upstream proxy down.example.net:80",
		"http://dev:hunter2%@" + upstreamAddress:   "ALL_PROXY is not a proxy URL",
		"http://dev:2/hunter2@" + upstreamAddress:  "ALL_PROXY is not a proxy URL",
		"socks4://dev:hunter2@" + upstreamAddress:  "cannot use",
		"https://dev:hunter2@tls.example.net:3128": "tls:",
	} {
		for _, request := range []string{getRequest("a.example.com"), connectRequest("a.example.com:443")} {
			r := newRig(t, allowExample, withEnviron("ALL_PROXY="+value))
			addUpstream(r)
			r.route("tls.example.net:3128", serveHTTP(t, hello))
			status, _, body := r.send(request).response()
			if status != http.StatusBadGateway || !strings.Contains(body, want) || strings.Contains(body+r.wantFailure(want), "hunter2") {
				t.Errorf("%s: got %d %q", value, status, body)
			}
			r.wantLookedUp()
		}
	}
}

func TestUpstreamRefusalIsPassedOn(t *testing.T) {
	r := newRig(t, allowExample, withEnviron("https_proxy="+upstreamURL))
	addUpstream(r)
	r.send(connectRequest("blocked.example.com:443")).wantResponse(http.StatusBadGateway, "403 Company Policy")
}

func TestSOCKSUpstream(t *testing.T) {
	next := newRig(t, allowExample)
	next.route(publicIPv4+":80", serveHTTP(t, hello))
	eachProtocol(t, func(t *testing.T, reaches func(*rig, string, uint16) bool) {
		r := newRig(t, allowExample, withEnviron("all_proxy=socks5h://dev:secret@"+upstreamAddress))
		r.route(upstreamAddress, next.address)
		if !reaches(r, "a.example.com", 80) {
			t.Error("not reached")
		}
		r.wantDialled(upstreamAddress)
	})
	next.wantLookedUp("a.example.com", "a.example.com", "a.example.com")
}

func TestConnector(t *testing.T) {
	r := newRig(t, allowExample)
	r.route(publicIPv4+":22", serveTCP(t, func(conn *net.TCPConn) {
		got, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "got %q", got)
	}))
	environ := []string{"https_proxy=http://" + r.address}

	conn, err := Dial(t.Context(), environ, "git.example.com:22")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var out strings.Builder
	if err := Pipe(conn, strings.NewReader("\x00\xff\r\n"), &out); err != nil || out.String() != `got "\x00\xff\r\n"` {
		t.Errorf("got %s, %v", &out, err)
	}

	for address, want := range map[string]string{
		"git.example.invalid:22":          "--allow-domain git.example.invalid:22",
		"git.example.invalid:ssh":         "port",
		"a.invalid\r\nX-Injected: yes:22": "not a host",
	} {
		if _, err := Dial(t.Context(), environ, address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
}
