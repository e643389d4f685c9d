package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const netBulkSize = 1 << 30

// netBulk moves 1 GiB between curl and a server on the host's loopback.
type netBulk struct {
	w       *harness.World
	address string
}

func newNetBulk(t testing.TB) netBulk {
	w := harness.New(t)
	w.Need("curl")
	if err := os.Truncate(w.Write("sparse", ""), netBulkSize); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		buffer := make([]byte, 256<<10)
		if r.Method == http.MethodPut {
			if n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, buffer); n != netBulkSize {
				reply.WriteHeader(http.StatusBadRequest)
			}
			return
		}
		reply.Header().Set("Content-Length", fmt.Sprint(netBulkSize))
		for range netBulkSize / len(buffer) {
			_, _ = reply.Write(buffer)
		}
	}))
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	return netBulk{w.With("--allow-domain", address), address}
}

// seconds returns how long curl took by its own clock, which leaves out start-up.
func (n netBulk) seconds(t testing.TB, run func(...string) harness.Result, flags ...string) float64 {
	t.Helper()
	curl := []string{"curl", "-fsS", "--noproxy", "", "--proxytunnel", "-o", "/dev/null", "-w", "%{size_download} %{size_upload} %{time_total}", "http://" + n.address + "/"}
	result := run(append(curl, flags...)...).OK().Quiet()
	var down, up, seconds float64
	if _, err := fmt.Sscan(result.Stdout, &down, &up, &seconds); err != nil || down+up != netBulkSize {
		t.Fatalf("%v: %v", err, result)
	}
	return seconds
}

func TestNetworkGibibyteEachWay(t *testing.T) {
	t.Parallel()
	bulk := newNetBulk(t)
	bulk.seconds(t, bulk.w.Exec)
	bulk.seconds(t, bulk.w.Exec, "-T", "sparse")
}

// BenchmarkNetworkTunnel downloads directly and through CONNECT in turn.
func BenchmarkNetworkTunnel(b *testing.B) {
	bulk := newNetBulk(b)
	var direct, tunnelled float64
	for b.Loop() {
		direct += bulk.seconds(b, bulk.w.Bare)
		tunnelled += bulk.seconds(b, bulk.w.Exec)
	}
	b.ReportMetric(tunnelled/direct, "x-direct")
	b.ReportMetric(float64(b.N)/tunnelled, "GiB/s")
}
