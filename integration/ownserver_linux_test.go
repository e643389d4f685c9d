package integration

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// whileServing runs its first argument in a shell, while a web server listens on port 3000 of the second.
const whileServing = `import http.server, socket, subprocess, sys, threading
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(b"own ")
    def log_message(*_):
        pass
http.server.HTTPServer.address_family = socket.AF_INET6 if ":" in sys.argv[2] else socket.AF_INET
threading.Thread(target=http.server.HTTPServer((sys.argv[2], 3000), Page).serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1], shell=True))`

// nameMachine gives the lab's machine a name, which /etc/hosts leads to an address.
func nameMachine(t *testing.T, w *harness.World, name, address string) {
	t.Helper()
	hosts := w.Write(w.Root+"/hosts", "127.0.0.1 localhost\n"+address+" "+name+"\n")
	if unix.Unshare(unix.CLONE_NEWUTS) != nil || unix.Sethostname([]byte(name)) != nil || unix.Mount(hosts, "/etc/hosts", "", unix.MS_BIND, "") != nil {
		t.Fatal("cannot name the machine")
	}
	t.Cleanup(func() { _ = unix.Unmount("/etc/hosts", unix.MNT_DETACH) })
}

func TestOwnServerIsReachedByEveryNameOfTheMachine(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3", "curl")
		w, _ = enterNetLab(t, w)
		for _, address := range []string{"127.0.1.1", labOwn} { // as on Debian, and in a container
			nameMachine(t, w, "box", address)
			const fetch = `for host in $0; do for way in "" "--noproxy *" "--noproxy none" "--noproxy none --proxytunnel"; do
				curl -fsS $way http://$host:3000/ || exit; done; done`
			for bound, names := range map[string]string{"::": "0.0.0.0 [::1] box localhost", "box": "box"} {
				w.Exec("python3", "-c", whileServing, "sh -fc '"+fetch+"' '"+names+"'", bound).OK().
					StdoutIs(strings.Repeat("own ", 4*len(strings.Fields(names)))).Quiet()
			}
		}
		// Names that end like the machine's still go to the proxy.
		nameMachine(t, w, "com", "127.0.1.1")
		netWebServer(t, ":80")
		w.With("--allow-domain", "a.example.com").Exec("curl", "-fsS", "http://a.example.com/").OK()
	})
}

func TestTheMachinesNamesDoNotLeadToTheHostsServers(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3", "curl")
		w, _ = enterNetLab(t, w)
		nameMachine(t, w, "box", labOwn)
		_, requests := netWebServer(t, ":4000")
		_, beside := netWebServer(t, "127.0.0.1:3000")
		const fetch = `sh -fc 'for host in 0.0.0.0 [::1] box localhost; do for port in 3000 4000; do for way in "*" none; do
			curl -fs --noproxy $way http://$host:$port/; done; done; done; exit 0'`
		w.Exec("python3", "-c", whileServing, fetch, "::1").OK().StdoutHas("own").Lacks("hello from")
		w.With("--deny-domain", "box").Exec("python3", "-c", whileServing, "curl -fs http://box:3000/", "::1").Fails()
		w.BareSh("curl -fsS http://box:4000/ http://localhost:3000/").OK()
		requests.want(t, "box:4000")
		beside.want(t, "localhost:3000")
	})
}

func TestASessionsServerIsReachedThroughTheProxy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3", "curl")
		w, _ = enterNetLab(t, w)
		s := newSession(t, w, "one")
		w.Write("serve.py", whileServing)
		s.call(`python3 serve.py ': >up; exec sleep 600' :: & until [ -e up ]; do sleep 0.01; done`).OK()
		const fetch = `curl -fsS --noproxy none http://0.0.0.0:3000/ 'http://[::1]:3000/'`
		s.call(fetch).OK().StdoutIs("own own ").Quiet()
		newSession(t, w, "other").call(fetch).Fails().StdoutIs("")
	})
}

// sharePort listens with SO_REUSEPORT on an address and port, and greets with its third
// argument. For each address on its input it asks that port, directly and through any proxy.
const sharePort = `import os, socket, sys, threading, urllib.parse
address, port, greeting = sys.argv[1:]
server = socket.create_server((address, int(port)), family=socket.AF_INET6 if ":" in address else socket.AF_INET, reuse_port=True)
port = server.getsockname()[1]
def serve():
    while True:
        with server.accept()[0] as client:
            client.sendall(greeting.encode())
threading.Thread(target=serve, daemon=True).start()
print(port, "listening", flush=True)
def tunnel(to):
    proxy = urllib.parse.urlparse(os.environ["http_proxy"])
    client = socket.create_connection((proxy.hostname, proxy.port))
    client.sendall(b"CONNECT %s:%d HTTP/1.1\r\nHost: x\r\n\r\n" % ((f"[{to}]" if ":" in to else to).encode(), port))
    client.shutdown(socket.SHUT_WR)
    return client
for n, to in enumerate(map(str.strip, sys.stdin)):
    for connect in lambda: socket.create_connection((to, port)), lambda: tunnel(to):
        try:
            print(connect().makefile().read())
        except (OSError, KeyError):
            pass
    print("asked", n, flush=True)
`

// The kernel prefers the host's listener, whose address is the more exact one.
func TestAHostServerThatComesToShareTheCommandsPortIsOutOfReach(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		w, _ = enterNetLab(t, w)
		for wildcard, loopback := range map[string]string{"0.0.0.0": "127.0.0.1", "::": "::1"} {
			ask := func(command *exec.Cmd) harness.Result {
				own := w.Start(command)
				own.Await("listening")
				fmt.Fprintln(own.Stdin, loopback)
				own.Await("asked 0")
				host := w.Start(w.BareCommand("python3", "-c", sharePort, loopback, strings.Fields(own.Output())[0], "from the host"))
				defer host.Wait()
				host.Await("listening")
				fmt.Fprintln(own.Stdin, loopback)
				return own.Wait().OK().StdoutHas("from itself")
			}
			program := []string{"python3", "-c", sharePort, wildcard, "0", "from itself"}
			ask(w.BareCommand(program...)).StdoutHas("from the host")
			ask(w.ExecCommand(program...)).Lacks("from the host")
		}
	})
}
