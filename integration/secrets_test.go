package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // git's own server is a CGI program
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const (
	// privateHost exists only behind a privateServer.
	privateHost = "private.example.com"
	privateURL  = "https://" + privateHost
	dummyToken  = "ghp_Dummy0123456789abcdefghijklmnopqrstu"
)

// privateServer answers only those who know dummyToken, over TLS with HTTP/2. It
// comes with the company proxy that leads to it, which dials nothing else.
type privateServer struct {
	handler http.Handler
	// open lets everyone in.
	open   bool
	secure *httptest.Server

	mu    sync.Mutex
	heard []string // "METHOD /path" of each request that was let in
}

func servePrivately(t *testing.T, w *harness.World, s *privateServer) *harness.World {
	s.secure = httptest.NewUnstartedServer(s)
	s.secure.EnableHTTP2, s.secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.secure.StartTLS()
	s.secure.TLS.NextProtos = []string{"h2", "http/1.1"}
	company := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		server, err := net.Dial("tcp", s.secure.Listener.Addr().String())
		if err != nil || r.Method != http.MethodConnect {
			http.Error(rw, "only tunnels", http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, buffered, _ := http.NewResponseController(rw).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server); client.Close() }()
		_, _ = io.Copy(server, buffered)
	}))
	t.Cleanup(func() { company.Close(); s.secure.CloseClientConnections(); s.secure.Close() })
	authority := w.Write("~/certs/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.secure.Certificate().Raw})))
	return w.WithEnv("https_proxy="+company.URL, "SSL_CERT_FILE="+authority)
}

// withSecret returns the world in which the variable is a secret for a new privateServer.
func withSecret(t *testing.T, w *harness.World, variable string, handler http.Handler) *harness.World {
	return servePrivately(t, w, &privateServer{handler: handler}).WithEnv(variable+"="+dummyToken).With("--secret", variable+"@"+privateHost)
}

func (s *privateServer) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	if !s.open && password != dummyToken && !strings.HasSuffix(r.Header.Get("Authorization"), dummyToken) {
		rw.Header().Set("WWW-Authenticate", `Basic realm="private"`)
		http.Error(rw, "who are you?", http.StatusUnauthorized)
		return
	}
	s.mu.Lock()
	s.heard = append(s.heard, r.Method+" "+r.URL.Path)
	s.mu.Unlock()
	s.handler.ServeHTTP(rw, r)
}

func (s *privateServer) allHeard() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.heard, "\n")
}

var welcome = http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "welcome") })

const curlWithToken = `curl -fsS -H "Authorization: Bearer $TOKEN" ` + privateURL

