package integration

import (
	"net"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// likeBare runs a Python program outside and then inside the sandbox, and wants the same output.
func likeBare(w *harness.World, program string, args ...string) {
	w.Need("python3")
	command := append([]string{"python3", "-c", program}, args...)
	want := w.Bare(command...).OK().StdoutHas("done").Stdout
	w.Exec(command...).OK().StdoutIs(want).Quiet()
}

const ownUDP = `import os, select, socket
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOL_SOCKET
socket.setdefaulttimeout(60)
cases = [(AF_INET, "127.0.0.1", "127.0.0.1"), (AF_INET, "", "127.0.0.1"), (AF_INET, "127.0.0.2", "127.0.0.2"), (AF_INET, "", "0.0.0.0")]
try:
    socket.create_server(("::1", 0), family=AF_INET6)
    cases += [(AF_INET6, "::1", "::1"), (AF_INET6, "::", "::1"), (AF_INET6, "::", "::ffff:127.0.0.1")]
except OSError:
    pass
for family, bound, named in cases:
    with socket.socket(family, SOCK_DGRAM) as server, socket.socket(family, SOCK_DGRAM) as client:
        server.bind((bound, 0))
        at = named, server.getsockname()[1]
        def echo(sent):
            data, source = server.recvfrom(65536)
            server.sendto(data[::-1], source)
            answer, origin = client.recvfrom(65536)
            print(sent, len(answer), answer[:8], source[0], source[1] == client.getsockname()[1], origin[0], origin[1] == at[1])
        echo(client.sendto(b"sendto", at))
        echo(client.sendto(b"", at))
        echo(client.sendmsg([b"a", b"", b"b" * 60000], [], 0, at))
        client.connect(at)
        echo(client.send(b"send"))
        echo(os.write(client.fileno(), b"write"))
        echo(os.writev(client.fileno(), [b"wri", b"tev"]))
        server.sendto(b"self", at)
        print(select.select([server], [], [], 60)[0] == [server], server.recv(9), server.getsockopt(SOL_SOCKET, socket.SO_REUSEADDR))
    with socket.socket(family, SOCK_DGRAM) as again:
        again.bind((bound, at[1]))
for bad in lambda s: s.send(b"x"), lambda s: s.sendto(b"x" * 70000, s.getsockname()), lambda s: s.bind(("", 0)):
    with socket.socket(AF_INET, SOCK_DGRAM) as s:
        s.bind(("127.0.0.1", 0))
        try:
            bad(s)
        except OSError as e:
            print(e)
print("done")
`

func TestOwnUDPSocketsWork(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) { likeBare(w, ownUDP) })
}

func TestNodeTalksUDPToItself(t *testing.T) {
	const program = `const dgram = require("dgram"), server = dgram.createSocket("udp4"), client = dgram.createSocket("udp4")
		let left = 50
		server.on("message", (data, from) => server.send(data, from.port, from.address))
		client.on("message", () => { if (--left == 0) { console.log("all back"); server.close(); client.close() } })
		server.bind(0, () => client.connect(server.address().port, () => { for (let i = 0; i < 50; i++) client.send("x") }))`
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("node")
		w.Exec("node", "-e", program).OK().StdoutIs("all back\n").Quiet()
	})
}

// everyUDPSend tries each way to send to a port, from the socket's own descriptor and from a copy.
const everyUDPSend = `import os, socket, sys
def send_all(port, data):
    for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::ffff:127.0.0.1"):
        for copy in False, True:
            s = socket.socket(family, socket.SOCK_DGRAM)
            s, to = s.dup() if copy else s, (host, port)
            for send in (lambda: s.sendto(data, to), lambda: s.sendmsg([data], [], 0, to), lambda: s.connect(to), lambda: s.send(data),
                         lambda: os.write(s.fileno(), data), lambda: s.sendto(data, socket.MSG_MORE, to), lambda: s.send(b"")):
                try:
                    send()
                except OSError:
                    pass
`

func wantFirstDatagram(t *testing.T, listener net.Conn, want string) {
	t.Helper()
	first := make([]byte, 16)
	if n, err := listener.Read(first); string(first[:n]) != want {
		t.Errorf("the first datagram is %q (error: %v), want %q", first[:n], err, want)
	}
}

func TestHostUDPSocketsAreOutOfReach(t *testing.T) {
	const program = everyUDPSend + `send_all(int(sys.argv[1]), sys.argv[2].encode())`
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		listener, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		port := strconv.Itoa(listener.LocalAddr().(*net.UDPAddr).Port)
		w.Exec("python3", "-c", program, port, "inside").OK()
		w.Bare("python3", "-c", program, port, "control").OK()
		wantFirstDatagram(t, listener, "control")
	})
}

