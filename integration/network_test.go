package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() {
	for name, main := range map[string]func([]string) error{
		"net-ask":   netAsk,
		"net-serve": netServe,
		"net-flood": netFlood,
		"net-self":  netSelf,
		"net-get":   netGet,
	} {
		harness.Register(name, func(args []string) int {
			if err := main(args); err != nil {
				fmt.Fprintln(os.Stderr, err)
				return 1
			}
			return 0
		})
	}
}

// netAsk NETWORK ADDRESS MESSAGE sends the message. On a stream it then
// half-closes and prints the answer.
func netAsk(args []string) error {
	answer, err := netExchange(args[0], args[1], args[2])
	fmt.Print(answer)
	return err
}

func netExchange(network, address, message string) (string, error) {
	conn, err := net.DialTimeout(network, address, harness.Patience())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(harness.Patience()))
	if _, err := io.WriteString(conn, message); err != nil || network == "udp" || network == "unixgram" {
		return "", err
	}
	_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	answer, err := io.ReadAll(conn)
	if err == nil && len(answer) == 0 {
		err = errors.New("no answer")
	}
	return string(answer), err
}

// netServe ADDRESS listens after the first line of input, and serves until its end.
func netServe(args []string) error {
	in := bufio.NewReader(os.Stdin)
	fmt.Println("started")
	if _, err := in.ReadString('\n'); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	go new(netLog).answer(listener)
	fmt.Println("listening")
	_, err = io.Copy(io.Discard, in)
	return err
}

// netFlood ADDRESS sends to its first client until no more fits, prints how much
// that was, and ends.
func netFlood(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	sent := 0
	for chunk := make([]byte, 64<<10); err == nil; {
		var n int
		_ = conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		n, err = conn.Write(chunk)
		sent += n
	}
	fmt.Println(sent)
	return nil
}

// netSelf NETWORK ADDRESS... listens on each address and asks itself there.
func netSelf(args []string) error {
	for pair := range slices.Chunk(args, 2) {
		listener, err := net.Listen(pair[0], pair[1])
		if err != nil {
			return err
		}
		go new(netLog).answer(listener)
		if err := netAsk([]string{pair[0], listener.Addr().String(), "ping "}); err != nil {
			return err
		}
	}
	return nil
}

// netGet URL prints the body, fetched through the environment's proxy.
func netGet(args []string) error {
	response, err := http.Get(args[0])
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// netLog is what a test's servers have heard.
type netLog struct {
	mu    sync.Mutex
	heard []string
}

func (l *netLog) add(message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = append(l.heard, message)
}

func (l *netLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.heard)
}

// want waits for the last message, so a control that comes last also shows that
// nothing is still on its way.
func (l *netLog) want(t *testing.T, messages ...string) {
	t.Helper()
	if len(messages) > 0 {
		harness.Eventually(t, "the server hears "+messages[len(messages)-1], func() bool { return slices.Contains(l.all(), messages[len(messages)-1]) })
	}
	if heard := l.all(); !slices.Equal(heard, messages) {
		t.Errorf("the server heard %q, want %q", heard, messages)
	}
}

// answer reads each connection to its end and replies in upper case.
func (l *netLog) answer(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		message, _ := io.ReadAll(conn)
		l.add(string(message))
		_, _ = io.WriteString(conn, strings.ToUpper(string(message)))
		conn.Close()
	}
}

func netListen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func netPort(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// netServer starts a server for net-ask, and returns its address.
func netServer(t *testing.T, network, address string) (string, *netLog) {
	t.Helper()
	log := new(netLog)
	if network != "udp" && network != "unixgram" {
		listener := netListen(t, network, address)
		go log.answer(listener)
		return listener.Addr().String(), log
	}
	conn, err := net.ListenPacket(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		for buffer := make([]byte, 512); ; {
			n, _, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			log.add(string(buffer[:n]))
		}
	}()
	return conn.LocalAddr().String(), log
}

// netWebServer greets each request with the host that it names, and logs that.
func netWebServer(t *testing.T, address string) (string, *netLog) {
	t.Helper()
	listener, log := netListen(t, "tcp", address), new(netLog)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			log.add(r.Host)
			fmt.Fprint(w, "hello from ", r.Host)
		}))
	}()
	return listener.Addr().String(), log
}

// netUpstream starts a company's proxy that wants a password and plays every
// server itself. It returns its URL.
func netUpstream(t *testing.T) (string, *netLog) {
	listener, log := netListen(t, "tcp", "127.0.0.1:0"), new(netLog)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			log.add(r.Method + " " + r.Host)
			if r.Header.Get("Proxy-Authorization") != "Basic ZGV2Omh1bnRlcjI=" {
				w.WriteHeader(http.StatusProxyAuthRequired)
				return
			}
			if r.Method != http.MethodConnect {
				fmt.Fprint(w, "hello from ", r.Host)
				return
			}
			conn, in, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return
			}
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nbanner ")
			message, _ := io.ReadAll(in)
			_, _ = conn.Write(message)
		}))
	}()
	return "http://dev:hunter2@" + listener.Addr().String(), log
}

func TestNetworkAllowedNameAndNoOther(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		address, log := netWebServer(t, "127.0.0.1:0")
		name := "localhost:" + netPort(address)
		w = w.With("--allow-domain", name, "--allow-address", "127.0.0.1")
		for _, way := range []string{`-x "$http_proxy"`, `-px "$https_proxy"`, `-x "socks5h://${https_proxy#http://}"`} {
			fetch := `curl -fsS --noproxy '' ` + way + ` "http://$1/"`
			w.Sh(fetch, name).OK().StdoutIs("hello from " + name).Quiet()
			w.Sh(fetch, address).Fails().StderrHas("sbx:", address)
		}
		w.Bare("curl", "-fsS", "http://"+address).OK()
		log.want(t, name, name, name, address)
	})
}

