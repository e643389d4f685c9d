package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestNetworkNamesAreResolvedOutsideAndOnlyIfAllowed(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, lookups := enterNetLab(t, w)
		_, requests := netWebServer(t, ":80")

		w = w.With("--allow-domain", "a.example.com")
		w.Exec("curl", "-fsS", "http://a.example.com/").OK().StdoutIs("hello from a.example.com").Quiet()
		w.Exec("curl", "-fsS", "http://b.example.com/").Fails().StderrHas("--allow-domain b.example.com")
		w.Exec("curl", "-fsS", "--noproxy", "*", "http://b.example.com/").Fails()
		w.Exec("getent", "ahostsv4", "leak.example.com").Fails()
		w.Exec(harness.Helper, "net-ask", "tcp", "leak.example.com:80", "x").Fails()

		w.Bare("curl", "-fsS", "http://b.example.com/").OK()
		lookups.want(t, "a.example.com", "b.example.com")
		requests.want(t, "a.example.com", "b.example.com")
	})
}

func TestNetworkResolvedAddressesAreChecked(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	w, _ = enterNetLab(t, w)
	_, requests := netWebServer(t, ":80")
	fetch := func(name string, flags ...string) harness.Result {
		return w.With(flags...).Exec("curl", "-fsS", "http://"+name+"/")
	}

	fetch("private.example.com", "--allow-domain", "*.example.com").Fails().StderrHas("--allow-address " + labPrivate)
	fetch("own.example.com", "--allow-domain", "own.example.com").Fails().StderrHas("--allow-address " + labOwn)
	fetch("loopback.example.com", "--allow-domain", "loopback.example.com").Fails().StderrHas("--allow-address 127.0.0.1")
	fetch(labPublic, "--allow-domain", "*").Fails().StderrHas("--allow-domain " + labPublic)
	requests.want(t)

	fetch("private.example.com", "--allow-domain", "private.example.com").OK()
	fetch("own.example.com", "--allow-domain", "own.example.com", "--allow-address", labOwn).OK()
	fetch("loopback.example.com", "--allow-domain", "*.example.com", "--allow-address", "127.0.0.0/8").OK()
	fetch(labPublic, "--allow-domain", labPublic).OK()
}

func TestNetworkTLSServerName(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	w, _ = enterNetLab(t, w)
	names := new(netLog)
	server := &httptest.Server{
		Listener: netListen(t, "tcp", labPublic+":443"),
		Config:   &http.Server{Handler: http.NotFoundHandler(), ErrorLog: log.New(io.Discard, "", 0)},
		TLS: &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			names.add(hello.ServerName)
			return nil, nil
		}},
	}
	server.StartTLS()
	defer server.Close()

	// The tunnel goes to a, while the hello names b.
	fetch := []string{"curl", "-ksS", "--connect-to", "::a.example.com:443", "https://b.example.com/"}
	w = w.With("--allow-domain", "a.example.com")
	w.Exec("curl", "-ksS", "https://a.example.com/").OK().Quiet()
	w.Exec(fetch...).Fails().StderrHas("TLS server name", "--allow-domain b.example.com")
	w.With("--allow-domain", "b.example.com").Exec(fetch...).OK()
	names.want(t, "a.example.com", "b.example.com")
}

func TestNetworkRawAddressesReachNothing(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		w = w.With("--allow-domain", "*:*", "--allow-domain", labPublic+":*")
		for _, network := range []string{"tcp", "udp"} {
			_, heard := netServer(t, network, ":7000")
			var controls []string
			for _, host := range []string{"127.0.0.1", "[::1]", "0.0.0.0", labOwn, labPublic} {
				// A datagram to the sandbox's own loopback is sent, and goes nowhere.
				if result := w.Exec(harness.Helper, "net-ask", network, host+":7000", "sandboxed"); network == "tcp" || host == labPublic {
					result.Fails()
				}
				w.Bare(harness.Helper, "net-ask", network, host+":7000", host).OK()
				controls = append(controls, host)
				heard.want(t, controls...)
			}
		}
	})
}

