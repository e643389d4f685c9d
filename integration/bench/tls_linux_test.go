package bench

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
	"github.com/sbx-run/sbx/integration/internal/procs"
	"github.com/sbx-run/sbx/internal/base/text"
)

const benchToken = "ghp_Bench0123456789abcdefghijklmnopqrstu"

func init() { helper("https", fetchOverTLS) }

// tlsRows download 1 GiB from a host with a secret and rules, over doing so directly.
func tlsRows() []row {
	over := func(protocol string) setUp {
		return func(t *testing.T, w *harness.World) comparison {
			return againstBare(brokered(t, w, protocol, 1, scaled(1<<30)), "")
		}
	}
	return []row{{"tls-http1", 7, limits(2.5, 2.5), over("HTTP/1.1")}, {"tls-http2", 7, limits(2.5, 2.5), over("HTTP/2.0")}}
}

// brokered starts a TLS server that wants a token, and returns the job that asks
// it count times for size bytes.
func brokered(t *testing.T, w *harness.World, protocol string, count, size int) job {
	data := make([]byte, chunk)
	for i := range data {
		data[i] = byte(i * 131 >> 3) // the proxy searches it for the secret, which zeros would make too easy
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != benchToken || r.Proto != protocol {
			http.Error(reply, "no", http.StatusUnauthorized)
			return
		}
		reply.Header().Set("Content-Length", strconv.Itoa(size))
		for left := size; left > 0; left -= chunk {
			_, _ = reply.Write(data[:min(left, chunk)])
		}
	}))
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := w.Write("~/certs/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	w.Env = append(w.Env, "SSL_CERT_FILE="+authority, "TOKEN="+benchToken)
	return job{
		args:   []string{harness.HelperPath(), "https", server.URL + "/v1/items", protocol, strconv.Itoa(count), strconv.Itoa(size)},
		policy: fmt.Sprintf("secrets: {TOKEN: {hosts: %q}}\nnetwork: {requests: {%[1]q: {allow: GET /v1/**}}}", server.Listener.Addr()),
	}
}

// fetchOverTLS asks URL, in PROTOCOL and on one connection, COUNT times for SIZE bytes.
func fetchOverTLS(args []string) error {
	transport := &http.Transport{ForceAttemptHTTP2: args[1] == "HTTP/2.0", TLSClientConfig: &tls.Config{}}
	if proxy := os.Getenv("HTTPS_PROXY"); proxy != "" {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
	}
	request, err := http.NewRequest(http.MethodGet, args[0], nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Api-Key", os.Getenv("TOKEN"))
	count, _ := strconv.Atoi(args[2])
	for buffer := make([]byte, chunk); count > 0; count-- {
		response, err := transport.RoundTrip(request)
		if err != nil {
			return err
		}
		received, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK || fmt.Sprint(received) != args[3] {
			return fmt.Errorf("%s with %d bytes of %s: %w", response.Status, received, args[3], err)
		}
	}
	return nil
}

// measureAddedLatency is the time that the proxy adds to one request on an open connection.
func measureAddedLatency(t *testing.T, w *harness.World) (lines []string) {
	const limit = 1 // ms
	count := scaled(5000)
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		j := brokered(t, w, protocol, count, 100)
		j.timedInside = true
		direct, proxied := newSeries(t, w, j, bare), newSeries(t, w, j, exec)
		var added []float64
		for range max(*roundsFlag, 3) {
			added = append(added, (proxied.time()-direct.time()).Seconds()*1000/float64(count))
		}
		median := quantile(added, 0.5)
		lines = append(lines, fmt.Sprintf("%s %6.3f ms added to each of %d requests%s", protocol, median, count, verdict(median, limit)))
	}
	return lines
}

// measureTLSMemory compares the peak after a large download with that after a small one.
func measureTLSMemory(t *testing.T, w *harness.World) (lines []string) {
	const mebibyte, limit = 1 << 20, 1.25
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		var peaks []float64
		for _, size := range []int{scaled(1 << 26), scaled(1 << 30)} {
			j := brokered(t, w, protocol, 1, size)
			j.args = []string{"sh", "-ec", text.ShellJoin(j.args) + "; echo ready; exec cat"}
			args, w := j.prepare(t, w, exec)
			run := w.Start(w.Command(args...))
			run.Await("ready")
			peaks = append(peaks, float64(procs.MemoryOf(procs.Own(run.Pid, w.Binary)).Unshared)/mebibyte)
			run.Wait().OK()
		}
		lines = append(lines, fmt.Sprintf("%s %5.1f MiB, and %.1f for a sixteenth of the bytes%s", protocol, peaks[1], peaks[0], verdict(peaks[1]/peaks[0], limit)))
	}
	return lines
}
