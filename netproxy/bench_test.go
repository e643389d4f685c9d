package netproxy

import (
	"io"
	"net"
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