func TestNetworkRefusalNamesTheRuleAndTheFix(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		upstream, log := netUpstream(t)
		w = w.WithEnv("http_proxy=" + upstream)
		fetch := []string{"curl", "-sS", "-w", "%{http_code}", "http://a.example.com/"}

		refused := w.Exec(fetch...).OK().StdoutHas("403", "allowedDomains").StderrHas("a.example.com:80", "--allow-domain a.example.com")
		if !strings.HasPrefix(refused.Stderr, "sbx: ") || strings.Count(refused.Stderr, "\n") != 1 {
			t.Errorf("want one sbx: line, got %q", refused.Stderr)
		}
		w.With("--deny-domain", "*.example.com", "--allow-domain", "a.example.com").Exec(fetch...).
			StdoutHas("403", "deniedDomains *.example.com").StderrHas("deniedDomains").Lacks("--allow-domain")
		log.want(t)

		w.With("--allow-domain", "a.example.com").Exec(fetch...).OK().StdoutIs("hello from a.example.com200").Quiet()
	})
}

func TestNetworkUpstreamProxy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		upstream, log := netUpstream(t)
		w = w.WithEnv("http_proxy="+upstream, "HTTPS_PROXY="+upstream, "NO_PROXY=example.org", "SSL_CERT_FILE=/etc/company.pem").
			With("--allow-domain", "*.example.com:*")

		w.Exec("curl", "-fsS", "http://a.example.com/").OK().StdoutIs("hello from a.example.com")
		w.WithStdin("\x00\xff\r\n").Exec("sbx", "connect", "git.example.com", "22").OK().StdoutIs("banner \x00\xff\r\n").Quiet()
		w.Exec("curl", "-sS", "http://example.org/").StdoutHas("--allow-domain example.org")
		w.Exec("sbx", "connect", "example.net", "22").Refused("--allow-domain example.net:22")
		w.Exec("env").OK().StdoutHas("SSL_CERT_FILE=/etc/company.pem").Lacks("hunter2")
		log.want(t, "GET a.example.com", "CONNECT git.example.com:22")

		w.WithEnv("http_proxy="+strings.Replace(upstream, "hunter2", "hunter3", 1)).Exec("curl", "-fsS", "http://a.example.com/").
			Fails().StderrHas("502", "sbx:", "wants credentials").Lacks("hunter3")
	})
}

func TestNetworkIsReadyAtOnce(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		upstream, _ := netUpstream(t)
		w = w.WithEnv("http_proxy="+upstream).With("--allow-domain", "a.example.com")
		for range 50 {
			w.Exec(harness.Helper, "net-get", "http://a.example.com/").OK().StdoutIs("hello from a.example.com")
		}
	})
}

func TestNetworkAllowPortOpensThatPortOnly(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		granted, grantedLog := netServer(t, "tcp", "127.0.0.1:0")
		other, otherLog := netServer(t, "tcp", "127.0.0.1:0")
		w = w.With("--allow-port", netPort(granted))

		w.Exec(harness.Helper, "net-ask", "tcp", granted, "by address").OK().StdoutIs("BY ADDRESS").Quiet()
		w.Exec(harness.Helper, "net-ask", "tcp", "localhost:"+netPort(granted), "by name").OK().StdoutIs("BY NAME")
		// The command has ended before its bytes have left the sandbox.
		w.Exec("bash", "-c", `printf unanswered >/dev/tcp/127.0.0.1/$0`, netPort(granted)).OK()
		grantedLog.want(t, "by address", "by name", "unanswered")

		w.Exec(harness.Helper, "net-ask", "tcp", other, "sandboxed").Fails()
		w.Bare(harness.Helper, "net-ask", "tcp", other, "control").OK()
		otherLog.want(t, "control")
	})
}

func TestNetworkUnrestrictedConfinesOnlyFiles(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w = w.With("--policy", w.Write("open.yaml", "network: {unrestricted: true}\n"))
		for _, network := range []string{"tcp", "udp"} {
			address, log := netServer(t, network, "127.0.0.1:0")
			w.Exec(harness.Helper, "net-ask", network, address, "direct").OK().Quiet()
			log.want(t, "direct")
		}
		w.Sh(`echo "[$http_proxy$HTTPS_PROXY]"`).OK().StdoutIs("[]\n")
		w.Bare("cat", w.Key).OK()
		w.Exec("cat", w.Key).Fails().Lacks(harness.Canary)
	})
}

func TestNetworkAllowSocketOpensThatSocketOnly(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		granted, grantedLog := netServer(t, "unix", w.Path("~/a.sock"))
		other, otherLog := netServer(t, "unix", w.Path("~/b.sock"))
		w.Own(granted)
		w.Own(other)

		w.Exec(harness.Helper, "net-ask", "unix", granted, "not yet").Fails()
		w = w.With("--allow-socket", granted)
		w.Exec(harness.Helper, "net-ask", "unix", granted, "granted").OK().StdoutIs("GRANTED").Quiet()
		grantedLog.want(t, "granted")

		w.Exec(harness.Helper, "net-ask", "unix", other, "sandboxed").Fails()
		w.Bare(harness.Helper, "net-ask", "unix", other, "control").OK()
		otherLog.want(t, "control")
	})
}

func TestNetworkAllowSocketWarnsOfFullAccess(t *testing.T) {
	w := harness.New(t)
	socket, _ := netServer(t, "unix", w.Path("~/docker.sock"))
	w.With("--allow-socket", socket).Exec("true").OK().StderrHas("sbx:", "docker.sock", "full")
}
