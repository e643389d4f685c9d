package integration

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestNetworkNoProxySkipsTheUpstreamAndNotThePolicy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		_, direct := netWebServer(t, ":80")
		upstream, chained := netUpstream(t)
		w = w.WithEnv("http_proxy="+upstream, "NO_PROXY=a.example.com,c.example.com").With("--allow-domain", "a.example.com", "--allow-domain", "b.example.com")

		w.Exec("curl", "-fsS", "http://c.example.com/").Fails().StderrHas("--allow-domain c.example.com")
		w.Exec("curl", "-fsS", "http://a.example.com/", "http://b.example.com/").OK().Quiet()
		direct.want(t, "a.example.com")
		chained.want(t, "GET b.example.com")
	})
}

func TestNetworkWebSocketToAnIPv6Server(t *testing.T) {
	// It prints the status, sends a message, and prints what comes back.
	const client = `exec 3<>"/dev/tcp/127.0.0.1/${http_proxy##*:}"
		printf 'GET http://[::1]/ HTTP/1.1\r\nHost: [::1]\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n' >&3
		read -r _ status _ <&3; echo "$status"
		while read -r line <&3 && [ "$line" != $'\r' ]; do :; done
		[ "$status" = 101 ] && printf ping >&3 && cat <&3`
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("bash")
		w, _ = enterNetLab(t, w)
		listener := netListen(t, "tcp", "[::1]:80")
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				conn, in, err := http.NewResponseController(w).Hijack()
				if err != nil {
					return
				}
				defer conn.Close()
				fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
				_, _ = io.CopyN(conn, in, int64(len("ping")))
			}))
		}()
		w.With("--allow-domain", "a.example.com").Exec("bash", "-c", client).Fails().StdoutIs("403\n")
		w.With("--allow-domain", "[::1]").Exec("bash", "-c", client).OK().StdoutIs("101\nping").Quiet()
	})
}