// A host service that allows it shares its port with whoever is there already.
func TestAUDPPortSharedWithTheHostCarriesNothingAcross(t *testing.T) {
	const program = everyUDPSend + `
def shared(port):
    s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    s.bind(("", port))
    return s
own = shared(0)
port = own.getsockname()[1]
print(port, flush=True)
input()
send_all(port, b"inside")
try:
    print("heard", own.recv(99, socket.MSG_DONTWAIT))
except BlockingIOError:
    print("heard nothing")
own.close()
try:
    shared(port)
except OSError as e:
    print(e.strerror)
`
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		p := w.Start(w.ExecCommand("python3", "-c", program))
		p.Await("\n")
		port, _ := strconv.Atoi(p.Output()[:len(p.Output())-1])
		at := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}
		service, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		must(err)
		defer unix.Close(service)
		client, err := net.Dial("udp4", "127.0.0.1:"+strconv.Itoa(port))
		must(err)
		defer client.Close()
		_, err = client.Write([]byte("for the service"))
		must(err)
		must(unix.SetsockoptInt(service, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		must(unix.Bind(service, at))

		_, err = p.Stdin.Write([]byte("\n"))
		must(err)
		p.Wait().OK().StdoutHas("heard nothing", "Address already in use")
		_, err = client.Write([]byte("control"))
		must(err)
		first := make([]byte, 16)
		if n, err := unix.Read(service, first); string(first[:max(n, 0)]) != "control" {
			t.Errorf("the first datagram is %q (error: %v)", first, err)
		}
	}, harness.On(harness.Ubuntu, harness.Docker))
}

const ownUnixDatagrams = `import os, socket, tempfile, threading
def bound(name):
    s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    s.bind(name)
    return s
for place in tempfile.mkdtemp() + "/", "", "\0own-%d-" % os.getpid():
    with bound(place + "server") as server, bound(place + "client") as client, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as nameless:
        def echo(sent):
            data, source = server.recvfrom(99)
            server.sendto(data[::-1], source)
            print(sent, client.recv(99), place[:1] == "\0" or source == client.getsockname())
        echo(client.sendto(b"sendto", place + "server"))
        client.connect(place + "server")
        echo(os.write(client.fileno(), b"write"))
        echo(client.sendmsg([b"send", b"msg"]))
        nameless.connect(place + "server")
        # More than the receiver's queue holds, so that the sender has to wait.
        sender = threading.Timer(0, lambda: [nameless.send(b"%d" % i) for i in range(600)])
        sender.start()
        sender.join(0.2)
        print([server.recvfrom(9) for i in range(600)] == [(b"%d" % i, None) for i in range(600)])
        sender.join()
    if place[:1] != "\0":
        os.remove(place + "server"), os.remove(place + "client")
for to in "absent", None:
    try:
        s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        s.sendto(b"x", to) if to else s.send(b"x")
    except OSError as e:
        print(e)
print("done")
`

func TestOwnUnixDatagramSocketsWork(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.GitInit()
		likeBare(w, ownUnixDatagrams)
		if w.Host == harness.Full {
			likeBare(w.TestBuild().WithEnv("SBX_TEST_LANDLOCK_ABI=4"), ownUnixDatagrams)
		}
	})
}

func TestAllowSocketOpensADatagramSocket(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		granted, other := w.Mkdir("~/run")+"/granted", w.Path("~/run/other")
		reachedGranted, reachedOther := hostUnixSocket(t, w, unix.SOCK_DGRAM, granted), hostUnixSocket(t, w, unix.SOCK_DGRAM, other)
		w = w.With("--allow-socket", granted)
		w.Exec(harness.Helper, "net-ask", "unixgram", granted, "x").OK()
		w.Exec(harness.Helper, "net-ask", "unixgram", other, "x").Fails()
		if !reachedGranted() || reachedOther() {
			t.Errorf("reached the granted socket: %v; the other: %v", reachedGranted(), reachedOther())
		}
	})
}

func TestASessionsCallsReachEachOtherByUDP(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		w.Write("udp.py", `import socket, sys
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
if sys.argv[1:]:
    s.connect(("127.0.0.1", int(open("port").read())))
    s.send(sys.argv[1].encode())
    print(s.recv(99).decode())
else:
    s.bind(("127.0.0.1", 0))
    open("port", "w").write(str(s.getsockname()[1]))
    while True:
        data, source = s.recvfrom(99)
        s.sendto(data.upper(), source)
`)
		s := newSession(t, w, "one")
		s.call("python3 udp.py & until [ -s port ]; do sleep 0.05; done").OK()
		s.call("python3 udp.py same").OK().StdoutIs("SAME\n")
		newSession(t, w, "two").call("python3 udp.py other").Fails().StderrHas("refused")
	})
}
