package integration

import (
	"net"
	"strconv"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Gradle needs a bound UDP socket, and .NET takes the lack of one for a lack of IP.
func TestUDPSocketsWithoutNamespacesCarryNothing(t *testing.T) {
	const script = `import socket, sys
for family, host in (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::ffff:127.0.0.1"):
    for flags in 0, socket.MSG_MORE:
        s = socket.socket(family, socket.SOCK_DGRAM)
        s.bind(("", 0))
        try:
            s.sendto(sys.argv[2].encode(), flags, (host, int(sys.argv[1])))
            s.send(b"") if flags else None
        except OSError as e:
            print(e.errno, end=" ")
`
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		listener, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		port := strconv.Itoa(listener.LocalAddr().(*net.UDPAddr).Port)
		w.Exec("python3", "-c", script, port, "inside").OK().StdoutIs("32 32 32 32 ") // EPIPE
		w.Bare("python3", "-c", script, port, "control").OK().StdoutIs("")
		first := make([]byte, 16)
		if n, err := listener.Read(first); string(first[:n]) != "control" {
			t.Errorf("the first datagram is %q (error: %v)", first[:n], err)
		}
	}, harness.On(harness.Ubuntu, harness.Docker))
}
