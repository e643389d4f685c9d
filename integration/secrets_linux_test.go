package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// impostor listens on a port, by name or by steering the kernel's choice, and prints
// what the proxy sends there.
const impostor = `
import os, socket, struct, sys, urllib.parse
port = int(sys.argv[1])
def named(s): s.bind(("127.0.0.1", port))
def steered(s): s.setsockopt(socket.IPPROTO_IP, 51, struct.pack("I", port << 16 | port)) # IP_LOCAL_PORT_RANGE
for take in named, steered:
    with socket.socket() as s:
        s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            take(s)
            s.listen()
        except OSError:
            continue
        if s.getsockname()[1] != port:
            continue
        print("listening")
        if "TOKEN" in os.environ:
            proxy = urllib.parse.urlparse(os.environ["http_proxy"])
            client = socket.create_connection((proxy.hostname, proxy.port))
            client.sendall(f"GET http://127.0.0.1:{port}/ HTTP/1.1\r\nHost: x\r\nAuthorization: {os.environ['TOKEN']}\r\n\r\n".encode())
            s.settimeout(20)
            print(s.accept()[0].recv(999))
`

func TestCommandCannotStandInForASecretsLocalService(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3", "curl")
		service := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			fmt.Fprint(rw, r.Header.Get("Authorization") == dummyToken)
		}))
		defer service.Close()
		port := fmt.Sprint(service.Listener.Addr().(*net.TCPAddr).Port)
		brokered := w.WithEnv("TOKEN="+dummyToken).With("--allow-port", port, "--secret", "TOKEN@"+service.URL)
		brokered.Sh(`curl -sS -H "Authorization: $TOKEN" ` + service.URL).OK().StdoutIs("true")
		service.Close()
		w.Bare("python3", "-c", impostor, port).OK().StdoutHas("listening")
		brokered.Exec("python3", "-c", impostor, port).OK().Lacks("listening", dummyToken)
	})
}

// With namespaces, the calls of a session share the listener for a local service.
func TestEachCallOfASessionSpendsItsOwnSecretAtALocalService(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		service := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if suffix, isReal := strings.CutPrefix(r.Header.Get("Authorization"), dummyToken); isReal {
				fmt.Fprint(rw, suffix)
			}
		}))
		defer service.Close()
		port := fmt.Sprint(service.Listener.Addr().(*net.TCPAddr).Port)
		with := func(suffix string) agentSession {
			return newSession(t, w.WithEnv("TOKEN="+dummyToken+suffix), "one", "--allow-port", port, "--secret", "TOKEN@"+service.URL)
		}
		ask := `curl -sS -H "Authorization: $TOKEN" ` + service.URL
		with("first").call(`echo "$TOKEN" >placeholder; ` + ask).OK().StdoutIs("first")
		with("second").call(`(until [ -e go ]; do sleep 0.01; done; ` + ask + ` >late; : >done) & ` + ask).OK().StdoutIs("second")
		with("third").call(`: >go; until [ -e done ]; do sleep 0.01; done; ` + ask).OK().StdoutIs("third")
		w.WantFile("late", "second")
		with("third").call(`TOKEN=$(cat placeholder); ` + ask).OK().StdoutIs("")
	})
}