// netHold starts a sandbox that runs then, with the proxy's port in $port, after
// a line of input. It returns the proxy's address.
func netHold(t *testing.T, w *harness.World, then string) (*harness.Process, string) {
	t.Helper()
	p := w.Start(w.ExecCommand("sh", "-c", `echo "$http_proxy ready"; port=${http_proxy##*:}; read _; `+then))
	p.Await("ready")
	proxy, err := url.Parse(strings.Fields(p.Output())[0])
	if err != nil {
		t.Fatal(err)
	}
	return p, proxy.Host
}

func TestNetworkProxyPortIsClosedOnOtherAddresses(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		hosts := []string{"127.0.0.9", "[::1]", labPublic}
		p, proxy := netHold(t, w, `for host in '`+strings.Join(hosts, "' '")+`'; do testhelper net-ask tcp "$host:$port" sandboxed; done`)
		logs := map[string]*netLog{}
		for _, host := range hosts {
			address, heard := netServer(t, "tcp", host+":"+netPort(proxy))
			logs[address] = heard
		}
		p.Wait().Fails().Lacks("SANDBOXED")
		for address, heard := range logs {
			w.Bare(harness.Helper, "net-ask", "tcp", address, "control").OK()
			heard.want(t, "control")
		}
	})
}

func TestNetworkProxyCannotBeBorrowed(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		_, requests := netWebServer(t, ":80")
		p, proxy := netHold(t, w.With("--allow-domain", "*.example.com"), "curl -fsS http://a.example.com/")

		const request = "GET http://b.example.com/ HTTP/1.0\r\n\r\n"
		if answer, err := netExchange("tcp", proxy, request); err == nil {
			t.Errorf("the proxy answered another user: %q", answer)
		}
		w.Bare(harness.Helper, "net-ask", "tcp", proxy, request).Fails()
		w.Exec(harness.Helper, "net-ask", "tcp", proxy, request).Lacks("hello from")

		p.Wait().OK().StdoutHas("hello from a.example.com")
		requests.want(t, "a.example.com")
	})
}

func TestNetworkOwnServersWork(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		servers := []string{
			"tcp", "127.0.0.1:0", "tcp", "localhost:0", "tcp", ":0", "tcp4", "0.0.0.0:0",
			"unix", "own.sock", "unix", fmt.Sprintf("@sbx-own-%d-%s", os.Getpid(), t.Name()),
		}
		if listener, err := net.Listen("tcp", "[::1]:0"); err == nil {
			listener.Close()
			servers = append(servers, "tcp", "[::1]:0")
		}
		w.Exec(append([]string{harness.Helper, "net-self"}, servers...)...).OK().StdoutIs(strings.Repeat("PING ", len(servers)/2)).Quiet()
		w.Sh(`testhelper net-self unix "$TMPDIR/own.sock"`).OK().StdoutIs("PING ").Quiet()
	})
}

func TestNetworkAllowPortByName(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("bash")
		w, _ = enterNetLab(t, w)
		_, granted := netServer(t, "tcp", labPrivate+":5432")
		w = w.With("--allow-port", "db:5432")

		w.Exec(harness.Helper, "net-ask", "tcp", "db:5432", "go").OK().StdoutIs("GO").Quiet()
		w.Exec("bash", "-c", "printf libc >/dev/tcp/db/5432").OK()
		granted.want(t, "go", "libc")

		for listen, ask := range map[string]string{labPrivate + ":5433": "db:5433", labPublic + ":5432": labPublic + ":5432", "127.0.0.1:5432": "127.0.0.1:5432"} {
			_, other := netServer(t, "tcp", listen)
			w.Exec(harness.Helper, "net-ask", "tcp", ask, "sandboxed")
			w.Bare(harness.Helper, "net-ask", "tcp", ask, "control").OK()
			other.want(t, "control")
		}
	})
}

func TestNetworkAllowPortOverIPv6(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		netServer(t, "tcp", "[::1]:5432")
		w.With("--allow-port", "5432").Exec(harness.Helper, "net-ask", "tcp", "[::1]:5432", "six").OK().StdoutIs("SIX")
	})
}

