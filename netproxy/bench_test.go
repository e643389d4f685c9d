package netproxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"
)

// BenchmarkTunnel moves 1 GiB directly and through CONNECT in turn, and reports
// the ratio of the times.
func BenchmarkTunnel(b *testing.B) {
	const size, chunk = 1 << 30, 256 << 10
	send := func(conn *net.TCPConn) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, io.LimitReader(zeros{}, size), make([]byte, chunk))
		_ = conn.CloseWrite()
	}
	count := func(conn *net.TCPConn) {
		n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, chunk))
		if n != size {
			b.Errorf("%d of %d bytes arrived", n, size)
		}
	}
	for name, ends := range map[string]struct{ client, server func(*net.TCPConn) }{"download": {count, send}, "upload": {send, count}} {
		b.Run(name, func(b *testing.B) {
			server := serveTCP(b, func(conn *net.TCPConn) {
				_, _ = conn.Read(make([]byte, 1))
				ends.server(conn)
			})
			r := newRig(b, anyPortOfA)
			r.route(publicIPv4+":443", server)
			measure := func(w wire) time.Duration {
				defer w.Close()
				start := time.Now()
				ends.client(w.send("x").TCPConn)
				w.rest()
				return time.Since(start)
			}
			var direct, tunnelled time.Duration
			for b.Loop() {
				direct += measure(dialWire(b, server))
				tunnelled += measure(r.tunnelTo("a.example.com:443"))
			}
			b.ReportMetric(float64(tunnelled)/float64(direct), "x-direct")
			b.ReportMetric(float64(b.N)/tunnelled.Seconds(), "GiB/s")
		})
	}
}

// BenchmarkUnused is what the proxy adds to a run that never connects.
func BenchmarkUnused(b *testing.B) {
	policy := loadProfile(b, "network: {}\n")
	b.ReportAllocs()
	for b.Loop() {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			b.Fatal(err)
		}
		p := New(Config{Profile: policy})
		p.Serve(listener)
		p.Close()
	}
}

// BenchmarkInspected compares requests to a host with a secret and rules with the
// same requests made directly. It counts the processor time of client, proxy and
// server together, which other work on the machine disturbs little.
func BenchmarkInspected(b *testing.B) {
	data := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, way := range []string{"CONNECT", "CONNECT h2"} {
		for _, load := range []struct{ count, size int }{{1, 128 << 20}, {500, 100}} {
			b.Run(fmt.Sprintf("%s/%dx%d", way, load.count, load.size), func(b *testing.B) {
				r := newBrokerRig(b, secretAtAPI+"network: {requests: {api.example.com: read-only}}", func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Length", fmt.Sprint(load.size))
					for left := load.size; left > 0; left -= len(data) {
						_, _ = w.Write(data[:min(left, len(data))])
					}
				})
				direct := &http.Client{Transport: &http.Transport{
					TLSClientConfig: &tls.Config{RootCAs: r.serverRoots}, ForceAttemptHTTP2: way == "CONNECT h2",
					DialContext: func(_ context.Context, network, _ string) (net.Conn, error) { return net.Dial(network, r.secure) },
				}}
				proxied, buffer := r.client(way), make([]byte, len(data))
				measure := func(client *http.Client) time.Duration {
					before := processorTime()
					for range load.count {
						request, _ := http.NewRequest(http.MethodGet, "https://api.example.com/v1/items", nil)
						request.Header.Set("X-Api-Key", r.placeholder)
						response, err := client.Do(request)
						must(b, err)
						if n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer); response.Body.Close() != nil || n != int64(load.size) {
							b.Fatalf("%s with %d bytes", response.Status, n)
						}
					}
					return processorTime() - before
				}
				var without, with time.Duration
				for b.Loop() {
					without += measure(direct)
					with += measure(proxied)
				}
				b.ReportMetric(float64(with)/float64(without), "x-direct-cpu")
				b.ReportMetric((with-without).Seconds()*1000/float64(b.N*load.count), "added-cpu-ms/request")
			})
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
