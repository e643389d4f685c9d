package integration

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// registryHost exists only behind a mockRegistry, so a tool that reaches it has
// found the sandbox's proxy.
const registryHost = "registry.example.com"

// mockRegistry is a package registry, and the upstream proxy through which sbx
// reaches it. It dials nothing but the test's own listeners.
type mockRegistry struct {
	files map[string]string
	// token, if set, must come with each request.
	token string
	// tunnels maps a port of registryHost to a listener's address.
	tunnels map[string]string

	mu       sync.Mutex
	requests []string
}

// serve starts the registry, and returns the world with the variables that lead
// to it. The certificate authority lies in home, as a company's often does.
func (m *mockRegistry) serve(t *testing.T, w *harness.World) *harness.World {
	plain, secure := httptest.NewServer(m), httptest.NewTLSServer(m)
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	m.mu.Lock()
	if m.tunnels == nil {
		m.tunnels = map[string]string{}
	}
	m.tunnels["80"], m.tunnels["443"] = plain.Listener.Addr().String(), secure.Listener.Addr().String()
	m.mu.Unlock()
	authority := w.Write("~/certs/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	return w.WithEnv("http_proxy="+plain.URL, "https_proxy="+plain.URL, "SSL_CERT_FILE="+authority, "NODE_EXTRA_CA_CERTS="+authority,
		"CURL_CA_BUNDLE="+authority, "GIT_SSL_CAINFO="+authority, "PIP_CERT="+authority, "CARGO_HTTP_CAINFO="+authority,
		"npm_config_cafile="+authority, "npm_config_fetch_retries=0")
}

// allowed is serve for a world whose policy allows the registry.
func (m *mockRegistry) allowed(t *testing.T, w *harness.World) *harness.World {
	return m.serve(t, w).With("--allow-domain", registryHost)
}

func (m *mockRegistry) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	m.requests = append(m.requests, r.URL.Path)
	tunnel := m.tunnels[r.URL.Port()]
	m.mu.Unlock()
	content, found := m.files[r.URL.Path]
	switch {
	case r.Method == http.MethodConnect && r.URL.Hostname() == registryHost && tunnel != "":
		registryTunnel(rw, tunnel)
	case m.token != "" && r.Header.Get("Authorization") != "Bearer "+m.token:
		rw.WriteHeader(http.StatusUnauthorized)
	case !found:
		http.NotFound(rw, r)
	default:
		_, _ = io.WriteString(rw, content)
	}
}

func (m *mockRegistry) served(path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.requests, path)
}

func registryTunnel(rw http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		rw.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(rw).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

// Writing to memory cannot fail, and the tools check the archives.

func registryZip(files map[string]string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range files {
		file, _ := archive.Create(name)
		_, _ = io.WriteString(file, content)
	}
	_ = archive.Close()
	return out.String()
}

func registryTarball(files map[string]string) string {
	var out bytes.Buffer
	compressed, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		_, _ = io.WriteString(archive, content)
	}
	_ = archive.Close()
	_ = compressed.Close()
	return out.String()
}