func TestNetworkPublish(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		published := w.With("--policy", w.Write("dev.yaml", "network: {publish: [3000]}\n"))
		for _, bind := range []string{"127.0.0.1:3000", ":3000"} {
			server := w.Start(published.ExecCommand(harness.Helper, "net-serve", bind))
			server.Await("started")
			netListen(t, "tcp", "127.0.0.1:3000").Close() // the port is still free

			fmt.Fprintln(server.Stdin)
			server.Await("listening")
			harness.Eventually(t, "the host reaches the server", func() bool {
				answer, _ := netExchange("tcp", "127.0.0.1:3000", "host")
				return answer == "HOST"
			})
			published.Exec(harness.Helper, "net-ask", "tcp", "localhost:3000", "same policy").OK().StdoutIs("SAME POLICY").Quiet()
			w.Exec(harness.Helper, "net-ask", "tcp", "127.0.0.1:3000", "no policy").Fails()
			if answer, err := netExchange("tcp", labOwn+":3000", "network"); err == nil {
				t.Errorf("bound to %s, the server answers beyond loopback: %q", bind, answer)
			}

			server.Wait().OK().Quiet()
			netListen(t, "tcp", "127.0.0.1:3000").Close() // and free again
		}
	})
}

func TestNetworkPublishDeliversTheLastBytes(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		server := w.Start(w.With("--publish", "3000").ExecCommand(harness.Helper, "net-flood", "127.0.0.1:3000"))
		var conn net.Conn
		harness.Eventually(t, "the host reaches the server", func() bool {
			conn, _ = net.Dial("tcp", "127.0.0.1:3000")
			return conn != nil
		})
		defer conn.Close()
		server.Await("\n")
		received, err := io.Copy(io.Discard, conn)
		if err != nil {
			t.Error(err)
		}
		server.Wait().OK().StdoutIs(fmt.Sprintln(received)).Quiet()
	})
}

func TestNetworkUnpublishedServerIsPrivate(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w, _ = enterNetLab(t, w)
		server := w.Start(w.ExecCommand(harness.Helper, "net-serve", ":3000"))
		fmt.Fprintln(server.Stdin)
		server.Await("listening")
		if answer, err := netExchange("tcp", labOwn+":3000", "network"); err == nil {
			t.Errorf("the server answers beyond loopback: %q", answer)
		}
		netServer(t, "tcp", ":3001")
		w.Bare(harness.Helper, "net-ask", "tcp", labOwn+":3001", "control").OK()
		// Without namespaces the host's loopback reaches it, a documented gap.
		if _, err := netExchange("tcp", "127.0.0.1:3000", "host"); (err != nil) != w.Host.HasNamespaces() {
			t.Errorf("from the host's loopback: %v", err)
		}
		server.Wait().OK()
	})
}

func TestNetworkHostUnixSocketsAreUnreachable(t *testing.T) {
	const landlockCoversSockets = 9
	harness.Each(t, func(t *testing.T, w *harness.World) {
		// A readable directory, so that it is not hiding that keeps the command out.
		open := w.With("--allow-read", w.Outside, "--policy", w.Write("open.yaml", "network: {unrestricted: true}\n"))
		for _, network := range []string{"unix", "unixgram"} {
			addresses := []string{w.Path("~/" + network), fmt.Sprintf("@sbx-host-%d-%s-%s", os.Getpid(), t.Name(), network)}
			if w.Host.HasListener() || harness.LandlockABI() >= landlockCoversSockets {
				addresses = append(addresses, w.Outside+"/"+network)
			}
			for _, address := range addresses {
				_, heard := netServer(t, network, address)
				if address[0] != '@' {
					w.Own(address)
				}
				w.With("--allow-read", w.Outside).Exec(harness.Helper, "net-ask", network, address, "sandboxed").Fails()
				open.Exec(harness.Helper, "net-ask", network, address, "unrestricted").Fails()
				w.Bare(harness.Helper, "net-ask", network, address, "control").OK()
				heard.want(t, "control")
			}
		}
	})
}
