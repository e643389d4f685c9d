package netproxy

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestStressSlowRequestsAreCutOffAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	r := webRig(t, serveHTTP(t, hello), briefTimeout)
	var slow []wire
	for range 20 {
		for _, start := range []string{"", "C", "GET http://a.example.com/ HTTP/1.1\r\nX: ", "\x05", socksHello + "\x05\x01\x00\x03\xff"} {
			slow = append(slow, r.send(start))
		}
	}
	r.send(getRequest("a.example.com")).wantResponse(http.StatusOK, "hello").Close()

	trickle := r.send("GET http://a.example.com/ HTTP/1.1\r\nX: ")
	eventually(t, "a trickle is cut off", func() bool {
		_, err := trickle.Write([]byte("x"))
		return err != nil
	})
	for _, w := range slow {
		w.rest()
	}
}

func TestStressAServerThatNeverAcceptsIsGivenUp(t *testing.T) {
	r := newRig(t, anyPortOfA, func(p *Proxy) { p.dialTimeout = 50 * time.Millisecond })
	r.route(publicIPv4+":80", blackHole)
	r.send(getRequest("a.example.com")).wantResponse(http.StatusGatewayTimeout, "deadline exceeded")
	r.send("CONNECT a.example.com:80 HTTP/1.1\r\n\r\n").wantResponse(http.StatusGatewayTimeout, "deadline exceeded")
}

func TestStressAnIdleHTTPConnectionIsClosed(t *testing.T) {
	r := webRig(t, serveHTTP(t, hello), func(p *Proxy) { p.keepAliveIdle, p.requestTimeout = 50*time.Millisecond, 2*patience })
	if rest := r.send(getRequest("a.example.com")).wantResponse(http.StatusOK, "hello").rest(); rest != "" {
		t.Errorf("got %q after the answer", rest)
	}
}

func TestStressGarbageReachesNothingAndLeavesNothing(t *testing.T) {
	r := newRig(t, "")
	random := rand.New(rand.NewPCG(1, 2))
	samples := []string{getRequest("a.example.com"), connectRequest("a.example.com:443"), socksHello + socksRequest("a.example.com", 443), string(clientHello("a"))}
	for i := range 400 {
		data := []byte(samples[i%len(samples)])
		for range random.IntN(4) {
			data[random.IntN(len(data))] = byte(random.Uint32())
		}
		if random.IntN(3) == 0 {
			data = data[:random.IntN(len(data))]
		}
		w := r.send(string(data))
		_ = w.CloseWrite()
		w.rest()
		w.Close()
	}
	r.wantLookedUp()
	r.wantDialled()
	eventually(t, "no client is left", func() bool { return len(r.proxy.openClients()) == 0 })
}

func TestStressConnectionLimit(t *testing.T) {
	r := newRig(t, anyPortOfA, func(p *Proxy) { p.maxConnections = 2 })
	r.route(publicIPv4+":443", serveTCP(t, echo))
	first := r.tunnelTo("a.example.com:443")
	second := r.tunnelTo("a.example.com:443")

	if conn, err := net.Dial("tcp4", r.address); err == nil { // the reset may come this early
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = conn.Read(make([]byte, 1))
	}
	r.wantFailure("already has 2 open")

	first.Close()
	eventually(t, "a place is free", func() bool { return len(r.proxy.openClients()) == 1 })
	r.tunnelTo("a.example.com:443").send("ping").expect("ping")
	second.send("ping").expect("ping")
}

func TestStressAFloodOfFailuresIsCutShort(t *testing.T) {
	r := newRig(t, `allowedDomains: ["*.example.com"]`, withEnviron("https_proxy=proxy.example.com:3128"))
	var answers atomic.Int32
	r.route("proxy.example.com:3128", answerWith(t, func(conn *net.TCPConn, _ *http.Request, _ *bufio.Reader) {
		fmt.Fprintf(conn, "HTTP/1.1 503 Wording %d\r\n\r\n", answers.Add(1)/2)
	}))
	for range 4 * maxFailures {
		r.send(connectRequest("a.example.com:443")).wantResponse(http.StatusBadGateway, "Wording").Close()
	}
	if all := r.wantFailure("Wording 0", "Wording 9"); strings.Count(all, "Wording") != maxFailures {
		t.Errorf("want %d different failures, got:\n%s", maxFailures, all)
	}
}

func openDescriptors(t testing.TB) int {
	t.Helper()
	dir, err := os.Open("/dev/fd")
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		t.Fatal(err)
	}
	return len(names)
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestStressTwoThousandTunnels(t *testing.T) {
	const tunnels = 2000
	server := listen(t)
	r := newRig(t, anyPortOfA)
	r.route(publicIPv4+":443", server.Addr().String())
	memory, descriptors, goroutines := liveBytes(), openDescriptors(t), runtime.NumGoroutine()

	clients, servers := make([]wire, tunnels), make([]net.Conn, tunnels)
	exchange := func(i int) {
		clients[i].send("ping")
		if _, err := io.CopyN(struct{ io.Writer }{servers[i]}, servers[i], 4); err != nil {
			t.Fatal(err)
		}
		clients[i].expect("ping")
	}
	for i := range tunnels {
		clients[i] = r.tunnelTo("a.example.com:443")
		var err error
		if servers[i], err = server.Accept(); err != nil {
			t.Fatal(err)
		}
		exchange(i)
	}

	// This process holds all four sockets of each tunnel.
	if extra := openDescriptors(t) - descriptors - 4*tunnels; extra > 10 {
		t.Errorf("%d descriptors besides the sockets", extra)
	}
	if runtime.GOOS == "linux" {
		eventually(t, "idle tunnels hold no goroutines", func() bool { return runtime.NumGoroutine() < goroutines+10 })
		used := liveBytes() - memory
		t.Logf("%d idle tunnels, with the test's own ends: %d KiB", tunnels, used>>10)
		if used > 8<<20 {
			t.Error("want at most 8 MiB")
		}
	}

	for i := range tunnels {
		exchange(i)
		clients[i].Close()
		servers[i].Close()
	}
	r.proxy.Close()
	eventually(t, "everything is released", func() bool {
		return openDescriptors(t) < descriptors && runtime.NumGoroutine() < goroutines
	})
}

func TestCloseEndsWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPortOfA)
	r.route(publicIPv4+":80", blackHole)
	r.route(publicIPv4+":443", serveTCP(t, echo))
	open := []wire{r.send(""), r.send("GET "), r.send(getRequest("a.example.com")), r.send(connectRequest("a.example.com:80")), r.tunnelTo("a.example.com:443")}
	r.proxy.Close()
	for _, w := range open {
		w.rest()
	}
	r.wantFailure("last bytes")

	late := listen(t)
	r.proxy.Serve(late)
	if _, err := late.Accept(); err == nil {
		t.Error("a listener that came after Close is open")
	}
}