func TestSecretIsNowhereInTheSandbox(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		echo := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(rw, "welcome,", r.Header.Get("Authorization"))
		})
		w = withSecret(t, w, "TOKEN", echo).WithEnv("ALIAS=x:"+dummyToken).With("--env", "ALIAS", "--env", "TOKEN")
		const look = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; cat "${SSL_CERT_FILE%/*}"/*; `
		w.BareSh(look).StdoutHas(dummyToken)

		got := w.With("--report", "../report.json").Sh(look+curlWithToken+`; curl -sS http://other.example.com/`).OK().
			StdoutHas("welcome, Bearer ghp_", "TOKEN=ghp_", "ALIAS=x:ghp_").Lacks(dummyToken, "PRIVATE KEY")
		w.With("--explain").Sh(`echo >>"$SSL_CERT_FILE" || rm -f "$SSL_CERT_FILE"`).Fails()
		const typed = "not-the-one-that-other-tests-look-for"
		w.WithEnv("TOKEN="+typed).Exec("echo", typed).Refused("TOKEN", "single quotes").Lacks(typed)
		w.WithEnv("TOKEN="+typed).With("--env", "COPY="+typed).Exec("true").Refused("TOKEN", "by name").Lacks(typed)
		w.Sbx("policy", "show", "--secret", "TOKEN@"+privateHost).OK().StdoutHas("TOKEN@" + privateHost).Lacks(dummyToken)
		w.Sbx("log").OK().StdoutHas("other.example.com")
		_ = filepath.WalkDir(w.Root, func(path string, _ os.DirEntry, _ error) error {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), dummyToken) || strings.Contains(string(content), typed) || strings.HasSuffix(path, "bundle.pem") {
				t.Errorf("%s holds the secret, or was left behind", path)
			}
			return nil
		})

		_, placeholder, _ := strings.Cut(got.Stdout, "welcome, Bearer ")
		w.Sh(`curl -fsS -H "Authorization: Bearer $1" `+privateURL, placeholder[:len(dummyToken)]).Fails().StderrHas("401")
	})
}

func TestSourcesOfASecret(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w = servePrivately(t, w, &privateServer{handler: welcome})
		policy := func(source string) {
			w.Write("~/.config/sbx/policy.yaml", "secrets: {TOKEN: {hosts: "+privateHost+", "+source+"}}")
		}

		policy("file: ./token.txt")
		w.Exec("touch", "ran").Refused("TOKEN", "token.txt")
		w.Write("token.txt", "\ufeff"+dummyToken+"\r\n")
		w.Sh(curlWithToken).OK().StdoutIs("welcome").Quiet()
		w.Sh("cat token.txt || ln token.txt copy || mv token.txt copy").Fails().Lacks(dummyToken)
		w.Write("token.txt", dummyToken+"\nsecond line\n")
		w.Exec("touch", "ran").Refused("several lines").Lacks(dummyToken)

		policy("command: [vault, show]")
		w.WriteProgram("bin/vault", "#!/bin/sh\ntouch \"$HOME/planted-ran\"\n")
		w.WriteProgram("bin/helper", "#!/bin/sh\ntouch \"$HOME/planted-ran\"\n")
		w.WriteProgram("~/tools/vault", "#!/bin/sh\nhelper; echo "+dummyToken+"; echo "+dummyToken+" >&2; exit ${STATUS:-0}\n")
		toolchainOnPath(w, "bin").Exec("touch", "ran").Refused("no program vault")
		w = toolchainOnPath(w, "bin", "~/tools")
		w.Sh(curlWithToken).OK().StdoutIs("welcome").Quiet()
		w.WithEnv("STATUS=3").Exec("touch", "ran").Refused("vault failed").Lacks(dummyToken)
		w.WantAbsent("~/planted-ran")

		policy("exclusive: false")
		w.Exec("touch", "ran").Refused("TOKEN", "no value")
		w.WithEnv("TOKEN=a\x01"+dummyToken).Exec("touch", "ran").Refused("control character").Lacks(dummyToken)
		w.WantAbsent("ran")
	}, harness.On(harness.Full, harness.Docker, harness.Mac))
}

func TestUntrustedFileCannotSpendASecret(t *testing.T) {
	w := harness.New(t)
	w.Need("curl")
	server := &privateServer{handler: welcome}
	w = servePrivately(t, w, server).WithEnv("TOKEN=" + dummyToken)
	w.Write(".sbx.yaml", "secrets: {TOKEN: {hosts: ["+privateHost+"]}}")
	w.With("--allow-domain", privateHost).Sh(curlWithToken).Fails().StderrHas("not trusted", "TOKEN@"+privateHost)
	if server.allHeard() != "" {
		t.Fatal("the server let a request in")
	}
	w.Sbx("trust", "--yes").OK().StdoutHas("TOKEN@" + privateHost)
	w.Sh(curlWithToken).OK().StdoutIs("welcome")
}

func TestRootsThatARunChangedAreRefused(t *testing.T) {
	w := withSecret(t, harness.New(t), "TOKEN", welcome)
	w.Need("curl")
	w = w.WithEnv("SSL_CERT_FILE=" + w.Write("ca.pem", w.Read("~/certs/ca.pem")))
	w.Sh(curlWithToken + " && echo >>ca.pem").OK().StdoutIs("welcome")
	w.Sh(curlWithToken).Refused("SSL_CERT_FILE", "could have changed")
	w.WithEnv("SSL_CERT_FILE=").Sh(curlWithToken).Fails().StderrHas("502", "cannot verify", "SSL_CERT_FILE")
}

func TestSecretInsideAnotherSandbox(t *testing.T) {
	w := withSecret(t, harness.New(t), "TOKEN", welcome)
	w.Need("curl")
	w.Exec(w.Binary, "exec", "--use", "strict", "--secret", "TOKEN@"+privateHost, "-c", curlWithToken).OK().StdoutIs("welcome")
	w.Exec(w.Binary, "exec", "--secret", "OTHER@"+privateHost, "--", "true").Refused("OTHER@"+privateHost, "outer")
	w.Exec(w.Binary, "exec", "--read-only-domain", privateHost, "--", "true").Refused("network.requests", "outer")
	w.With("--read-only-domain", privateHost).Exec(w.Binary, "exec", "--read-only-domain", privateHost, "--", "true").OK()
}

func TestClientThatRejectsTheCertificateGetsAHint(t *testing.T) {
	w := withSecret(t, harness.New(t), "TOKEN", welcome)
	w.Need("curl", "node")
	const hint = "denied certificate " + privateHost + ":443"
	w.Exec("curl", "-sS", "--cacert", w.Path("~/certs/ca.pem"), privateURL).Fails().StderrHas(hint, "$SSL_CERT_FILE")
	w.Sh(`curl -fsS --cacert "$SSL_CERT_FILE" -u "me:$TOKEN" ` + privateURL).OK().Quiet()
	w.Exec("env", "-u", "NODE_EXTRA_CA_CERTS", "node", "-e", `fetch("`+privateURL+`")`).Fails().StderrHas(hint)
}

// A service on loopback is reached without the proxy's variables, and on some
// hosts normally without the proxy.
func TestSecretAndRulesOnAnAllowedPort(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		server := &privateServer{handler: welcome}
		w = servePrivately(t, w, server).WithEnv("TOKEN=" + dummyToken)
		plain := httptest.NewServer(server)
		defer plain.Close()
		for _, url := range []string{server.secure.URL, plain.URL} {
			address := url[strings.Index(url, "127"):]
			local := w.With("--allow-port", address, "--secret", "TOKEN@"+url, "--read-only-domain", address)
			local.Sh(`curl -fsS -H "Authorization: Bearer $TOKEN" ` + url).OK().StdoutIs("welcome").Quiet()
			local.Sh(`curl -fsS -H "Authorization: Bearer $TOKEN" -X DELETE ` + strings.Replace(url, "127.0.0.1", "localhost", 1)).Fails().StderrHas("denied request DELETE")
		}
		if heard := server.allHeard(); heard != "GET /\nGET /" {
			t.Errorf("the server heard %q", heard)
		}
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker, harness.WSL2))
}

// gitServer serves the repository /r.git, which has enough branches for git to
// compress its request for them.
func gitServer(w *harness.World) http.Handler {
	w.Need("git")
	w.GitInit()
	w.BareSh(`for i in $(seq 40); do git update-ref refs/heads/b$i "$(git commit-tree -p HEAD -m $i HEAD^{tree})"; done &&
		git clone -q --bare . "$1/r.git" && git -C "$1/r.git" config http.receivepack true`, w.Outside).OK()
	w.Write("~/server.gitconfig", "[safe]\ndirectory = *\n")
	return &cgi.Handler{Path: w.Which("git"), Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{
		"GIT_PROJECT_ROOT=" + w.Outside, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + w.Path("~/server.gitconfig"),
	}}
}

const (
	gitClone = `cd "$TMPDIR" && git clone -q ` + privateURL + `/r.git && cd r && test -f README`
	gitPush  = gitClone + ` && git commit -q --allow-empty -m pushed && git push -q origin HEAD:new`
)

func TestGitWithASecret(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		online := withSecret(t, w, "GITHUB_TOKEN", gitServer(w))
		online.Sh(gitPush).OK().Quiet()
		if !w.Exists(w.Outside + "/r.git/refs/heads/new") {
			t.Error("nothing was pushed")
		}
		online.Sh(`git ls-remote -h https://someone@` + privateHost + `/r.git`).OK().StdoutHas("refs/heads/new")
	})
}

func TestReadOnlyDomainWithGit(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		server := &privateServer{handler: gitServer(w), open: true}
		w = servePrivately(t, w, server)
		repository := w.Snapshot(w.Outside + "/r.git/refs")
		w.With("--read-only-domain", privateHost).Sh(gitClone).OK().Quiet()
		w.Write("rules.yaml", "network:\n  allowedDomains: "+privateHost+"\n  requests:\n    "+privateHost+": read-only\n")
		const rule, fixed = "requests " + privateHost + ": read-only (rules.yaml:4)", `{allow: [read-only, "GET /r.git/info/refs", "POST /r.git/git-receive-pack"]}`
		w.With("--policy", "rules.yaml", "--report", "../report.json").Sh(gitPush).Fails().StderrHas("remote: sbx: denied request", rule, fixed)
		repository.WantUnchanged()
		if strings.Contains(server.allHeard(), "receive-pack") {
			t.Error("the push reached the server")
		}
		var report struct {
			Denials []struct{ Kind, Target, Rule string }
		}
		if err := json.Unmarshal([]byte(w.Read("../report.json")), &report); err != nil ||
			!strings.Contains(fmt.Sprint(report.Denials), "{request GET "+privateURL+"/r.git/info/refs "+rule+"}") {
			t.Errorf("the report has %v, %v", report.Denials, err)
		}

		w.Write("rules.yaml", strings.Replace(w.Read("rules.yaml"), "read-only", fixed, 1))
		w.With("--policy", "rules.yaml").Sh(gitPush).OK()
		repository.WantChanged()
	})
}
